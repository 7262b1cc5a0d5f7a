#include "reductions/backward.h"

#include "gram/computed.h"
#include "gram/metric_backward.h"
#include "kernel/tape.h"
#include "simd/block_sizes.h"

namespace mercer {
namespace {

// The rows, and the columns, are each cut into at most this many bands. A cell is where two meet.
constexpr Index kMaxBands = 16;

// A tile is large, so that its matrix products spend little on packing. These constants limit the
// rows of one tile, and the rows of all the leaves' tiles together.
constexpr Index kTileRows = 16 * kSumGroupRows;
constexpr Index kAllTileRows = 8 * kTileRows;

struct Range {
  Index begin;
  Index end;
};

// Returns bands of whole tiles.
std::vector<Range> bands_of(Index count, Index tile) {
  const Index step = round_up(ceil_div(count, kMaxBands), tile);
  std::vector<Range> bands;
  for (Index begin = 0; begin < count; begin += step) {
    bands.push_back({begin, std::min(begin + step, count)});
  }
  return bands;
}

// All the threads read this.
struct Problem {
  const Submatrix& matrix;
  const Program& program;
  std::vector<MetricSource<double>> metrics;
  const double* weights;
  BackwardOptions options;
  bool has_sequences;  // their entries are so expensive that even a small matrix needs many tiles

  // Returns null for a constant.
  const MetricSource<double>* metric_of(const Leaf& leaf) const {
    if (leaf.measure.metric == Metric::none) return nullptr;
    return &metrics[program.measure_index(leaf.measure)];
  }

  TileShape tile_shape() const {
    if (has_sequences) {
      return {.rows = 2 * kSumGroupRows, .columns = kPanelWidth<double>};
    }
    const bool is_sparse = std::ranges::any_of(
        metrics, [](const auto& metric) { return metric.row_points.frame()->sparse; });
    const Index rows = std::min(
        {kTileRows, std::ssize(matrix.rows), ceil_div(kAllTileRows, std::ssize(program.leaves()))});
    const Index columns = kRowWidth<double> * (is_sparse ? 1 : kMaxStripPackets / kRowPackets);
    return {.rows = round_up(rows, kSumGroupRows), .columns = columns};
  }
};

// A worker holds one thread's working memory.
class Worker {
 public:
  Worker(const Problem& problem, TileShape shape, Gradients& result, const Job& job)
      : problem_(problem), shape_(shape), result_(result), tape_(problem.program) {
    for (const auto& metric : problem.metrics) {
      readers_.push_back(metric.reader(shape, job));
      metric_tiles_.emplace_back(shape.rows * shape.columns);
    }
    const auto& leaves = problem.program.leaves();
    for (Index leaf = 0; leaf < std::ssize(leaves); ++leaf) {
      const MetricSource<double>* metric = problem.metric_of(leaves[leaf]);
      if (metric == nullptr || !(problem.options.by_rows || !result.features[leaf].empty()))
        continue;
      followed_.push_back({leaf, metric - problem.metrics.data(), leaves[leaf].measure.space,
                           Buffer<double>(shape.rows * shape.columns)});
    }
  }

  // The slopes by the rows and columns go straight to the result, and all others to `sums`.
  void add_cell(Range rows, Range columns, Gradients& sums, const Job& job) {
    for (Index left = columns.begin; left < columns.end; left += shape_.columns) {
      const Range strip = {left, std::min(left + shape_.columns, columns.end)};
      const Index first = problem_.options.lower_only ? std::max(rows.begin, left) : rows.begin;
      if (first >= rows.end) return;
      for (const auto& reader : readers_) reader->set_columns(part(problem_.matrix.columns, strip));
      for (Index top = first; top < rows.end; top += shape_.rows) {
        job.check();
        add_tile({top, std::min(top + shape_.rows, rows.end)}, strip, sums, job);
      }
    }
  }

 private:
  // A leaf whose slopes are followed back through its metric.
  struct Followed {
    Index leaf;
    Index measure;
    Index space;
    Buffer<double> slopes;
  };

