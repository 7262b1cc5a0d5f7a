// One side of a near Gram: a copy of some points, numbered in spatial order.
#pragma once

#include "spatial/blocks.h"

namespace mercer {

using Frames = std::vector<std::shared_ptr<const Frame>>;

// Returns the frames for copies of these points, and of the points that they are compared with.
Frames near_frames(const Side& side);

class OrderedSide {
 public:
  OrderedSide(const Envelope& envelope, const Side& side, Indices points, const Frames& frames,
              const Job& job);

  const Side& points() const { return points_; }
  const Coordinates& coordinates() const { return coordinates_; }

  // Returns the new number of each of the points that were given.
  const std::vector<Index>& ranks() const { return ranks_; }

  Partition partition(Indices points, Blocking blocking, const Job& job) const {
    return spatial_partition(coordinates_, cuts_, points, blocking, job);
  }

  // Returns the blocks of a list of points. No block spans two of the groups.
  BlockedList blocked(Indices points, std::span<const RowGroup> groups, Index least_followed,
                      const Job& job) const;

 private:
  Side points_;
  Coordinates coordinates_;
  std::vector<Index> ranks_;
  std::vector<Cut> cuts_;
  BlockedList all_;
};

}  // namespace mercer
