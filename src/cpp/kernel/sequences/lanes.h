// Dynamic programming on several pairs of sequences at once, with one pair in each SIMD lane.
#pragma once

#include "kernel/arithmetic.h"
#include "kernel/sequences/comparison.h"

namespace mercer {

// One side of the pairs. A sequence that is shorter than the longest is padded.
struct SequenceLanes {
  std::array<Index, Doubles::kSize> lengths = {};
  Index longest = 0;
  Index channels = 1;
  std::vector<Doubles> values;  // of shape (longest, channels)
};

using LaneValues = std::array<double, Doubles::kSize>;

inline LaneValues lanes_of(Doubles packet) { return std::bit_cast<LaneValues>(packet); }

// One pair may take a minute, so its loop checks for Ctrl-C as it goes.
class CellCounter {
 public:
  explicit CellCounter(const Job& job) : job_(job) {}

  void add(Index cells) {
    cells_ += cells;
    if (cells_ < kCellsBetweenChecks) return;
    cells_ = 0;
    job_.check();
  }

 private:
  static constexpr Index kCellsBetweenChecks = Index{1} << 18;

  const Job& job_;
  Index cells_ = 0;
};

// The two sides are padded with different values, neither of which is a letter.
LaneValues count_subsequences(Comparison comparison, const SequenceLanes& first,
                              const SequenceLanes& second, Wanted wanted, CellCounter& counter);

LaneValues align_series(Comparison comparison, const SequenceLanes& first,
                        const SequenceLanes& second, Wanted wanted, CellCounter& counter);

}  // namespace mercer
