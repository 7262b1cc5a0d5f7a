#include "gram/computed.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "gram/differences.h"
#include "gram/linear.h"
#include "gram/metrics.h"
#include "gram/sequence_metrics.h"
#include "gram/tanimoto.h"

namespace mercer {
namespace {

// Sums and squares of numbers below this cannot overflow.
template <class Scalar>
constexpr double kLargest = std::is_same_v<Scalar, float> ? 1e15 : 1e150;

bool suits_float32(double value) {
  return value == 0 || (1 / kLargest<float> < std::abs(value) && std::abs(value) < kLargest<float>);
}

// Returns one source for each of the program's measures. With `in_place`, a dot product may read
// the caller's rows without a copy, and a Tanimoto coefficient may read them as bits.
template <class Scalar>
std::vector<MetricSource<Scalar>> metric_sources(const Program& program, const Side& rows,
                                                 const Side& columns, bool in_place,
                                                 const Job& job) {
  std::vector<MetricSource<Scalar>> sources;
  for (const Measure measure : program.measures()) {
    Sensitivity worst;
    for (const Leaf& leaf : program.leaves()) {
      if (leaf.measure == measure) worst.take_maximum(leaf.bounds().sensitivity);
    }
    const Points& down = *rows[measure.space];
    const Points& across = *columns[measure.space];
    const bool counts_bits = in_place && measure.metric == Metric::tanimoto &&
                             down.view_of_bits<Scalar>(job) && across.view_of_bits<Scalar>(job);
    const auto view_of = [&](const Points& points) -> const View<Scalar>& {
      if (counts_bits) return *points.view_of_bits<Scalar>(job);
      const bool centred = is_centred(measure.metric);
      return in_place && !centred && !is_distance(measure.metric)
                 ? points.view_in_place<Scalar>(job)
                 : points.view<Scalar>(centred, job);
    };
    sources.push_back({measure.metric, worst, down, across, view_of(down), view_of(across)});
  }
  return sources;
}

template <class Scalar>
class ComputedSource final : public Source<Scalar> {
 public:
  ComputedSource(const Program& program, const Side& rows, const Side& columns, Distances distances,
                 const Job& job)
      : program_(program),
        metrics_(metric_sources<Scalar>(program, rows, columns, true, job)),
        distances_(distances) {
    magnitude_ = program.bound([&](Measure measure) {
      if (measure.metric == Metric::none) return 0.0;
      return largest_metric(metrics_[program.measure_index(measure)]);
    });
    // Only the tiles are checked for an overflow.
    if (const auto form = program.linear_form(); form && std::isfinite(magnitude_)) {
      linear_.emplace(form->constant);
      for (Index index = 0; index < std::ssize(metrics_); ++index) {
        const auto& source = metrics_[index];
        linear_->add_term({form->factors[index], source.rows, source.columns});
      }
    }
  }

  bool points_in_range() const {
    constexpr double kLimit = kLargest<Scalar> * kLargest<Scalar>;
    return std::ranges::all_of(metrics_, [](const MetricSource<Scalar>& source) {
      return source.rows.largest_squared_norm < kLimit &&
             source.columns.largest_squared_norm < kLimit;
    });
  }

  // Returns whether some distance cannot come from differences only because of this precision.
  bool lacks_digits() const {
    return std::ranges::any_of(metrics_, [&](const MetricSource<Scalar>& source) {
      return wants_differences(source) && !are_differences_accurate(source);
    });
  }

