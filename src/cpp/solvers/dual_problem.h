// The problem that every SVM reduces to:
//
//   minimise  ½βᵀKβ + pᵀβ + ε‖β‖₁   subject to  lower ≤ β ≤ upper,  and Σβ = 0 if balanced.
//
// A classifier has βᵢ = yᵢαᵢ, p = −y and ε = 0. Regression has βᵢ = αᵢ − αᵢ* and p = −y; the ε term
// stands for its second variable, so a row is one variable and one kernel row.
#pragma once

#include <atomic>

#include "base/threads.h"

namespace mercer {

struct DualProblem {
  Indices rows;                    // of the Gram matrix, one for each variable
  std::span<const double> linear;  // p
  std::span<const double> lower;   // ≤ 0
  std::span<const double> upper;   // ≥ 0
  double epsilon = 0;
  bool balanced = true;  // its multiplier is the intercept
};

enum class Caching : std::uint8_t { automatic, always, never };

struct SolverSettings {
  double tolerance = 1e-3;  // on the KKT gap
  Index max_steps = 0;      // pair updates, for each problem
  Clock::time_point deadline = Clock::time_point::max();
  Index cache_bytes = 0;
  Caching caching = Caching::automatic;
  Precision precision = Precision::automatic;
  bool shrinking = true;
};

enum class Stop : std::uint8_t {
  converged,
  step_limit,
  time_limit,
  rounding,  // the gap is lost in the rounding error of the gradient
};

struct Effort {
  Index steps = 0;
  Index entries_computed = 0;
  Index entries_from_cache = 0;
};

struct DualSolution {
  std::vector<double> coef;  // β
  double intercept = 0;
  double objective = 0;
  double gap = 0;
  Stop stop = Stop::converged;
  Effort effort;
};

// Rises from 0 to 1 as a problem is solved. Another thread reads it.
using Progress = std::atomic<double>;

}  // namespace mercer
