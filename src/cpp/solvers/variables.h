// The state of a dual problem, by position: shrinking reorders the variables.
//
// With g = Kβ + p, a variable's `rise` is the slope of the objective as it grows (+∞ if it cannot),
// and its `fall` is the slope as it shrinks (−∞ if it cannot). β is optimal when no fall exceeds
// any rise. Without Σβ = 0 a variable can also move alone, as if against a partner of slope 0.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "solvers/dual_problem.h"

namespace mercer {

struct Extremes {
  double lowest_rise;
  double highest_fall;

  double gap() const { return std::max(highest_fall - lowest_rise, 0.0); }
};

using Swaps = std::vector<std::pair<Index, Index>>;

struct Variables {
  explicit Variables(const DualProblem& problem);

  Index size() const { return std::ssize(beta); }
  double rise(Index at) const { return gradient[at] + rise_offset[at]; }
  double fall(Index at) const { return gradient[at] + fall_offset[at]; }
  bool is_free(Index at) const { return rise_offset[at] == fall_offset[at]; }

  // How far a variable is from being part of a violating pair; negative if it is in one.
  double slack(Index at, Extremes extremes) const {
    return std::min(rise(at) - extremes.highest_fall, extremes.lowest_rise - fall(at));
  }

  // Where a move ends: at a bound, or at the corner of ε|β|.
  double rise_limit(Index at) const { return epsilon > 0 && beta[at] < 0 ? 0 : upper[at]; }
  double fall_limit(Index at) const { return epsilon > 0 && beta[at] > 0 ? 0 : lower[at]; }

  void set_beta(Index at, double value) {
    beta[at] = value;
    rise_offset[at] = value >= upper[at] ? kInfinity : (value < 0 ? -epsilon : epsilon);
    fall_offset[at] = value <= lower[at] ? -kInfinity : (value > 0 ? epsilon : -epsilon);
  }

  // Over the first `count` positions.
  Extremes extremes(Index count) const;

  void swap(const Swaps& swaps);

  // These need the gradient of every variable.
  double intercept() const;
  double objective() const;

  double epsilon;
  bool balanced;
  std::vector<Index> id;        // the variable's place in the problem
  std::vector<Index> position;  // the inverse of `id`
  std::vector<Index> row;
  std::vector<double> linear;
  std::vector<double> lower;
  std::vector<double> upper;
  std::vector<double> beta;
  std::vector<double> gradient;
  std::vector<double> rise_offset;
  std::vector<double> fall_offset;
};

}  // namespace mercer
