#include "points/frame.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "simd/block_sizes.h"

namespace mercer {
namespace {

// The centre only has to lie near the rows, so a small sample is enough. A larger one would slow a
// small fit.
constexpr Index kSampleRows = 63;
constexpr Index kLeastSampleRows = 15;
constexpr Index kBand = 16;  // features that are sorted together

// Returns the mean number of non-zeros in a row, or the number of features if the rows count as
// dense.
double row_length(const Input& input, Indices rows) {
  const auto features = static_cast<double>(input.features);
  const auto count = static_cast<double>(std::max<Index>(std::ssize(rows), 1));
  Index nonzeros = 0;
  for (Index at = 0; at < std::ssize(rows); ++at) {
    if (at + 2 < std::ssize(rows)) input.prefetch(rows[at + 2]);
    input.for_each_entry(rows[at], [&](Index, double value) { nonzeros += value != 0 ? 1 : 0; });
    if (static_cast<double>(nonzeros) >= kSparseDensity * count * features) return features;
  }
  return static_cast<double>(nonzeros) / count;
}

// Returns the features that are non-zero in most of the sample. All others have a median of zero.
std::vector<Index> common_features(const Input& input, Indices sample) {
  std::unordered_map<Index, Index> counts;
  std::vector<Index> common;
  for (const Index row : sample) {
    input.for_each_nonzero(row, [&](Index feature, double) {
      if (++counts[feature] == std::ssize(sample) / 2 + 1) common.push_back(feature);
    });
  }
  std::ranges::sort(common);
  return common;
}

// This is Batcher's merge exchange sort. It has no branches, so SIMD can sort many rows at once.
template <class Table>
void sort_each_row(Table& table) {
  const auto count = static_cast<std::uint64_t>(table.cols());
  for (std::uint64_t top = std::bit_ceil(count) / 2, p = top; p > 0; p /= 2) {
    for (std::uint64_t q = 2 * top, r = 0, gap = p; q > p; q /= 2, gap = q - p, r = p) {
      for (std::uint64_t at = 0; at + gap < count; ++at) {
        if ((at & p) != r) continue;
        auto low = table.col(static_cast<Index>(at));
        auto high = table.col(static_cast<Index>(at + gap));
        const auto least = low.min(high).eval();
        high = low.max(high);
        low = least;
      }
    }
  }
}

std::vector<Frame::Coordinate> sample_median(const Input& input, Indices rows, bool sparse) {
  if (rows.empty()) return {};
  const Index wanted = std::clamp((std::ssize(rows) / 8) | 1, kLeastSampleRows, kSampleRows);
  const Index count = std::min(wanted, std::ssize(rows));
  std::vector<Index> sample(count);
  for (Index draw = 0; draw < count; ++draw) sample[draw] = rows[draw * std::ssize(rows) / count];
  const auto features = sparse ? common_features(input, sample) : all_indices(input.features);
  std::vector<Frame::Coordinate> centre;
  Eigen::Array<double, kBand, Eigen::Dynamic> table(kBand, count);
  for (Index first = 0; first < std::ssize(features); first += kBand) {
    const Index width = std::min(kBand, std::ssize(features) - first);
    table.setZero();
    for (Index draw = 0; draw < count; ++draw) {
      for (Index at = 0; at < width; ++at)
        table(at, draw) = input.at(sample[draw], features[first + at]);
    }
    sort_each_row(table);
    for (Index at = 0; at < width; ++at) {
      const double median = table(at, count / 2);
      if (median != 0) centre.push_back({.feature = features[first + at], .value = median});
    }
  }
  return centre;
}

}  // namespace

Frame choose_frame(const Input& input, Indices rows) {
  const double length = row_length(input, rows);
  const bool sparse = length < static_cast<double>(input.features);
  return {.sparse = sparse, .row_length = length, .centre = sample_median(input, rows, sparse)};
}

}  // namespace mercer
