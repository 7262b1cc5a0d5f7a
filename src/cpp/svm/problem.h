// The problem that every SVM reduces to:
//
//   minimise  ½βᵀKβ + pᵀβ + ε‖β‖₁   subject to  lower ≤ β ≤ upper,
//
// and perhaps Σβ = sum, and ‖β‖₁ = norm as well.
//
// A classifier has βᵢ = yᵢαᵢ, p = −y and ε = 0. Regression has βᵢ = αᵢ − αᵢ* and p = −y; the ε term
// stands for its second variable, so a row is one variable and one kernel row. The ν forms fix the
// norm. Each of their variables keeps one sign, and the solver finds ε as the norm's multiplier.
#pragma once

#include <atomic>
#include <optional>

#include "base/threads.h"

namespace mercer {

// The tolerance on the KKT gap is relative to this unit.
enum class GapUnit : std::uint8_t {
  one,
  margin,  // −ε
  level,   // the threshold's distance from both 0 and the highest score, if either is under 1
};

struct DualProblem {
  Indices rows;                    // each variable's row of the matrix
  std::span<const double> linear;  // p
  std::span<const double> lower;   // ≤ 0
  std::span<const double> upper;   // ≥ 0
  double epsilon = 0;
  std::optional<double> sum;      // its multiplier is the intercept
  std::optional<double> norm;     // may be set only if `sum` is
  std::span<const double> start;  // a guess at β, feasible or not; empty for zero
  GapUnit gap_unit = GapUnit::one;
};

// A stage is a variation of a problem, such as a fold, another C or another ε. It starts from the
// solution of an earlier stage and uses the same row cache. Only the first stage of a path keeps
// the problem's norm, and only its objective is checked in float64.
struct Stage {
  double tolerance = 1e-3;              // on the KKT gap
  std::optional<Index> parent;          // the stage to start from; the first has none
  double scale = 1;                     // multiplies the bounds
  std::span<const double> row_weights;  // multiply each row's bounds; 0 holds a row out
  std::optional<double> epsilon;
  // If set, the stage returns Kβ instead of β, and is solved only to a fraction of Kβ's spread.
  bool scores_only = false;
};

// A path is a list of stages that one solver works through in order, with warm starts.
using Path = std::vector<Stage>;

enum class Caching : std::uint8_t { automatic, always, never };

class SpareChunks;

struct SolverSettings {
  Index max_steps = 0;  // the limit on SMO, Newton and coordinate steps in each stage
  Clock::time_point deadline = Clock::time_point::max();
  Index cache_bytes = 0;
  Caching caching = Caching::automatic;
  Precision precision = Precision::automatic;
  bool shrinking = true;
  SpareChunks* spare_chunks = nullptr;  // memory that the tasks' caches pass on to each other
};

enum class Stop : std::uint8_t {
  converged,
  step_limit,
  time_limit,
  rounding,   // the gap is lost in the rounding error of the gradient
  unbounded,  // the objective has no minimum that float64 can resolve
};

struct Effort {
  Index steps = 0;
  Index entries_computed = 0;
  Index entries_from_cache = 0;
};

struct DualSolution {
  std::vector<double> values;  // β, or Kβ if the stage is `scores_only`
  double intercept = 0;
  double epsilon = 0;
  double objective = 0;  // without the ε term if the norm is fixed
  double gap = 0;
  double gap_unit = 1;
  double lowest_rise = 0;  // the lowest slope among the variables that can still grow
  Stop stop = Stop::converged;
  Effort effort;
};

// This counts the solved stages of a path, with fractions. Another thread reads it.
using Progress = std::atomic<double>;

}  // namespace mercer
