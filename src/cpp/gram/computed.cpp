#include "gram/computed.h"

#include <algorithm>
#include <utility>

#include "gram/metrics.h"

namespace mercer {
namespace {

// Sums and squares of numbers below this cannot overflow.
template <class Scalar>
constexpr double kLargest = std::is_same_v<Scalar, float> ? 1e15 : 1e150;

bool suits_float32(double value) {
  return value == 0 || (1 / kLargest<float> < std::abs(value) && std::abs(value) < kLargest<float>);
}

template <class Scalar>
class ComputedSource final : public Source<Scalar> {
 public:
  ComputedSource(const Program& program, const Points& rows, const Points& columns, const Job& job)
      : program_(program), frame_(*rows.frame()), features_(rows.input().features) {
    for (const Metric metric : program.metrics()) {
      const bool centred = metric != Metric::dot;
      metrics_.push_back({metric, decay_rates(metric), rows, columns,
                          rows.view<Scalar>(centred, job), columns.view<Scalar>(centred, job)});
    }
    magnitude_ = program.bound([&](Metric metric) {
      if (metric == Metric::none) return 0.0;
      if (is_distance(metric)) return kInfinity;
      const auto& source = *std::ranges::find(metrics_, metric, &MetricSource<Scalar>::metric);
      return std::sqrt(source.rows.largest_squared_norm) *
             std::sqrt(source.columns.largest_squared_norm);
    });
  }

  bool points_in_range() const {
    constexpr double kLimit = kLargest<Scalar> * kLargest<Scalar>;
    return std::ranges::all_of(metrics_, [](const MetricSource<Scalar>& source) {
      return source.rows.largest_squared_norm < kLimit &&
             source.columns.largest_squared_norm < kLimit;
    });
  }

  SourceTraits traits() const override {
    const Index fitting = kStripBytes / (features_ * kBytes<Scalar> * kRowWidth<Scalar>);
    const Index multiple = std::clamp(fitting, Index{1}, kMaxStripPackets / kRowPackets);
    const Index columns = kRowWidth<Scalar> * (frame_.sparse ? 1 : multiple);
    const Index rows = round_up(kTileBytes / (columns * kBytes<Scalar>), kSumGroupRows);
    const double metric_cost = frame_.row_length * (frame_.sparse ? kSparseCost : 1);
    return {.tile = {.rows = rows, .columns = columns},
            .entry_cost = metric_cost * static_cast<double>(metrics_.size()) +
                          kProfileCost * static_cast<double>(program_.leaves().size()),
            .magnitude = magnitude_};
  }

  std::unique_ptr<TileReader<Scalar>> reader(TileShape shape) const override {
    return std::make_unique<Reader>(*this, shape);
  }

 private:
  class Reader final : public TileReader<Scalar> {
   public:
    Reader(const ComputedSource& source, TileShape shape)
        : program_(source.program_),
          may_overflow_(source.may_overflow()),
          tile_size_(shape.rows * shape.columns),
          tiles_(program_.tile_count() * tile_size_) {
      for (const auto& metric : source.metrics_) metrics_.push_back(metric.reader(shape));
    }

    void set_columns(Indices columns) override {
      columns_ = std::ssize(columns);
      for (const auto& metric : metrics_) metric->set_columns(columns);
    }

    const Scalar* read(Indices rows) override {
      for (Index index = 0; index < std::ssize(metrics_); ++index) {
        metrics_[index]->read(rows, &tiles_[program_.metric_tile(index) * tile_size_]);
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
                "The kernel is not finite on this data: a polynomial overflows, or raises a "
                "negative number to a fractional degree. Scale the features, or lower gamma or "
                "degree.");
      }
    }

    const Program& program_;
    bool may_overflow_;
    Index tile_size_;
    Buffer<Scalar> tiles_;
    std::vector<std::unique_ptr<MetricReader<Scalar>>> metrics_;
    Index columns_ = 0;
  };

  DecayRates decay_rates(Metric metric) const {
    DecayRates rates;
    for (const Leaf& leaf : program_.leaves()) {
      if (leaf.metric != metric) continue;
      rates = {std::min(rates.slowest, leaf.gamma), std::max(rates.fastest, leaf.gamma)};
    }
    return rates;
  }

  bool may_overflow() const {
    const auto is_root = [](const Leaf& leaf) { return leaf.degree != std::floor(leaf.degree); };
    return !(magnitude_ < kLargest<Scalar>) || std::ranges::any_of(program_.leaves(), is_root);
  }

  const Program& program_;
  const Frame& frame_;
  Index features_;
  std::vector<MetricSource<Scalar>> metrics_;
  double magnitude_;
};

class ComputedGram final : public Gram {
 public:
  ComputedGram(std::shared_ptr<const Program> program, std::shared_ptr<const Points> rows,
               std::shared_ptr<const Points> columns)
      : program_(std::move(program)), rows_(std::move(rows)), columns_(std::move(columns)) {
    require(rows_->input().features == columns_->input().features,
            "Both sides of a Gram matrix need the same number of features.");
    require(rows_->frame() == columns_->frame(), "Both sides of a Gram matrix need one frame.");
  }

  Index rows() const override { return rows_->size(); }
  Index columns() const override { return columns_->size(); }
  bool is_symmetric() const override { return rows_ == columns_; }

  std::shared_ptr<Gram> transposed() const override {
    return computed_gram(program_, columns_, rows_);
  }

  std::unique_ptr<Source<double>> float64_source(const Job& job) const override {
    auto source = std::make_unique<ComputedSource<double>>(*program_, *rows_, *columns_, job);
    require(source->points_in_range(),
            "The features are too large: a row's length is above 1e150, so its square overflows. "
            "Scale the features.");
    return source;
  }

  std::unique_ptr<Source<float>> float32_source(const Job& job) const override {
    for (const Leaf& leaf : program_->leaves()) {
      if (!suits_float32(leaf.gamma) || !suits_float32(leaf.coef0)) return nullptr;
    }
    auto source = std::make_unique<ComputedSource<float>>(*program_, *rows_, *columns_, job);
    const double magnitude = source->traits().magnitude;
    if (!source->points_in_range() || magnitude == 0 || !suits_float32(magnitude)) return nullptr;
    return source;
  }

 private:
  std::shared_ptr<const Program> program_;
  std::shared_ptr<const Points> rows_;
  std::shared_ptr<const Points> columns_;
};

}  // namespace

std::shared_ptr<Gram> computed_gram(std::shared_ptr<const Program> program,
                                    std::shared_ptr<const Points> rows,
                                    std::shared_ptr<const Points> columns) {
  return std::make_shared<ComputedGram>(std::move(program), std::move(rows), std::move(columns));
}

}  // namespace mercer
