// The order of a k-d tree, which cuts points into blocks that are compact in space.
#pragma once

#include "base/buffer.h"
#include "base/threads.h"

namespace mercer {

// The places of points along a few axes. A reader may load whole packets past a point's end.
class Coordinates {
 public:
  Coordinates(Index points, Index axes);

  Index axes() const { return axes_; }
  float* of(Index point) { return values_.data() + point * axes_; }
  const float* of(Index point) const { return values_.data() + point * axes_; }

  Coordinates subset(Indices points, const Job& job) const;

 private:
  Index axes_;
  Buffer<float> values_;
};

// Block b has the points at places[ends[b − 1]] ... places[ends[b] − 1] of the caller's list.
struct Partition {
  std::vector<Index> places;
  std::vector<Index> ends;

  Index blocks() const { return std::ssize(ends); }
  Index begin(Index block) const { return block == 0 ? 0 : ends[block - 1]; }
  Index size(Index block) const { return ends[block] - begin(block); }
  Indices members(Index block) const { return Indices(places).subspan(begin(block), size(block)); }
};

// Returns blocks of at most `block_size` points. With a seed of 0, most blocks are full. Any other
// seed moves the cuts at random, so that different seeds separate different neighbours.
Partition spatial_partition(const Coordinates& coordinates, Indices points, Index block_size,
                            std::uint64_t seed, const Job& job);

}  // namespace mercer
