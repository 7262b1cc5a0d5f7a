// Solves one dual problem along a path, which is a list of stages with warm starts.
#pragma once

#include "gram/submatrix.h"
#include "svm/problem.h"

namespace mercer {

// This holds one matrix in the precisions that the solver may use. Either source may be null.
struct Sources {
  const Submatrix* matrix;
  std::unique_ptr<Source<float>> single;
  std::unique_ptr<Source<double>> exact;
};

// Returns a solution for each stage. If a stage is unbounded, all later ones are marked so too.
std::vector<DualSolution> solve_path(const Sources& sources, const DualProblem& problem,
                                     const Path& path, const SolverSettings& settings,
                                     Progress& progress, const Job& job);

}  // namespace mercer
