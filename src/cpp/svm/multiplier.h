// The search for the threshold at which Σβ has its fixed value.
//
// The threshold is the sum's multiplier, and the sum rises with it. The rate of that rise, the
// compliance, is 1ᵀK⁻¹1 on the free variables. So a step of Newton's method corrects the threshold.
// With few free variables the sum rises in jumps, and a limit on the step then acts as a bisection.
#pragma once

#include <algorithm>
#include <cmath>

namespace mercer {

class Multiplier {
 public:
  Multiplier(double threshold, double gap) : threshold_(threshold), longest_step_(gap / 4) {}

  double threshold() const { return threshold_; }

  // `excess` is Σβ less its fixed value, after a sweep that has left this gap.
  void correct(double excess, double compliance, double gap) {
    // Without free variables, the size of the excess says nothing about the distance.
    const bool is_jump = compliance == 0 && excess * last_excess_ < 0;
    if (is_jump || (last_excess_ != 0 && std::abs(excess) > std::abs(last_excess_) / 2)) {
      const double factor = excess * last_excess_ < 0 ? kAfterOvershoot : kAfterShortStep;
      gain_ = std::clamp(gain_ * factor, kLeastGain, 1.0);
      longest_step_ *= factor;
    }
    last_excess_ = excess;
    longest_step_ = std::max(longest_step_, kLeastShareOfGap * gap);
    doubt_ = excess == 0 ? 0 : std::min(std::abs(excess) / compliance, longest_step_ / gain_);
    threshold_ -= std::copysign(gain_ * doubt_, excess);
    if (compliance == 0) doubt_ *= gain_;
  }

  // Returns an estimate of how far the threshold was from its right value, before the last step.
  double doubt() const { return doubt_; }

 private:
  static constexpr double kAfterOvershoot = 0.5;
  static constexpr double kAfterShortStep = 1.25;
  static constexpr double kLeastGain = 0.25;
  static constexpr double kLeastShareOfGap = 1.0 / 16;

  double threshold_;
  double longest_step_;
  double gain_ = 0.5;  // the estimate of the compliance is too low, so a full step overshoots
  double last_excess_ = 0;
  double doubt_ = 0;
};

}  // namespace mercer
