// With c(x, z) for the comparison of two sequences, `sequence_dot` is c(x, z) itself, and
// `alignment` is (c(x, x) + c(z, z)) / 2 − c(x, z). A view holds c(x, x) as the squared norm.
#include "gram/sequence_metrics.h"

#include "simd/block_sizes.h"

namespace mercer {
namespace {

Sequence sequence_at(const Points& points, Index point) {
  return (*points.sequences())[points.input_row(point)];
}

class SequenceReader final : public MetricReader<double> {
 public:
  SequenceReader(const MetricSource<double>& source, Job job)
      : source_(source), job_(std::move(job)) {}

  void set_columns(Indices columns) override { columns_ = columns; }

  void read(Indices rows, double* tile) override {
    const Points& down = source_.row_points;
    const Points& across = source_.column_points;
    const auto is_known = [&](Index row, Index column) {
      return &down == &across && row == column;
    };
    pairs_.clear();
    for (const Index row : rows) {
      for (const Index column : columns_) {
        if (is_known(row, column)) continue;
        pairs_.push_back({sequence_at(down, row), sequence_at(across, column)});
      }
    }
    const std::vector<double> values =
        compare(down.sequences()->comparison(), pairs_, Wanted::values, job_);

    const Index padding = tile_stride<double>(std::ssize(columns_)) - std::ssize(columns_);
    auto next = values.begin();
    for (const Index row : rows) {
      const double own = source_.rows.squared_norms[row];
      for (const Index column : columns_) {
        const double value = is_known(row, column) ? own : *next++;
        const double mean = (own + source_.columns.squared_norms[column]) / 2;
        *tile++ = source_.metric == Metric::alignment ? std::max(mean - value, 0.0) : value;
      }
      tile = std::fill_n(tile, padding, 0.0);
    }
  }

 private:
  const MetricSource<double>& source_;
  Job job_;
  Indices columns_;
  std::vector<SequencePair> pairs_;
};

// The factors on c(x, z), c(x, x) and c(z, z) in a metric.
struct ComparisonShares {
  double between = 0;
  double row = 0;
  double column = 0;
};

ComparisonShares shares_in(Metric metric) {
  if (metric == Metric::row_dot) return {.row = 1};
  if (metric == Metric::column_dot) return {.column = 1};
  if (metric == Metric::alignment) return {.between = -1, .row = 0.5, .column = 0.5};
  return {.between = 1};
}

}  // namespace

double sequence_cost(const Points& rows, const Points& columns) {
  const Sequences& down = *rows.sequences();
  return comparison_cost(down.comparison(), down.mean_length(), columns.sequences()->mean_length(),
                         down.channels());
}

std::unique_ptr<MetricReader<double>> sequence_reader(const MetricSource<double>& source,
                                                      const Job& job) {
  return std::make_unique<SequenceReader>(source, job);
}

double slope_by_scale(const MetricSource<double>& source, SlopeTile tile, const Job& job) {
  std::vector<SequencePair> pairs;
  std::vector<double> weights;
  const auto add = [&](Sequence first, Sequence second, double weight) {
    if (weight == 0) return;
    pairs.push_back({first, second});
    weights.push_back(weight);
  };
  const ComparisonShares shares = shares_in(source.metric);
  const Index width = std::ssize(tile.columns);
  std::vector<double> column_sums(width);
  const double* slopes = tile.slopes;
  for (const Index row : tile.rows) {
    const Sequence x = sequence_at(source.row_points, row);
    for (Index at = 0; at < width; ++at) {
      add(x, sequence_at(source.column_points, tile.columns[at]), shares.between * slopes[at]);
      column_sums[at] += slopes[at];
    }
    add(x, x, shares.row * std::accumulate(slopes, slopes + width, 0.0));
    slopes += tile_stride<double>(width);
  }
  for (Index at = 0; at < width; ++at) {
    const Sequence z = sequence_at(source.column_points, tile.columns[at]);
    add(z, z, shares.column * column_sums[at]);
  }
  const std::vector<double> own =
      compare(source.row_points.sequences()->comparison(), pairs, Wanted::slopes, job);
  return std::inner_product(own.begin(), own.end(), weights.begin(), 0.0);
}

}  // namespace mercer
