// Points in compact blocks, with a bounding box around each block.
#pragma once

#include "spatial/envelope.h"

namespace mercer {

// A block of this size is a whole number of strips on every instruction set. It does not depend on
// the number of threads, so neither do the tiles that a product skips.
inline constexpr Index kBlockSize = 128;

// The bounding box of each block of a partition of `points`.
class BoundingBoxes {
 public:
  BoundingBoxes(const Coordinates& coordinates, Indices points, const Partition& partition,
                const Job& job);

  Boxes all() const { return {low_.data(), high_.data(), stride_, count_}; }

 private:
  Index count_;
  Index stride_;
  std::vector<float> low_;
  std::vector<float> high_;
};

// This holds points in blocks of up to kBlockSize, in the form that a product reads.
class Blocks {
 public:
  Blocks(const Coordinates& coordinates, Indices points, const Partition& partition,
         const Job& job);

  // Returns the points in the partition's order.
  Indices points() const { return points_; }

  Boxes boxes() const { return boxes_.all(); }

  // Returns each point of a block as a box of its own.
  Boxes members(Index block) const;

 private:
  std::vector<Index> points_;
  BoundingBoxes boxes_;
  Index axes_;
  std::vector<Index> sizes_;
  std::vector<Index> panel_starts_;  // in points, where each block is padded to whole packets
  Buffer<float> panels_;
};

// A list of points, with its partition and the blocks of that. Lists that hold the same points in
// different orders share their blocks.
struct BlockedList {
  Partition partition;
  std::shared_ptr<const Blocks> blocks;

  static BlockedList of(const Coordinates& coordinates, Indices points, Partition partition,
                        const Job& job) {
    auto blocks = std::make_shared<Blocks>(coordinates, points, partition, job);
    return {std::move(partition), std::move(blocks)};
  }
};

}  // namespace mercer
