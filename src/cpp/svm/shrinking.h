// Shrinking. A variable at a bound whose slope points further out cannot join a violating pair, so
// it is parked behind the active positions.
//
// Invariant: the gradient is current on active positions. On parked ones it belongs to the β at
// which they were parked.
#pragma once

#include <ranges>

#include "svm/kernel_rows.h"

namespace mercer {

template <class Scalar>
class ActiveSet {
 public:
  ActiveSet(Variables& variables, KernelRows<Scalar>& kernel)
      : variables_(variables), kernel_(kernel), size_(variables.size()) {}

  Index size() const { return size_; }
  bool is_whole() const { return parkings_.empty(); }

  // Parks the variables that are in no violating pair, if they are a fifth or more.
  void shrink(Extremes extremes) {
    const auto stays = [&](Index at) { return variables_.slack(at, extremes) <= 0; };
    Index staying = 0;
    for (Index at = 0; at < size_; ++at) staying += stays(at) ? 1 : 0;
    if (5 * staying > 4 * size_ || staying == 0) return;

    Swaps swaps;
    for (Index low = 0, high = staying; low < staying; ++low) {
      if (stays(low)) continue;
      while (!stays(high)) ++high;
      swaps.emplace_back(low, high++);
    }
    variables_.swap(swaps);
    kernel_.swap(swaps);
    parkings_.push_back({.end = size_,
                         .ids = {variables_.id.begin(), variables_.id.begin() + staying},
                         .beta = {variables_.beta.begin(), variables_.beta.begin() + staying}});
    size_ = staying;
  }

  // Makes every variable active again. One product adds the changes in β since it was parked.
  void restore() {
    const Index active = size_;
    for (const Parking& parking : parkings_ | std::views::reverse) {
      std::vector<Index> moved;
      std::vector<double> changes;
      for (Index index = 0; index < std::ssize(parking.ids); ++index) {
        const Index at = variables_.position[parking.ids[index]];
        if (variables_.beta[at] == parking.beta[index]) continue;
        moved.push_back(at);
        changes.push_back(variables_.beta[at] - parking.beta[index]);
      }
      kernel_.add_rows(moved, changes, size_, parking.end, active, variables_.gradient.data());
      size_ = parking.end;
    }
    parkings_.clear();
  }

 private:
  // One call of `shrink` parked the positions from ids.size() to `end`. `ids` are the variables
  // that stayed active, and `beta` holds their values at that time.
  struct Parking {
    Index end;
    std::vector<Index> ids;
    std::vector<double> beta;
  };

  Variables& variables_;
  KernelRows<Scalar>& kernel_;
  Index size_;
  std::vector<Parking> parkings_;
};

}  // namespace mercer
