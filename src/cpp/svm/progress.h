// Estimates the share of a stage's time that has passed. No result depends on it.
#pragma once

#include "svm/variables.h"

namespace mercer {

class StageProgress {
 public:
  StageProgress(Progress& total, Index stage)
      : total_(&total), stage_(static_cast<double>(stage)) {}

  // The gap stays wide until every support vector has moved once. On an easy problem, where that
  // takes under a step for each, it is most of the work.
  void after_round(const Variables& variables, Index active, Extremes extremes, double target,
                   Index steps) {
    const double closed = closed_share(extremes.gap(), target);
    if (Clock::now() < next_count_) return;
    next_count_ = Clock::now() + kCountInterval;
    const auto support =
        static_cast<double>(variables.size() - std::ranges::count(variables.beta, 0));
    if (!first_support_) first_support_ = support;
    const Extremes middle = {extremes.threshold(), extremes.threshold()};
    double waiting = 0;
    for (Index at = 0; at < active; ++at) {
      waiting += variables.beta[at] == 0 && variables.slack(at, middle) < 0 ? 1 : 0;
    }
    const double found = std::max(support - *first_support_, 0.0);
    const double weight =
        std::min(kEasySteps * found / static_cast<double>(steps + 1), kLargestShare);
    report(std::lerp(closed, found / (found + waiting + 1), weight));
  }

  // The first sweeps are the slowest, and a check of every row follows the last one.
  void after_sweep(double gap, double target) {
    report(kLargestShare * std::pow(closed_share(gap, target), kSweepExponent));
  }

 private:
  static constexpr auto kCountInterval = std::chrono::milliseconds(40);
  static constexpr double kEasySteps = 0.6;
  static constexpr double kLargestShare = 0.9;
  static constexpr double kSweepExponent = 0.7;

  // The gap falls about geometrically, so this is measured by its logarithm.
  double closed_share(double gap, double target) {
    widest_gap_ = std::max(widest_gap_, gap);
    return gap <= target ? 1 : std::log(widest_gap_ / gap) / std::log(widest_gap_ / target);
  }

  void report(double share) {
    if (stage_ + share > *total_ && share < 1) *total_ = stage_ + share;
  }

  Progress* total_;
  double stage_;
  double widest_gap_ = 0;
  std::optional<double> first_support_;
  Clock::time_point next_count_;
};

}  // namespace mercer
