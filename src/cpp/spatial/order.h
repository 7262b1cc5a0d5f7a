// The order of a k-d tree, which cuts points into blocks that are compact in space.
#pragma once

#include <array>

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

// A node of the tree. It separates the points before `at`, in the tree's order, from the others.
struct Cut {
  Index at;
  bool is_gap;  // it runs through empty space, as between two levels of a category
  std::array<Index, 2> children = {0, 0};  // 0, which is the root, stands for none
};

struct Tree {
  Partition leaves;
  std::vector<Cut> cuts;
};

// Returns a tree over the first `count` points. Its leaves have up to `leaf_size` points, and most
// are full.
Tree spatial_tree(const Coordinates& coordinates, Index count, Index leaf_size, const Job& job);

struct Blocking {
  Index size;  // of the largest block
  // The tree's cuts cost nothing, but leave blocks part empty. So below this many points only its
  // gaps are followed, and other cuts are chosen afresh.
  Index least_followed;
  // With 0, most fresh cuts leave full blocks. Any other seed moves them at random, so that
  // different seeds separate different neighbours.
  std::uint64_t seed = 0;
};

// Returns compact blocks of some points, which are numbered in the order of the tree with `cuts`.
Partition spatial_partition(const Coordinates& coordinates, std::span<const Cut> cuts,
                            Indices points, Blocking blocking, const Job& job);

}  // namespace mercer
