#include "spatial/waves.h"

#include "spatial/blocks.h"
#include "spatial/near_gram.h"

namespace mercer {

// This is a greedy colouring of the graph in which coupled regions are joined.
Waves region_waves(const Submatrix& near, Indices points, Index region_size, double coupling,
                   std::uint64_t seed, const Job& job) {
  const Coordinates& coordinates = row_coordinates(near);
  Waves result = {neighbourhoods(near, points, region_size, seed, job), {}};
  const Partition& regions = result.regions;
  const BoundingBoxes boxes(coordinates, points, regions, job);
  const double limit = coupling * kernel_bound(near);

  std::vector<Index> order = all_indices(regions.blocks());
  std::ranges::stable_sort(order, std::greater{},
                           [&](Index region) { return regions.size(region); });
  std::vector<Index> wave_of(order.size(), -1);
  std::vector<char> is_taken;
  std::vector<double> workspace;
  for (const Index region : order) {
    job.check();
    const auto bounds =
        envelope_of(near).bounds(boxes.all().only(region), boxes.all(), nullptr, workspace);
    is_taken.assign(result.waves.size() + 1, 0);
    for (Index other = 0; other < regions.blocks(); ++other) {
      if (wave_of[other] >= 0 && !(bounds[other] <= limit)) is_taken[wave_of[other]] = 1;
    }
    wave_of[region] = std::ranges::find(is_taken, 0) - is_taken.begin();
    if (wave_of[region] == std::ssize(result.waves)) result.waves.emplace_back();
    result.waves[wave_of[region]].push_back(region);
  }
  return result;
}

}  // namespace mercer
