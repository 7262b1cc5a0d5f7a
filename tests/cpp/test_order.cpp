// The partitions that a k-d tree makes.
#include <algorithm>
#include <random>

#include "samples.h"
#include "spatial/order.h"

namespace mercer {
namespace {

double box_volume(const Coordinates& coordinates, Indices points) {
  double volume = 1;
  for (Index axis = 0; axis < coordinates.axes(); ++axis) {
    const auto along = [&](Index point) { return coordinates.of(point)[axis]; };
    const auto [low, high] = std::ranges::minmax(points, {}, along);
    volume *= along(high) - along(low);
  }
  return volume;
}

TEST_CASE("a partition puts each point in one of its compact blocks") {
  constexpr Index kCount = 6500;
  constexpr Index kLargest = 200;
  const Job job(2, [] {});
  const std::vector<Index> all = all_indices(kCount);
  Coordinates cube(kCount, 3);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  std::generate_n(cube.of(0), 3 * kCount,
                  [&] { return std::uniform_real_distribution<float>()(random); });
  const Tree tree = spatial_tree(cube, kCount, 128, job);
  const Coordinates ordered = cube.subset(tree.leaves.places, job);

  for (const std::uint64_t seed : {0, 1}) {
    for (const Index least_followed : {Index{0}, kCount + 1}) {
      Partition partition =
          spatial_partition(ordered, tree.cuts, all, {kLargest, least_followed, seed}, job);
      double volume = 0;
      for (Index block = 0; block < partition.blocks(); ++block) {
        CHECK(partition.size(block) <= kLargest);
        volume += box_volume(ordered, partition.members(block));
      }
      CHECK(volume <= 1);  // boxes that overlapped would add up to more than the cube
      CHECK(partition.ends.back() == kCount);
      std::ranges::sort(partition.places);
      CHECK(partition.places == all);
    }
  }
}

}  // namespace
}  // namespace mercer
