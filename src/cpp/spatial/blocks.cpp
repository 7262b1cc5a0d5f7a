#include "spatial/blocks.h"

#include "simd/micro_kernels.h"

namespace mercer {

BoundingBoxes::BoundingBoxes(const Coordinates& coordinates, Indices points,
                             const Partition& partition, const Job& job)
    : count_(partition.blocks()),
      stride_(round_up(count_, Packet<float>::kSize)),
      low_(coordinates.axes() * stride_),
      high_(low_.size()) {
  using P = Packet<float>;
  // A task writes whole packets of boxes, so that threads seldom share a cache line.
  job.parallel_for(stride_ / P::kSize, [&](Index task, int) {
    for (Index block = task * P::kSize; block < std::min((task + 1) * P::kSize, count_); ++block) {
      for (Index axis = 0; axis < coordinates.axes(); axis += P::kSize) {
        P low = P::all(std::numeric_limits<float>::infinity());
        P high = -low;
        for (const Index place : partition.members(block)) {
          const P values = P::load(coordinates.of(points[place]) + axis);
          low = min(low, values);
          high = max(high, values);
        }
        const auto lanes =
            std::bit_cast<std::array<std::array<float, P::kSize>, 2>>(std::array{low, high});
        for (Index lane = 0; lane < std::min(P::kSize, coordinates.axes() - axis); ++lane) {
          low_[(axis + lane) * stride_ + block] = lanes[0][lane];
          high_[(axis + lane) * stride_ + block] = lanes[1][lane];
        }
      }
    }
  });
}

Blocks::Blocks(const Coordinates& coordinates, Indices points, const Partition& partition,
               const Job& job)
    : points_(take(points, partition.places)),
      boxes_(coordinates, points, partition, job),
      axes_(coordinates.axes()),
      panel_starts_(1) {
  constexpr Index kLanes = Packet<float>::kSize;
  for (Index block = 0; block < partition.blocks(); ++block) {
    sizes_.push_back(partition.size(block));
    panel_starts_.push_back(panel_starts_.back() + round_up(sizes_.back(), kLanes));
  }
  panels_ = Buffer<float>(panel_starts_.back() * axes_);

  // `pack_panel` writes whole packets of axes, so it needs more room than a block has.
  std::vector<std::vector<float>> packed(job.threads());
  job.parallel_for(partition.blocks(), [&](Index block, int thread) {
    const Index width = panel_starts_[block + 1] - panel_starts_[block];
    std::array<const float*, kBlockSize> rows;
    for (Index at = 0; at < width; ++at) {
      rows[at] = coordinates.of(points_[partition.begin(block) + std::min(at, sizes_[block] - 1)]);
    }
    packed[thread].resize(round_up(axes_, kLanes) * kBlockSize);
    pack_panel(rows.data(), width, axes_, packed[thread].data());
    std::copy_n(packed[thread].data(), axes_ * width, &panels_[panel_starts_[block] * axes_]);
  });
}

Boxes Blocks::members(Index block) const {
  const float* panel = &panels_[panel_starts_[block] * axes_];
  return {panel, panel, panel_starts_[block + 1] - panel_starts_[block], sizes_[block]};
}

}  // namespace mercer