  SourceTraits traits() const override {
    Index features = 1;
    bool is_sparse = false;
    bool is_pairwise = false;
    double cost = kProfileCost * static_cast<double>(program_.leaves().size());
    for (const auto& source : metrics_) {
      const Frame& frame = *source.row_points.frame();
      features = std::max(features, source.rows.features);
      is_sparse = is_sparse || frame.sparse;
      cost += source.rows.bit_rows.empty() ? frame.row_length * (frame.sparse ? kSparseCost : 1)
                                           : bit_count_cost(frame, source.rows.features);
      if (compares_sequences(source.metric)) {
        cost += sequence_cost(source.row_points, source.column_points);
        is_pairwise = true;
      }
    }
    const Index fitting = kStripBytes / (features * kBytes<Scalar> * kRowWidth<Scalar>);
    const Index widest = ceil_div(kMaxStripPackets / kRowPackets, program_.tile_count());
    const Index columns =
        kRowWidth<Scalar> * (is_sparse ? 1 : std::clamp(fitting, Index{1}, widest));
    const Index tile_bytes = kTileBytes / program_.tile_count();
    const Index rows = round_up(ceil_div(tile_bytes, columns * kBytes<Scalar>), kSumGroupRows);
    return {.tile = {.rows = rows, .columns = columns},
            .entry_cost = cost,
            .magnitude = magnitude_,
            .is_pairwise = is_pairwise};
  }

  std::unique_ptr<TileReader<Scalar>> reader(TileShape shape, const Job& job) const override {
    return std::make_unique<Reader>(*this, shape, job);
  }

  const LinearProduct<Scalar>* linear() const override { return linear_ ? &*linear_ : nullptr; }

 private:
  class Reader final : public TileReader<Scalar> {
   public:
    Reader(const ComputedSource& source, TileShape shape, const Job& job)
        : program_(source.program_),
          may_overflow_(source.may_overflow()),
          tile_size_(shape.rows * shape.columns),
          tiles_(program_.tile_count() * tile_size_) {
      for (const auto& metric : source.metrics_) {
        const bool is_direct = source.wants_differences(metric) && are_differences_accurate(metric);
        metrics_.push_back(is_direct ? difference_reader(metric, shape)
                                     : metric.reader(shape, job));
      }
    }

    void set_columns(Indices columns) override {
      columns_ = std::ssize(columns);
      for (const auto& metric : metrics_) metric->set_columns(columns);
    }

    const Scalar* read(Indices rows) override {
      for (Index index = 0; index < std::ssize(metrics_); ++index) {
        metrics_[index]->read(rows, &tiles_[program_.measure_tile(index) * tile_size_]);
      }
      program_.run(tiles_.data(), tile_size_, std::ssize(rows) * tile_stride<Scalar>(columns_));
      if (may_overflow_) require_finite(std::ssize(rows));
      return tiles_.data();
    }

   private:
    void require_finite(Index rows) const {
      for (Index row = 0; row < rows; ++row) {
        const Scalar* values = &tiles_[row * tile_stride<Scalar>(columns_)];
        require(std::all_of(values, values + columns_, [](Scalar k) { return std::isfinite(k); }),
                "The kernel is not finite on this data: a polynomial overflows, or a fractional "
                "degree or a normalisation takes the root of a negative number. Scale the "
                "features, or lower gamma or degree.");
      }
    }

    const Program& program_;
    bool may_overflow_;
    Index tile_size_;
    Buffer<Scalar> tiles_;
    std::vector<std::unique_ptr<MetricReader<Scalar>>> metrics_;
    Index columns_ = 0;
  };

  bool wants_differences(const MetricSource<Scalar>& source) const {
    return distances_ == Distances::by_differences && has_differences(source);
  }

  bool may_overflow() const { return !(magnitude_ < kLargest<Scalar>) || program_.takes_roots(); }

