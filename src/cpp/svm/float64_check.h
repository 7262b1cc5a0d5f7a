// The check in float64 of a solution that was found with float32 kernel values.
#pragma once

#include "reductions/product.h"
#include "svm/descent.h"

namespace mercer {

// A variable is checked unless its slack exceeds both of these multiples: the first of the
// gradient's estimated error, and the second of the largest error that was seen.
inline constexpr double kEstimatedErrorSafety = 64;
inline constexpr double kObservedErrorSafety = 8;

// Where the estimate already proves the gap to be within the tolerance, a check only makes it
// exact.
inline constexpr double kEndErrorSafety = 4;
inline constexpr Index kSampledVariables = 32;

// The objective is reported to this share of its value.
inline constexpr double kObjectiveAccuracy = 1e-6;

// This replaces gradients from float32 kernel values with those from float64 ones, each at most
// once.
class Float64Check {
 public:
  Float64Check(const Source<double>& source, SolverState& state)
      : source_(source), state_(state), variables_(state.variables), checked_(variables_.size()) {}

  double error_bound(double magnitude) const {
    return kEstimatedErrorSafety * kRoundoff<float> *
           std::sqrt(std::abs(state_.rounding.weighted_norm_squared) * magnitude);
  }

  // Recomputes enough gradients to make the variables' gap exact.
  void refine_gap(double magnitude, double allowed_gap) {
    double margin = error_bound(magnitude);
    if (refine_extremes_only(margin, allowed_gap)) return;
    do {
      margin = std::max(margin, 2 * kObservedErrorSafety * largest_error_);
      const Extremes extremes = variables_.extremes();
      recompute(
          [&](Index at) { return variables_.slack(at, extremes) <= margin + extremes.gap(); });
    } while (kObservedErrorSafety * largest_error_ > margin);
  }

  // Makes the objective accurate. It contains ½βᵀg, where the unchecked errors add up
  // independently.
  void refine_objective() {
    double squared_norm = 0;
    for (Index at = 0; at < variables_.size(); ++at) {
      if (!checked_[at]) squared_norm += variables_.beta[at] * variables_.beta[at];
    }
    const double deviation = std::sqrt(squared_norm * state_.rounding.observed_variance) / 2;
    if (4 * deviation > kObjectiveAccuracy * std::abs(variables_.objective())) {
      // The whole support is a symmetric block, which costs no more than half of its columns.
      Index balance = 0;
      const auto is_support = [&](Index at) { return variables_.beta[at] != 0; };
      for (Index at = 0; at < variables_.size(); ++at) {
        if (is_support(at)) balance += checked_[at] ? -1 : 1;
      }
      if (balance > 0) checked_.assign(checked_.size(), false);
      recompute(is_support);
    }
  }

  void recompute_all() {
    recompute([](Index) { return true; }, true);
  }

 private:
  // If the gap leaves room for the errors, only the variables that may set it need a check. A few
  // others show how large the errors are. Returns false if the gap leaves no such room.
  bool refine_extremes_only(double error, double allowed_gap) {
    const auto support =
        std::ranges::count_if(variables_.beta, [](double beta) { return beta != 0; });
    const Index stride = support / kSampledVariables + 1;
    Index seen = 0;
    recompute([&](Index at) { return variables_.beta[at] != 0 && seen++ % stride == 0; });
    while (true) {
      const Extremes ends = variables_.extremes();
      const double room = (allowed_gap - ends.gap()) / 2;
      if (room < 0) return false;
      const double margin = std::max(error - room, kEndErrorSafety * largest_error_);
      const double before = checked_count_;
      recompute([&](Index at) {
        return variables_.rise(at) <= ends.lowest_rise + margin ||
               variables_.fall(at) >= ends.highest_fall - margin;
      });
      if (checked_count_ == before) return true;
    }
  }

  template <class Wanted>
  void recompute(Wanted wanted, bool is_precise = false) {
    std::vector<Index> positions;
    std::vector<Index> support;
    std::vector<double> coef;
    for (Index at = 0; at < variables_.size(); ++at) {
      if (!checked_[at] && wanted(at)) positions.push_back(at);
      if (variables_.beta[at] == 0) continue;
      support.push_back(variables_.row[at]);
      coef.push_back(variables_.beta[at]);
    }
    if (positions.empty()) return;
    std::vector<double> sums(positions.size());
    const std::vector<Index> columns = take(variables_.row, positions);
    add_product<double>({source_, support, columns, columns == support}, coef, sums.data(),
                        state_.job, is_precise);
    if (source_.near() == nullptr) {  // which keeps its own count
      state_.effort.entries_computed += std::ssize(support) * std::ssize(columns);
    }

    for (Index index = 0; index < std::ssize(positions); ++index) {
      const Index at = positions[index];
      const double exact = variables_.linear[at] + sums[index];
      const double error = std::abs(exact - std::exchange(variables_.gradient[at], exact));
      largest_error_ = std::max(largest_error_, error);
      squared_errors_ += error * error;
      checked_[at] = true;
      ++checked_count_;
    }
    // Keep the largest variance. A later check sees little error in the gradients that an earlier
    // one corrected, but the other gradients still have theirs.
    double& variance = state_.rounding.observed_variance;
    variance = std::max(variance, squared_errors_ / std::max(checked_count_, 1.0));
  }

  const Source<double>& source_;
  SolverState& state_;
  Variables& variables_;
  std::vector<bool> checked_;
  double checked_count_ = 0;
  double largest_error_ = 0;
  double squared_errors_ = 0;
};

}  // namespace mercer
