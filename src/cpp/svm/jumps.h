// Moves of β that are not steps of a descent: to where one starts, along a ray, and onto bounds.
#pragma once

#include "svm/variables.h"

namespace mercer {

// A feasible β near `guess`, both by position. It changes few variables, because each costs a
// kernel row. `diagonal` is |Kᵢᵢ| by id, or empty.
std::vector<double> feasible_near(std::vector<double> guess, const Variables& variables,
                                  const DualProblem& problem, const std::vector<double>& diagonal);

// The factor by which β should grow: 1 unless a large step along its ray lowers the objective. That
// happens after C has been raised, and where nothing bounds β. It needs Σβ = 0, or no fixed sum.
double best_stretch(const Variables& variables);

// Multiplies β, and updates every gradient without the kernel.
void stretch(Variables& variables, double factor);

// Rounding in a fixed sum can leave a variable a hair away from zero or from its bound. It would
// then count as free, and pin the intercept to one end of its range. This is β without such hairs.
std::vector<double> snapped_to_limits(const Variables& variables);

}  // namespace mercer
