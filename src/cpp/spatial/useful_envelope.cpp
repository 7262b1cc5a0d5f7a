#include "spatial/useful_envelope.h"

#include "spatial/blocks.h"

namespace mercer {
namespace {

// Ordering one point costs about as much as this many entries of the matrix.
constexpr double kEntriesPerOrderedPoint = 3000;

// Skipping has to leave at most this share of the entries.
constexpr double kMaxKeptShare = 0.4;

// The share is estimated from some rows against an eighth of the columns. Their blocks are wider
// than the real ones, so the estimate errs on the high side.
constexpr Index kProbeRows = 64;
constexpr Index kLeastSample = 1024;
constexpr Index kLargestSample = 16384;

// Returns one index from each of `count` equal runs. Taking the same place in each run could fall
// in step with a pattern in the rows.
std::vector<Index> spread_sample(Indices indices, Index count) {
  count = std::min(count, std::ssize(indices));
  const auto run = static_cast<std::uint64_t>(std::ssize(indices) / count);
  std::vector<Index> sample(count);
  for (Index draw = 0; draw < count; ++draw) {
    const auto offset = static_cast<Index>((draw * kGoldenRatio >> 32U) % run);
    sample[draw] = indices[draw * std::ssize(indices) / count + offset];
  }
  return sample;
}

double kept_share(const Envelope& envelope, const ComputedGram& gram, Indices rows, Indices columns,
                  Index block_size, double negligible, const Job& job) {
  const Coordinates probes = envelope.coordinates(gram.row_side(), rows, job);
  const Coordinates sample = envelope.coordinates(gram.column_side(), columns, job);
  const std::vector<Index> all = all_indices(std::ssize(columns));
  const Partition partition = spatial_tree(sample, std::ssize(all), block_size, job).leaves;
  const BoundingBoxes boxes(sample, all, partition, job);
  const double limit = negligible * envelope.largest();
  std::vector<double> workspace;
  Index kept = 0;
  for (Index probe = 0; probe < std::ssize(rows); ++probe) {
    const Boxes point = {probes.of(probe), probes.of(probe), 1, 1};
    const auto bounds = envelope.bounds(point, boxes.all(), nullptr, workspace);
    for (Index block = 0; block < std::ssize(bounds); ++block) {
      kept += bounds[block] < limit ? 0 : partition.size(block);
    }
  }
  return static_cast<double>(kept) / static_cast<double>(rows.size() * columns.size());
}

}  // namespace

std::shared_ptr<const Envelope> useful_envelope(const Submatrix& matrix, double negligible,
                                                const Job& job) {
  const auto* gram = dynamic_cast<const ComputedGram*>(matrix.gram.get());
  const auto rows = static_cast<double>(matrix.rows.size());
  const auto columns = static_cast<double>(matrix.columns.size());
  if (gram == nullptr || rows * columns <= kEntriesPerOrderedPoint * (rows + columns))
    return nullptr;

  const std::vector<Index> probes = spread_sample(matrix.rows, kProbeRows);
  const auto on_sample = [&](Index count, Index block_size) -> std::shared_ptr<const Envelope> {
    const std::vector<Index> sample = spread_sample(matrix.columns, count);
    std::optional<Envelope> envelope = Envelope::of(*gram, sample, job);
    if (!envelope) return nullptr;
    const double kept =
        kept_share(*envelope, *gram, probes, sample, block_size, negligible, job.serial());
    return kept > kMaxKeptShare ? nullptr : std::make_shared<Envelope>(std::move(*envelope));
  };
  // Most kernels are so wide that even boxes around a few single points show it.
  if (!on_sample(kProbeRows, 1)) return nullptr;
  return on_sample(std::clamp(std::ssize(matrix.columns) / 8, kLeastSample, kLargestSample),
                   kBlockSize / 2);
}

}  // namespace mercer