  const Program& program_;
  std::vector<MetricSource<Scalar>> metrics_;
  Distances distances_;
  std::optional<LinearProduct<Scalar>> linear_;
  double magnitude_;
};

}  // namespace

std::vector<Index> input_rows(const Points& points, Indices some) {
  std::vector<Index> rows(some.size());
  std::ranges::transform(some, rows.begin(), [&](Index point) { return points.input_row(point); });
  return rows;
}

template <class Scalar>
double largest_metric(const MetricSource<Scalar>& source) {
  const double down = source.rows.largest_squared_norm;
  const double across = source.columns.largest_squared_norm;
  if (source.metric == Metric::tanimoto) return 1;
  if (source.metric == Metric::row_dot) return down;
  if (source.metric == Metric::column_dot) return across;
  if (source.metric == Metric::chi2) {  // at most ‖x‖₁ + ‖z‖₁
    return 2 * std::sqrt(static_cast<double>(source.rows.features) * std::max(down, across));
  }
  if (source.metric == Metric::alignment) return kInfinity;
  return is_distance(source.metric) ? kInfinity : std::sqrt(down) * std::sqrt(across);
}

template double largest_metric(const MetricSource<double>&);

ComputedGram::ComputedGram(std::shared_ptr<const Program> program, Side rows, Side columns,
                           Distances distances)
    : program_(std::move(program)),
      rows_(std::move(rows)),
      columns_(std::move(columns)),
      distances_(distances) {
  require(!rows_.empty() && rows_.size() == columns_.size(), "Both sides need the same spaces.");
  for (const Measure measure : program_->measures()) {
    require(0 <= measure.space && measure.space < std::ssize(rows_), "A space has no points.");
    const bool is_self_dot =
        measure.metric == Metric::row_dot || measure.metric == Metric::column_dot;
    const Points* points = rows_[measure.space].get();
    require(is_self_dot || points == nullptr ||
                compares_sequences(measure.metric) == (points->sequences() != nullptr),
            "A metric does not suit the rows of its space.");
    // Close pairs are computed again from the caller's rows, which have not been given length 1.
    require(points == nullptr || !points->scaling().unit_rows ||
                !(is_distance(measure.metric) || measure.metric == Metric::tanimoto),
            "Only a dot product can scale its rows to length 1.");
  }
  for (Index space = 0; space < std::ssize(rows_); ++space) {
    const auto& down = rows_[space];
    const auto& across = columns_[space];
    require(
        down && across && down->size() == rows_[0]->size() && across->size() == columns_[0]->size(),
        "A side of a Gram matrix needs the same rows in every space.");
    require(down->frame() == across->frame(), "Both sides of a Gram matrix need one frame.");
  }
}

std::shared_ptr<Gram> ComputedGram::transposed() const {
  return std::make_shared<ComputedGram>(program_, columns_, rows_, distances_);
}

bool ComputedGram::has_sequences() const {
  return std::ranges::any_of(rows_,
                             [](const auto& points) { return points->sequences() != nullptr; });
}

std::vector<MetricSource<double>> ComputedGram::metrics(const Job& job) const {
  return metric_sources<double>(*program_, rows_, columns_, false, job);
}

std::unique_ptr<Source<double>> ComputedGram::float64_source(const Job& job) const {
  auto source =
      std::make_unique<ComputedSource<double>>(*program_, rows_, columns_, distances_, job);
  require(source->points_in_range(),
          "The features are too large: a row's length is above 1e150, so its square overflows. "
          "Scale the features.");
  return source;
}

std::unique_ptr<Source<float>> ComputedGram::float32_source(const Job& job) const {
  if (program_->needs_float64() || has_sequences()) return nullptr;
  for (const Leaf& leaf : program_->leaves()) {
    const auto [gamma, coef0, degree] = leaf.parameters;
    if (!std::ranges::all_of(std::array{gamma, coef0, degree}, suits_float32)) return nullptr;
  }
  auto source =
      std::make_unique<ComputedSource<float>>(*program_, rows_, columns_, distances_, job);
  const double magnitude = source->traits().magnitude;
  if (!source->points_in_range() || magnitude == 0 || !suits_float32(magnitude)) return nullptr;
  if (source->lacks_digits()) return nullptr;
  return source;
}

std::shared_ptr<Gram> computed_gram(std::shared_ptr<const Program> program, Side rows,
                                    Side columns) {
  return std::make_shared<ComputedGram>(std::move(program), std::move(rows), std::move(columns));
}

}  // namespace mercer