  static Indices part(Indices all, Range range) {
    return all.subspan(range.begin, range.end - range.begin);
  }

  void add_tile(Range rows, Range columns, Gradients& sums, const Job& job) {
    const Indices down = part(problem_.matrix.rows, rows);
    for (Index at = 0; at < std::ssize(readers_); ++at) {
      readers_[at]->read(down, metric_tiles_[at].data());
    }
    run_program(rows, columns, sums);
    for (Followed& each : followed_) {
      const MetricSource<double>& source = problem_.metrics[each.measure];
      const auto from = [&](std::vector<double>& values, Index line) {
        return values.empty() ? nullptr : &values[line * source.rows.features];
      };
      const SlopeTile tile = {down, part(problem_.matrix.columns, columns),
                              metric_tiles_[each.measure].data(), each.slopes.data()};
      const MetricSlopes to = {from(sums.features[each.leaf], 0),
                               from(result_.rows[each.space], rows.begin),
                               from(result_.columns[each.space], columns.begin)};
      metric_backward_.add(source, tile, to, job);
    }
  }

  // Runs the tape over the tile, a few whole lines at a time.
  void run_program(Range rows, Range columns, Gradients& sums) {
    static_assert(kMaxStripPackets * Packet<double>::kSize <= Tape::kLength);
    const Index stride = tile_stride<double>(columns.end - columns.begin);
    const Index step = Tape::kLength / stride;
    std::vector<const double*> metrics(readers_.size());
    for (Index top = rows.begin; top < rows.end; top += step) {
      std::array<double, Tape::kLength> weights = {};
      const Index height = std::min(step, rows.end - top);
      for (Index row = top; row < top + height; ++row) {
        const Index end =
            problem_.options.lower_only ? std::min(columns.end, row + 1) : columns.end;
        const double* line = problem_.weights + row * std::ssize(problem_.matrix.columns);
        copy_values(line + columns.begin, end - columns.begin, &weights[(row - top) * stride]);
      }
      const Index offset = (top - rows.begin) * stride;
      for (Index at = 0; at < std::ssize(metrics); ++at) metrics[at] = &metric_tiles_[at][offset];
      tape_.run(metrics, weights.data(), height * stride, sums.parameters);
      for (Followed& each : followed_) {
        std::copy_n(tape_.metric_slopes(each.leaf), height * stride, &each.slopes[offset]);
      }
    }
  }

