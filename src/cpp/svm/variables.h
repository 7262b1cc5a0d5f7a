// The variables of a dual problem. Shrinking reorders them, so each has a fixed `id` and a current
// position. The arrays are indexed by position.
//
// With g = Kβ + p, a variable's `rise` is the slope of the objective as it grows (+∞ if it cannot),
// and its `fall` is the slope as it shrinks (−∞ if it cannot). β is optimal when no fall exceeds
// any rise. Without a fixed sum, a variable can also move alone, as if its partner's slope were 0.
//
// With a fixed norm, pairs form only among variables of one sign, which are called a side. ε is
// then set so that the slopes of both sides lie around one threshold, and the same test of
// optimality serves.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "svm/problem.h"

namespace mercer {

struct Extremes {
  double lowest_rise = kInfinity;
  double highest_fall = -kInfinity;

  double gap() const { return std::max(highest_fall - lowest_rise, 0.0); }

  double threshold() const {
    if (std::isinf(lowest_rise)) return std::isinf(highest_fall) ? 0 : highest_fall;
    return std::isinf(highest_fall) ? lowest_rise : (lowest_rise + highest_fall) / 2;
  }
};

using Swaps = std::vector<std::pair<Index, Index>>;

struct Variables {
  // Starts at β = 0. `matrix_rows` are the Gram's rows that the problem's rows stand for.
  Variables(const DualProblem& problem, Indices matrix_rows);

  Index size() const { return std::ssize(beta); }
  bool has_bounds() const { return std::ranges::max(upper) < kInfinity; }
  Index side_count() const { return has_norm ? 2 : 1; }
  Index side(Index at) const { return has_norm && lower[at] < 0 ? 1 : 0; }
  double rise(Index at) const { return gradient[at] + rise_offset[at]; }
  double fall(Index at) const { return gradient[at] + fall_offset[at]; }
  bool is_free(Index at) const { return rise_offset[at] == fall_offset[at]; }

  // Returns how far a variable is from joining a violating pair. It is negative if it is in one.
  double slack(Index at, Extremes extremes) const {
    return std::min(rise(at) - extremes.highest_fall, extremes.lowest_rise - fall(at));
  }

  // A move ends at a bound, or at the corner of ε|β|.
  double rise_limit(Index at) const { return epsilon > 0 && beta[at] < 0 ? 0 : upper[at]; }
  double fall_limit(Index at) const { return epsilon > 0 && beta[at] > 0 ? 0 : lower[at]; }

  void set_beta(Index at, double value) {
    beta[at] = value;
    rise_offset[at] = value >= upper[at] ? kInfinity : (value < 0 ? -epsilon : epsilon);
    fall_offset[at] = value <= lower[at] ? -kInfinity : (value > 0 ? epsilon : -epsilon);
  }

  // Sets ε. It must also be called after the bounds have changed.
  void set_epsilon(double value);

  // Returns the extreme slopes of the first `count` positions. With a fixed norm, it also sets ε.
  Extremes extremes(Index count);
  Extremes extremes() { return extremes(size()); }

  void swap(const Swaps& swaps);

  // These need the gradient of every variable.
  double threshold(Index of_side) const;
  double objective() const;

  double epsilon;
  bool has_sum;
  bool has_norm;
  std::vector<Index> id;        // the variable's place in the problem
  std::vector<Index> position;  // the inverse of `id`
  std::vector<Index> row;       // the variable's row of the Gram
  std::vector<double> linear;
  std::vector<double> lower;
  std::vector<double> upper;
  std::vector<double> beta;
  std::vector<double> gradient;
  std::vector<double> rise_offset;
  std::vector<double> fall_offset;

 private:
  std::array<Extremes, 2> extremes_by_side(Index count) const;
};

}  // namespace mercer
