#pragma once

#include "solvers/jumps.h"

namespace mercer {

// What is known of the gradient's rounding error.
struct Rounding {
  double weighted_norm_squared = 0;  // Σ βᵢ²|Kᵢᵢ|, from which it is estimated
  double observed_variance = 0;      // the most that any check in float64 has seen
};

// What carries over from one stage, or one precision, to the next.
struct SolverState {
  const SolverSettings& settings;
  const Job& job;
  Progress& progress;
  Variables variables;
  bool gap_in_margins;

  Effort effort = {};
  Index stage = 0;
  double first_gap = 0;
  Rounding rounding = {};
  std::vector<double> diagonal = {};  // |Kᵢᵢ| by id, once a stage has started away from zero
  double least_margin = 0;

  // What the tolerance is a share of.
  double gap_unit() const {
    return gap_in_margins ? std::max(-variables.epsilon, least_margin) : 1;
  }

  void begin_stage(Index index) {
    effort = {};
    stage = index;
    first_gap = 0;
  }

  void stretch(double factor) {
    if (factor == 1) return;
    mercer::stretch(variables, factor);
    rounding.weighted_norm_squared *= factor * factor;
    rounding.observed_variance *= factor * factor;
  }

  // The gap falls about geometrically.
  void report_progress(double gap, double target) {
    first_gap = std::max(first_gap, gap);
    const double share = std::log(first_gap / gap) / std::log(first_gap / target);
    const double done = static_cast<double>(stage) + share;
    if (done > progress && share < 1) progress = done;
  }
};

inline void require_no_overflow(double value) {
  require(std::isfinite(value),
          "The solver overflowed. Scale the features or targets, or lower C.");
}

}  // namespace mercer
