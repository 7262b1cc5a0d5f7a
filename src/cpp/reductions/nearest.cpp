#include "reductions/nearest.h"

#include <algorithm>

#include "gram/sweep.h"

namespace mercer {
namespace {

// A sweep checks for Ctrl-C according to the cost of its tiles. With more candidates than this, the
// heaps take far longer than the tiles, so they need checks of their own.
constexpr Index kManyCandidates = 64;

}  // namespace

void find_lowest(Block<double> block, std::span<const double> offsets, double factor, Index count,
                 Candidate* lowest, const Job& job) {
  using P = Packet<double>;
  std::fill_n(lowest, std::ssize(block.columns) * count, Candidate{kInfinity, 0});
  std::vector<std::vector<double>> strip_limits(job.threads());
  sweep<double>(block, Cover::whole_columns, job, [&](const Tile<double>& tile) {
    // `limits` holds the score that a row has to beat, for each column of the strip. Few rows do.
    std::vector<double>& limits = strip_limits[tile.thread];
    if (tile.first_row == 0) {
      limits.assign(tile.columns, kInfinity);
      limits.resize(tile.stride(), -kInfinity);
    }
    Candidate* heaps = lowest + tile.first_column * count;
    if (count > kManyCandidates) job.check();
    for (Index row = 0; row < tile.rows; ++row) {
      const P offset = P::all(offsets[tile.first_row + row]);
      const double* values = tile.row(row);
      for (Index first = 0; first < tile.columns; first += P::kSize) {
        const P scores = multiply_add(P::all(factor), P::load(values + first), offset);
        unsigned lanes = (scores - P::load(&limits[first])).negative_lanes();
        for (; lanes != 0; lanes &= lanes - 1) {
          std::array<double, P::kSize> each;
          scores.store(each.data());
          const Index lane = std::countr_zero(lanes);
          const std::span heap(heaps + (first + lane) * count, count);
          std::ranges::pop_heap(heap);
          heap.back() = {each[lane], tile.first_row + row};
          std::ranges::push_heap(heap);
          limits[first + lane] = heap.front().first;
        }
      }
    }
    if (tile.first_row + tile.rows < std::ssize(block.rows)) return;
    for (Index column = 0; column < tile.columns; ++column) {
      if (count > kManyCandidates) job.check();
      std::ranges::sort_heap(std::span(heaps + column * count, count));
    }
  });
}

}  // namespace mercer
