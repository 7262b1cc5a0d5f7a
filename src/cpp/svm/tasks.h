// The solver's entry point. A task is one dual problem on one matrix, solved along one path.
#pragma once

#include "gram/submatrix.h"
#include "svm/problem.h"

namespace mercer {

struct Task {
  Index matrix;
  const DualProblem* problem;
  const Path* path;
};

// Solves independent tasks on square matrices. They share the job's threads and the cache's memory.
// `progress` has a cell for each task. The result has a solution for each stage of each task.
std::vector<std::vector<DualSolution>> solve_duals(std::span<const Submatrix> matrices,
                                                   std::span<const Task> tasks,
                                                   const SolverSettings& settings,
                                                   std::span<Progress> progress, const Job& job);

}  // namespace mercer
