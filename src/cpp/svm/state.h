#pragma once

#include "svm/jumps.h"

namespace mercer {

// A margin below this share of a row's score stands for a C so large that the tolerance no longer
// follows it. The levels are shares of the top score.
inline constexpr double kLeastMargin = 1e-3;
inline constexpr double kLeastLevel = 1e-6;
inline constexpr double kLeastHeadroom = 1e-9;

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
  GapUnit unit;

  Effort effort = {};
  Index stage = 0;
  double first_gap = 0;
  Rounding rounding = {};
  std::vector<double> diagonal = {};  // |Kᵢᵢ| by id, once a stage has started away from zero
  double row_score = 0;               // the mean of a row's bound times |Kᵢᵢ|
  double top_score = 0;               // |Σβ| times the mean |Kᵢᵢ|

  double gap_unit(Extremes extremes) const {
    if (unit == GapUnit::margin) return std::max(-variables.epsilon, kLeastMargin * row_score);
    if (unit == GapUnit::one) return 1;
    const double level = extremes.threshold();
    return std::min({1.0, std::max(std::abs(level), kLeastLevel * top_score),
                     std::max(std::abs(top_score - level), kLeastHeadroom * top_score)});
  }

  void set_diagonal(std::vector<double> by_id, double sum) {
    diagonal = std::move(by_id);
    const double share = 1 / static_cast<double>(variables.size());
    for (Index at = 0; at < variables.size(); ++at) {
      const double size = share * diagonal[variables.id[at]];
      row_score += size * (variables.upper[at] - variables.lower[at]);
      top_score += size;
    }
    top_score *= std::abs(sum);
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
