#include "gram/sweep.h"

#include <algorithm>

namespace mercer {
namespace {

constexpr Index kTasksPerThread = 4;

// This is about a millisecond of work.
constexpr double kCostBetweenChecks = 2e7;

// A product on one thread keeps its wide strips, because the symmetric product needs them.
template <class Scalar>
TileShape choose_shape(const SourceTraits& traits, Index rows, Index columns, Cover cover,
                       int threads) {
  const TileShape largest = traits.tile;
  const Index tasks = kTasksPerThread * threads;
  if (traits.is_pairwise && (threads > 1 || cover != Cover::whole_columns)) {
    const Index strips = ceil_div(columns, Packet<Scalar>::kSize);
    const Index height = std::min(ceil_div(rows, ceil_div(tasks, strips)), kBandRows);
    return {.rows = round_up(height, kSumGroupRows), .columns = Packet<Scalar>::kSize};
  }
  Index width = std::min(largest.columns, tile_stride<Scalar>(columns));
  if (cover == Cover::diagonal) {
    width = kPanelWidth<Scalar>;
  } else if (threads > 1 || cover == Cover::lower) {
    const Index share = ceil_div(columns, tasks);
    width = std::min(width, round_up(share, kRowWidth<Scalar>));
  }
  const Index height = std::min(rows, largest.rows * (largest.columns / width));
  return {.rows = round_up(height, kSumGroupRows), .columns = width};
}

// The part of the matrix that one task covers.
struct Split {
  Index rows;
  Index strips;
};

Split choose_split(Index rows, Index strips, TileShape shape, const SourceTraits& traits,
                   Cover cover, int threads) {
  if (cover != Cover::any_order || traits.calls_back) return {.rows = rows, .strips = 1};
  const Index tasks = kTasksPerThread * threads;
  // If entries are cheap, most of the time goes on writing them. A thread that takes whole rows
  // writes to pages that it has just faulted in, and packing each strip again costs little.
  const Index band = round_up(kBandRows, shape.rows);
  if (traits.entry_cost <= kMaxBandedCost && rows >= tasks * band) {
    return {.rows = band, .strips = strips};
  }
  return {.rows = round_up(ceil_div(rows, ceil_div(tasks, strips)), shape.rows), .strips = 1};
}

}  // namespace

template <class Scalar>
void sweep(Block<Scalar> block, Cover cover, const Job& job,
           const std::function<void(const Tile<Scalar>&)>& reduce) {
  const Index rows = std::ssize(block.rows);
  const Index columns = std::ssize(block.columns);
  if (rows == 0 || columns == 0) return;

  const SourceTraits traits = block.source.traits();
  const double cost = traits.entry_cost * static_cast<double>(rows) *
                      static_cast<double>(tile_stride<Scalar>(columns));
  const Job team = traits.calls_back || cost < kMinParallelCost ? job.serial() : job;
  const TileShape shape = choose_shape<Scalar>(traits, rows, columns, cover, team.threads());
  const double tile_cost = traits.entry_cost * static_cast<double>(shape.rows * shape.columns);
  const auto tiles_between_checks = static_cast<Index>(kCostBetweenChecks / tile_cost) + 1;

  const Index step = traits.is_pairwise && cover == Cover::diagonal ? 1 : shape.columns;
  const Index strips = ceil_div(columns, step);
  const Split split = choose_split(rows, strips, shape, traits, cover, team.threads());
  const Index runs = ceil_div(strips, split.strips);

  const auto sweep_strip = [&](TileReader<Scalar>& reader, Index strip, Index band, int thread) {
    const Index first_column = strip * step;
    const Index width = std::min(step, columns - first_column);
    const bool from_diagonal = cover == Cover::lower || cover == Cover::diagonal;
    const Index top = from_diagonal ? first_column : band * split.rows;
    const Index bottom = std::min(rows, top + (cover == Cover::diagonal ? width : split.rows));
    reader.set_columns(block.columns.subspan(first_column, width));
    for (Index first_row = top, done = 0; first_row < bottom; first_row += shape.rows, ++done) {
      if (done % tiles_between_checks == 0) team.check();
      const Index height = std::min(shape.rows, bottom - first_row);
      const Scalar* values = reader.read(block.rows.subspan(first_row, height));
      reduce({values, first_row, height, first_column, width, thread});
    }
  };

  std::vector<std::unique_ptr<TileReader<Scalar>>> readers(team.threads());
  team.parallel_for(ceil_div(rows, split.rows) * runs, [&](Index task, int thread) {
    if (!readers[thread]) readers[thread] = block.source.reader(shape, team);
    const Index first = task % runs * split.strips;
    for (Index strip = first; strip < std::min(first + split.strips, strips); ++strip) {
      sweep_strip(*readers[thread], strip, task / runs, thread);
    }
  });
}

template void sweep(Block<float>, Cover, const Job&,
                    const std::function<void(const Tile<float>&)>&);
template void sweep(Block<double>, Cover, const Job&,
                    const std::function<void(const Tile<double>&)>&);

}  // namespace mercer
