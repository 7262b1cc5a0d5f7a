#pragma once

#include "gram/gram.h"
#include "svm/dual_problem.h"

namespace mercer {

// One matrix in the precisions that a solver may use. Either may be missing.
struct Sources {
  Indices rows;  // of the Gram
  std::unique_ptr<Source<float>> single;
  std::unique_ptr<Source<double>> exact;
};

// A solution for each stage. After one that is unbounded, the rest are the same.
std::vector<DualSolution> solve_course(const Sources& sources, const DualProblem& problem,
                                       const Course& course, const SolverSettings& settings,
                                       Progress& progress, const Job& job);

}  // namespace mercer
