// These functions change β outside the descent. They find a feasible start, search along the ray
// through β, and snap values onto their bounds.
#pragma once

#include "svm/variables.h"

namespace mercer {

// Returns a feasible β near `guess`; both are indexed by position. It changes few variables,
// because each change costs a kernel row. `diagonal` is |Kᵢᵢ| by id, or empty.
std::vector<double> feasible_near(std::vector<double> guess, const Variables& variables,
                                  const DualProblem& problem, const std::vector<double>& diagonal);

// Returns the factor by which β should grow. It is 1 unless a large step along the ray lowers the
// objective, which happens after C has been raised, and when nothing bounds β. The problem must
// have Σβ = 0 or no fixed sum.
double best_scale(const Variables& variables);

// Multiplies β, and updates every gradient without the kernel.
void scale_beta(Variables& variables, double factor);

// Rounding in a fixed sum can leave a variable just off zero or its bound. It would then count as
// free, and pin the intercept to one end of its range. Returns β with such values made exact.
std::vector<double> snapped_to_limits(const Variables& variables);

}  // namespace mercer
