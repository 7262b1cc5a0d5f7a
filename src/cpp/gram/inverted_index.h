// The non-zeros of a few sparse points, sorted by feature.
//
// A bucket holds a range of features. The features of a row increase, so its look-ups move forward
// through memory, which those in a hash table would not.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "points/points.h"

namespace mercer {

template <class Scalar>
class InvertedIndex {
 public:
  struct Entry {
    FeatureIndex feature;
    std::int32_t position;  // among the indexed points
    Scalar value;
  };

  // The points have `entries` stored values in all.
  void assign(const View<Scalar>& view, Indices points, Index entries) {
    for (shift_ = 0; (view.features >> shift_) > entries;) ++shift_;
    const auto for_each_entry = [&](auto visit) {
      for (std::int32_t position = 0; position < std::ssize(points); ++position) {
        const Index point = points[position];
        for (Index at = view.row_starts[point]; at < view.row_starts[point + 1]; ++at) {
          visit(Entry{view.feature_indices[at], position, view.values[at]});
        }
      }
    };
    starts_.assign((view.features >> shift_) + 2, 0);
    for_each_entry([&](Entry entry) { ++starts_[entry.feature >> shift_]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    entries_.resize(entries);
    for_each_entry([&](Entry entry) { entries_[--starts_[entry.feature >> shift_]] = entry; });
    for (Index bucket = 0; bucket + 1 < std::ssize(starts_); ++bucket) {
      if (starts_[bucket + 1] - starts_[bucket] < 2) continue;
      std::sort(entries_.begin() + starts_[bucket], entries_.begin() + starts_[bucket + 1],
                [](const Entry& a, const Entry& b) { return a.feature < b.feature; });
    }
  }

  Index distinct_features() const {
    Index count = 0;
    for (Index at = 0; at < std::ssize(entries_); ++at) {
      count += at == 0 || entries_[at].feature != entries_[at - 1].feature ? 1 : 0;
    }
    return count;
  }

  template <class Visit>
  void for_each_with(FeatureIndex feature, Visit visit) const {
    const Entry* end = entries_.data() + starts_[(feature >> shift_) + 1];
    const Entry* at =
        std::partition_point(entries_.data() + starts_[feature >> shift_], end,
                             [feature](const Entry& entry) { return entry.feature < feature; });
    for (; at != end && at->feature == feature; ++at) visit(*at);
  }

 private:
  std::vector<Entry> entries_;
  std::vector<Index> starts_;  // of each bucket
  int shift_ = 0;
};

}  // namespace mercer
