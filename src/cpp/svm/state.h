// The state that the solver keeps across the stages of a path, and across precisions.
#pragma once

#include "svm/feasibility.h"
#include "svm/progress.h"

namespace mercer {

// These constants keep the gap's unit above zero. A margin below kLeastMargin · row_score counts as
// vanished, and kVanishedMargin · row_score replaces it. The last two constants are fractions of
// top_score.
inline constexpr double kLeastMargin = 1e-12;
inline constexpr double kVanishedMargin = 1e-9;
inline constexpr double kLeastLevel = 1e-6;
inline constexpr double kLeastHeadroom = 1e-9;

// Returns 0 if no value is positive. Unlike a mean, the median is not moved by an outlier.
inline double median_of_positive(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !(value > 0); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// This records what is known of the gradient's rounding error.
struct Rounding {
  double weighted_norm_squared = 0;  // Σ βᵢ²|Kᵢᵢ|, from which it is estimated
  double observed_variance = 0;      // the most that any check in float64 has seen
};

struct SolverState {
  const SolverSettings& settings;
  const Job& job;
  Progress& progress;
  Variables variables;
  GapUnit unit;

  Effort effort = {};
  StageProgress stage_progress = {progress, 0};
  Rounding rounding = {};
  std::vector<double> diagonal = {};  // |Kᵢᵢ| by id, once a stage has started away from zero
  double row_score = 0;               // the median of a row's bound times |Kᵢᵢ|
  double top_score = 0;               // |Σβ| times the median |Kᵢᵢ|

  double gap_unit(Extremes extremes) const {
    if (unit == GapUnit::margin) {
      const double margin = -variables.epsilon;
      return margin > kLeastMargin * row_score ? margin : kVanishedMargin * row_score;
    }
    if (unit == GapUnit::one) return 1;
    const double level = extremes.threshold();
    return std::min({1.0, std::max(std::abs(level), kLeastLevel * top_score),
                     std::max(std::abs(top_score - level), kLeastHeadroom * top_score)});
  }

  void set_diagonal(std::vector<double> by_id, double sum) {
    diagonal = std::move(by_id);
    if (unit == GapUnit::one) return;
    std::vector<double> scores(variables.size());
    for (Index at = 0; at < variables.size(); ++at) {
      scores[at] = diagonal[variables.id[at]] * (variables.upper[at] - variables.lower[at]);
    }
    row_score = median_of_positive(std::move(scores));
    top_score = std::abs(sum) * median_of_positive(diagonal);
  }

  void begin_stage(Index index) {
    effort = {};
    stage_progress = {progress, index};
  }

  void scale_beta(double factor) {
    if (factor == 1) return;
    mercer::scale_beta(variables, factor);
    rounding.weighted_norm_squared *= factor * factor;
    rounding.observed_variance *= factor * factor;
  }
};

inline void require_no_overflow(double value) {
  require(std::isfinite(value),
          "The solver overflowed. Scale the features or targets, or lower C.");
}

}  // namespace mercer
