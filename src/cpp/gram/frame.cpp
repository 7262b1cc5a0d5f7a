#include "gram/frame.h"

#include <algorithm>
#include <unordered_map>

#include "simd/block_sizes.h"

namespace mercer {
namespace {

constexpr Index kSampleRows = 63;

// The mean number of non-zeros in a row, or every feature if the rows count as dense.
double row_length(const Input& input, Indices rows) {
  const auto features = static_cast<double>(input.features);
  const auto count = static_cast<double>(std::max<Index>(std::ssize(rows), 1));
  Index nonzeros = 0;
  for (const Index row : rows) {
    input.for_each_entry(row, [&](Index, double value) { nonzeros += value != 0 ? 1 : 0; });
    if (static_cast<double>(nonzeros) >= kSparseDensity * count * features) return features;
  }
  return static_cast<double>(nonzeros) / count;
}

std::vector<Frame::Coordinate> sample_median(const Input& input, Indices rows) {
  const Index count = std::min<Index>(kSampleRows, std::ssize(rows));
  std::unordered_map<Index, std::vector<double>> columns;
  for (Index draw = 0; draw < count; ++draw) {
    input.for_each_nonzero(rows[draw * std::ssize(rows) / count],
                           [&](Index feature, double value) { columns[feature].push_back(value); });
  }
  std::vector<Frame::Coordinate> centre;
  for (auto& [feature, values] : columns) {
    if (2 * std::ssize(values) <= count) continue;
    values.resize(count, 0.0);
    const auto median = values.begin() + count / 2;
    std::ranges::nth_element(values, median);
    if (*median != 0) centre.push_back({.feature = feature, .value = *median});
  }
  std::ranges::sort(centre, {}, &Frame::Coordinate::feature);
  return centre;
}

}  // namespace

Frame choose_frame(const Input& input, Indices rows) {
  const double length = row_length(input, rows);
  return {.sparse = length < static_cast<double>(input.features),
          .row_length = length,
          .centre = sample_median(input, rows)};
}

}  // namespace mercer
