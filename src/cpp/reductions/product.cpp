#include "reductions/product.h"

#include <algorithm>

#include "gram/linear.h"
#include "reductions/store.h"
#include "reductions/symmetric_product.h"
#include "simd/micro_kernels.h"

namespace mercer {
namespace {

constexpr double kMinSharedStripCost = 3 * kMinParallelCost;
// A sweep checks for Ctrl-C according to the cost of its tiles. With more weights in a row than
// this, the sums take far longer than the tiles, so they need checks of their own.
constexpr Index kManyWeights = 64;
constexpr Index kSharedStripBytes = Index{512} << 10;

// totals[output][column] += Σ weight · K over the tile's rows [begin, end).
template <class Scalar>
[[gnu::flatten]] void add_rows(const Tile<Scalar>& tile, Index begin, Index end,
                               const Weights& weights, Indices outputs, double* totals) {
  const Index stride = tile.stride();
  const double* first_weights = weights.values + tile.first_row * weights.per_row;
  for (Index index = 0; index < weights.per_row; ++index) {
    // Most of a support vector's weights are zero when there are many classes.
    std::array<Term<Scalar>, kSumGroupRows> terms;
    Index count = 0;
    for (Index row = begin; row < end; ++row) {
      const double weight = first_weights[row * weights.per_row + index];
      terms[count] = {static_cast<Scalar>(weight), tile.values + row * stride};
      count += weight != 0 ? 1 : 0;
    }
    if (count == 0) continue;
    double* line = totals + outputs[index] * stride;
    fold_terms<Scalar>(
        count, [&](Index at) { return terms[at]; }, stride, AddProduct{},
        [line](Index column, Packet<Scalar> sums) { add_widened(sums, line + column); });
  }
}

// Returns whether the weights are an ordinary matrix, with a column for each output.
bool is_plain(const Weights& weights) {
  return weights.groups.size() == 1 &&
         std::ranges::equal(weights.groups[0].outputs, all_indices(weights.outputs));
}

}  // namespace

template <class Scalar>
void add_product(Block<Scalar> block, const Weights& weights, double* sums, const Job& job) {
  if (NearProduct* near = block.source.near()) {
    return near->add(block.rows, weights, block.columns, sums, job);
  }
  const LinearProduct<Scalar>* linear = block.source.linear();
  if (linear != nullptr && linear->is_cheaper_than_tiles(block, weights)) {
    return linear->add(block.rows, weights, block.columns, sums, job);
  }
  if (suits_symmetric_product(block) && is_plain(weights)) {
    return add_symmetric_product(block, weights.values, weights.outputs, sums, job);
  }
  std::vector<std::vector<double>> strip_totals(job.threads());
  const auto add_tile = [&](const Tile<Scalar>& tile) {
    const Index width = tile.stride();
    std::vector<double>& totals = strip_totals[tile.thread];
    if (tile.first_row == 0) totals.assign(weights.outputs * width, 0.0);

    auto group = std::ranges::upper_bound(weights.groups, tile.first_row, {}, &RowGroup::end);
    for (Index begin = 0; begin < tile.rows;) {
      while (group->end <= tile.first_row + begin) ++group;
      const Index end =
          std::min({round_up(begin + 1, kSumGroupRows), tile.rows, group->end - tile.first_row});
      add_rows(tile, begin, end, weights, group->outputs, totals.data());
      if (weights.per_row > kManyWeights) job.check();
      begin = end;
    }

    if (tile.first_row + tile.rows < std::ssize(block.rows)) return;
    for (Index column = 0; column < tile.columns; ++column) {
      double* line = sums + (tile.first_column + column) * weights.outputs;
      for (Index output = 0; output < weights.outputs; ++output) {
        line[output] += totals[output * width + column];
      }
    }
  };

  const Index rows = std::ssize(block.rows);
  const Index columns = std::ssize(block.columns);
  const Index stride = tile_stride<Scalar>(columns);
  const SourceTraits traits = block.source.traits();
  const double cost = traits.entry_cost * static_cast<double>(rows * stride);
  const Index widest =
      traits.entry_cost > kMaxBandedCost ? kRowWidth<Scalar> : Packet<Scalar>::kSize;
  if (job.threads() == 1 || traits.calls_back || stride > widest || cost < kMinSharedStripCost) {
    return sweep<Scalar>(block, Cover::whole_columns, job, add_tile);
  }
  // There is only one strip, so the threads share its rows, and one of them sums it afterwards.
  const Index band = round_up(kSharedStripBytes / (stride * kBytes<Scalar>), kSumGroupRows);
  std::vector<Scalar> values(std::min(band, rows) * stride);
  for (Index first = 0; first < rows; first += band) {
    const Index height = std::min(band, rows - first);
    store<Scalar>({block.source, block.rows.subspan(first, height), block.columns}, Part::all,
                  values.data(), stride, job);
    add_tile({values.data(), first, height, 0, columns, 0});
  }
}

template void add_product(Block<float>, const Weights&, double*, const Job&);
template void add_product(Block<double>, const Weights&, double*, const Job&);

}  // namespace mercer
