#pragma once

#include "gram/gram.h"
#include "solvers/dual_problem.h"

namespace mercer {

// Solves independent problems over one square Gram matrix. They share the job's threads and the
// cache's memory. `progress` has a cell for each problem.
std::vector<DualSolution> solve_duals(const Gram& gram, std::span<const DualProblem> problems,
                                      const SolverSettings& settings, std::span<Progress> progress,
                                      const Job& job);

}  // namespace mercer
