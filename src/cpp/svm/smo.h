#pragma once

#include "gram/submatrix.h"
#include "svm/dual_problem.h"

namespace mercer {

struct Task {
  Index matrix;
  const DualProblem* problem;
  const Course* course;
};

// Solves independent tasks on square matrices. They share the job's threads and the cache's memory.
// `progress` has a cell for each task, and the result a solution for each of its stages.
std::vector<std::vector<DualSolution>> solve_duals(std::span<const Submatrix> matrices,
                                                   std::span<const Task> tasks,
                                                   const SolverSettings& settings,
                                                   std::span<Progress> progress, const Job& job);

}  // namespace mercer