  const Problem& problem_;
  TileShape shape_;
  Gradients& result_;
  Tape tape_;
  MetricBackward metric_backward_;
  std::vector<std::unique_ptr<MetricReader<double>>> readers_;
  std::vector<Buffer<double>> metric_tiles_;
  std::vector<Followed> followed_;
};

// Returns zeros for the slopes by each leaf's parameters and features.
Gradients leaf_zeros(const ComputedGram& gram) {
  Gradients zeros;
  for (const Leaf& leaf : gram.program().leaves()) {
    zeros.parameters.emplace_back();
    const Points& points = *gram.row_side().at(leaf.measure.space);
    const bool has_one = leaf.measure.metric == Metric::angle || points.sequences() != nullptr;
    zeros.features.emplace_back(has_one ? 1 : points.scaling().factors.size());
  }
  return zeros;
}

void add_leaf_slopes(const Gradients& part, Gradients& total) {
  for (Index leaf = 0; leaf < std::ssize(part.parameters); ++leaf) {
    total.parameters[leaf].gamma += part.parameters[leaf].gamma;
    total.parameters[leaf].coef0 += part.parameters[leaf].coef0;
    total.parameters[leaf].degree += part.parameters[leaf].degree;
    for (Index at = 0; at < std::ssize(part.features[leaf]); ++at) {
      total.features[leaf][at] += part.features[leaf][at];
    }
  }
}

// Turns slopes by a view's coordinates into slopes by the input's values.
void undo_scaling(const Points& points, Indices chosen, std::vector<double>& slopes,
                  const Job& job) {
  const Scaling& scaling = points.scaling();
  const Index features = points.input().features;
  if (scaling.is_plain() || slopes.empty()) return;
  for (Index at = 0; at < std::ssize(chosen); ++at) {
    double* line = &slopes[at * features];
    double factor = 1;
    if (scaling.unit_rows) {  // u = x / ‖x‖ does not move along itself, and ‖x‖ = u·x
      const Input units = points.view<double>(false, job).as_input();
      double along = 0;
      double length = 0;
      for_each_pair(units, chosen[at], points.input(), points.input_row(chosen[at]),
                    [&](Index feature, double u, double x) {
                      along += u * line[feature];
                      length += u * x;
                    });
      units.for_each_entry(chosen[at],
                           [=](Index feature, double u) { line[feature] -= along * u; });
      factor = length > 0 ? 1 / length : 0;
    }
    for (Index feature = 0; feature < features; ++feature) {
      line[feature] *= factor * scaling.factor(feature);
    }
  }
}

void sweep_cells(const Problem& problem, Gradients& result, const Job& job) {
  const TileShape shape = problem.tile_shape();
  const std::vector<Range> down = bands_of(std::ssize(problem.matrix.rows), shape.rows);
  const std::vector<Range> across = bands_of(std::ssize(problem.matrix.columns), shape.columns);
  const Index height = std::ssize(down);
  const Index width = std::ssize(across);
  std::vector<Gradients> cells(height * width, {result.parameters, result.features, {}, {}});
  std::vector<std::unique_ptr<Worker>> workers(job.threads());
  const Job serial = job.serial();
  const auto add_cell = [&](Index row, Index column, int thread) {
    if (!workers[thread])
      workers[thread] = std::make_unique<Worker>(problem, shape, result, serial);
    workers[thread]->add_cell(down[row], across[column], cells[row * width + column], serial);
  };
  if (!problem.options.by_rows) {
    job.parallel_for(height * width,
                     [&](Index cell, int thread) { add_cell(cell / width, cell % width, thread); });
  } else {
    // Cells add to the slopes of their rows and columns. Those on one wrapped diagonal share
    // neither, so they can run at once.
    job.with_team([&](const Job& team) {
      for (Index shift = 0; shift < std::max(height, width); ++shift) {
        team.parallel_for(std::min(height, width), [&](Index at, int thread) {
          height < width ? add_cell(at, (at + shift) % width, thread)
                         : add_cell((at + shift) % height, at, thread);
        });
      }
    });
  }
  for (const Gradients& cell : cells) add_leaf_slopes(cell, result);
}

}  // namespace

Gradients backward(const Submatrix& matrix, const double* weights, BackwardOptions options,
                   const Job& job) {
  const auto* gram = dynamic_cast<const ComputedGram*>(matrix.gram.get());
  require(gram != nullptr, "Only the matrix of a native kernel has a gradient.");
  require(!(options.by_rows && gram->has_sequences()),
          "A kernel on strings or series has no gradient by its rows.");
  Gradients result = leaf_zeros(*gram);
  for (const auto& points : gram->row_side()) {
    const Index features = options.by_rows ? points->input().features : 0;
    result.rows.emplace_back(std::ssize(matrix.rows) * features);
    result.columns.emplace_back(std::ssize(matrix.columns) * features);
  }
  const auto entries = static_cast<double>(matrix.rows.size() * matrix.columns.size());
  if (entries == 0) return result;

  const double cost = entries * gram->float64_source(job)->traits().entry_cost;
  const Problem problem = {matrix,  gram->program(), gram->metrics(job),
                           weights, options,         gram->has_sequences()};
  sweep_cells(problem, result, cost < kMinParallelCost ? job.serial() : job);
  for (Index space = 0; space < std::ssize(result.rows); ++space) {
    undo_scaling(*gram->row_side()[space], matrix.rows, result.rows[space], job);
    undo_scaling(*gram->column_side()[space], matrix.columns, result.columns[space], job);
  }
  return result;
}

}  // namespace mercer
