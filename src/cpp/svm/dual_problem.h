// The problem that every SVM reduces to:
//
//   minimise  ½βᵀKβ + pᵀβ + ε‖β‖₁   subject to  lower ≤ β ≤ upper,
//
// and perhaps Σβ = sum, and ‖β‖₁ = norm as well.
//
// A classifier has βᵢ = yᵢαᵢ, p = −y and ε = 0. Regression has βᵢ = αᵢ − αᵢ* and p = −y; the ε term
// stands for its second variable, so a row is one variable and one kernel row. The ν forms fix the
// norm. Each of their variables keeps one sign, and ε is the norm's multiplier: a result.
#pragma once

#include <atomic>
#include <optional>

#include "base/threads.h"

namespace mercer {

// What the tolerance is a share of.
enum class GapUnit : std::uint8_t {
  one,
  margin,  // −ε
  level,   // the threshold's distance from both 0 and the highest score, if either is under 1
};

struct DualProblem {
  Indices rows;                    // of the matrix, one for each variable
  std::span<const double> linear;  // p
  std::span<const double> lower;   // ≤ 0
  std::span<const double> upper;   // ≥ 0
  double epsilon = 0;
  std::optional<double> sum;      // its multiplier is the intercept
  std::optional<double> norm;     // only beside a sum
  std::span<const double> start;  // a guess at β, feasible or not; empty for zero
  GapUnit gap_unit = GapUnit::one;
};

// A variation of a problem that starts from the solution of an earlier one, and uses its cache: a
// fold, another C, another ε. Only the first stage of a course keeps the problem's norm, and only
// its objective is checked in float64.
struct Stage {
  double tolerance = 1e-3;         // on the KKT gap
  std::optional<Index> parent;     // the stage to start from; the first has none
  double scale = 1;                // multiplies the bounds
  std::span<const double> shares;  // so do these, by row of the matrix; 0 holds a row out
  std::optional<double> epsilon;
  bool is_draft = false;  // wanted for Kβ instead of β, and only to a share of its spread
};

using Course = std::vector<Stage>;

enum class Caching : std::uint8_t { automatic, always, never };

struct SolverSettings {
  Index max_steps = 0;  // pair updates, for each stage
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
  rounding,   // the gap is lost in the rounding error of the gradient
  unbounded,  // the objective has no minimum that float64 can tell
};

struct Effort {
  Index steps = 0;
  Index entries_computed = 0;
  Index entries_from_cache = 0;
};

struct DualSolution {
  std::vector<double> values;  // β; for a draft, Kβ
  double intercept = 0;
  double epsilon = 0;
  double objective = 0;  // without the ε term if the norm is fixed
  double gap = 0;
  double gap_unit = 1;
  double lowest_rise = 0;  // of the variables that can still grow
  Stop stop = Stop::converged;
  Effort effort;
};

// Counts the stages of a course as they are solved, with fractions. Another thread reads it.
using Progress = std::atomic<double>;

}  // namespace mercer
