// A hash table that numbers the distinct features of some sparse rows, starting from 1.
#pragma once

#include <bit>

#include "points/input.h"

namespace mercer {

// Its memory is proportional to the number of those features, however wide the rows are.
class FeatureSlots {
 public:
  void reset(Index max_features) {
    const auto capacity = std::bit_ceil(static_cast<std::uint64_t>(4 * max_features + 2));
    shift_ = 64 - std::countr_zero(capacity);
    cells_.assign(capacity, {});
    count_ = 0;
  }

  Index count() const { return count_; }

  void insert(FeatureIndex feature) {
    Cell& cell = cells_[position(feature)];
    if (cell.slot == 0) cell = {.feature = feature, .slot = ++count_};
  }

  // Returns 0 for a feature that was not inserted.
  FeatureIndex find(FeatureIndex feature) const { return cells_[position(feature)].slot; }

 private:
  struct Cell {
    FeatureIndex feature = 0;
    FeatureIndex slot = 0;
  };

  std::uint64_t position(FeatureIndex feature) const {
    std::uint64_t at = (static_cast<std::uint64_t>(feature) * kGoldenRatio) >> shift_;
    while (cells_[at].slot != 0 && cells_[at].feature != feature) {
      at = (at + 1) & (cells_.size() - 1);
    }
    return at;
  }

  std::vector<Cell> cells_;
  int shift_ = 0;
  FeatureIndex count_ = 0;
};

}  // namespace mercer
