// Cuts points into regions, and groups the regions into waves. The regions of one wave hardly
// interact, so a solver can work on all of them at once.
#pragma once

#include "gram/submatrix.h"
#include "spatial/order.h"

namespace mercer {

struct Waves {
  Partition regions;
  std::vector<std::vector<Index>> waves;  // each lists its regions, largest first
};

// `points` are rows of a near Gram. Within a wave, |k| between two regions is at most `coupling`
// times the kernel's largest value. The seed moves the cuts.
Waves region_waves(const Submatrix& near, Indices points, Index region_size, double coupling,
                   std::uint64_t seed, const Job& job);

}  // namespace mercer
