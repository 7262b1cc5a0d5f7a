// A distance is found as  size(x) + size(z) − 2·overlap(x, z),  which is a matrix product and
// skips zeros. Its error grows with the sizes, not with the distance. So where two points are far
// from the centre and close to each other, the entry is computed again from direct differences.
#include "gram/metrics.h"

#include "gram/strips.h"
#include "simd/elementary.h"

namespace mercer {
namespace {

// The error of a distance may change a kernel value by this much, for values of at most 1.
template <class Scalar>
constexpr double kAllowedError = std::is_same_v<Scalar, float> ? 4e-6 : 4e-13;

// ‖x − z‖₁ = ‖x‖₁ + ‖z‖₁ − 2·Σ (the length that [0, x] and [0, z] share).
struct AddSharedLength {
  template <class P>
  P operator()(P sum, P a, P b) const {
    return sum + abs(min(max(b, min(a, P::zero())), max(a, P::zero())));
  }
};

struct AddAbsoluteDifference {
  template <class P>
  P operator()(P sum, P a, P b) const {
    return sum + abs(a - b);
  }
};

// (x − z)² / (x + z) = x + z − 2·(the harmonic mean of x and z).
struct AddHarmonicMean {
  template <class Scalar>
  Packet<Scalar> operator()(Packet<Scalar> sum, Packet<Scalar> a, Packet<Scalar> b) const {
    const auto larger = max(a, b);
    const auto total = max(a + b, Packet<Scalar>::all(std::numeric_limits<Scalar>::min()));
    return multiply_add(min(a, b), (larger + larger) / total, sum);
  }
};

double distance_term(Metric metric, double a, double b, double scale) {
  const double gap = (a - b) * scale;
  if (metric == Metric::chi2) return gap == 0 ? 0 : gap * (gap / (a + b));
  return metric == Metric::l1 ? std::abs(gap) : gap * gap;
}

// This reads x·x for each row, or z·z for each column.
template <class Scalar>
class SelfDotReader final : public MetricReader<Scalar> {
 public:
  explicit SelfDotReader(const MetricSource<Scalar>& source) : source_(source) {}

  void set_columns(Indices columns) override {
    line_ = take<Scalar>(source_.columns.squared_norms, columns);
    line_.resize(tile_stride<Scalar>(std::ssize(columns)));
  }

  void read(Indices rows, Scalar* tile) override {
    for (const Index row : rows) {
      tile = source_.metric == Metric::row_dot
                 ? std::fill_n(tile, line_.size(), source_.rows.squared_norms[row])
                 : std::ranges::copy(line_, tile).out;
    }
  }

 private:
  const MetricSource<Scalar>& source_;
  std::vector<Scalar> line_;
};

template <class Scalar, class Strip>
class StripReader final : public MetricReader<Scalar> {
  using P = Packet<Scalar>;
  static constexpr bool kDense = std::is_same_v<Strip, DenseStrip<Scalar>>;

 public:
  StripReader(const MetricSource<Scalar>& source, TileShape shape)
      : source_(source),
        strip_(source.rows, source.columns, shape.columns),
        row_sizes_(shape.rows),
        column_sizes_(shape.columns),
        column_thresholds_(shape.columns) {
    error_per_size_ = kRoundoff<Scalar> * (4 + std::sqrt(source.row_points.frame()->row_length));
    safe_size_ = kAllowedError<Scalar> / (error_per_size_ * source.sensitivity.slope);
  }

  void set_columns(Indices columns) override {
    columns_ = columns;
    stride_ = tile_stride<Scalar>(std::ssize(columns));
    strip_.pack(columns);
    if (!is_distance(source_.metric)) return;
    gather_sizes(source_.columns, columns, column_sizes_);
    may_cancel_ = false;
    for (Index column = 0; column < stride_; ++column) {
      column_thresholds_[column] =
          column < std::ssize(columns) ? threshold(column_sizes_[column]) : 0;
      may_cancel_ = may_cancel_ || column_thresholds_[column] > 0;
    }
  }

  void read(Indices rows, Scalar* tile) override {
    const auto store = [tile, stride = stride_](Index row, Index column, P values) {
      values.store(tile + row * stride + column);
    };
    if (!is_distance(source_.metric)) {
      strip_.fold(rows, AddProduct{}, store);
      return;
    }
    gather_sizes(source_.rows, rows, row_sizes_);
    const auto store_distance = [store, row_sizes = row_sizes_.data(),
                                 column_sizes = column_sizes_.data()](Index row, Index column,
                                                                      P overlap) {
      const P sizes = P::all(row_sizes[row]) + P::load(column_sizes + column);
      store(row, column, max(multiply_add(P::all(-2), overlap, sizes), P::zero()));
    };
    if (source_.metric == Metric::squared_l2) {
      strip_.fold(rows, AddProduct{}, store_distance);
    } else if (source_.metric == Metric::chi2) {
      strip_.fold(rows, AddHarmonicMean{}, store_distance);
    } else if constexpr (kDense) {
      strip_.fold(rows, AddAbsoluteDifference{}, store);
    } else {
      strip_.fold(rows, AddSharedLength{}, store_distance);
    }
    if (may_cancel_) recompute_close_pairs(rows, tile);
  }

  // Returns the distance from a point of this size below which an entry is computed again.
  Scalar threshold(Scalar size) const {
    if (size <= safe_size_) return 0;
    const double error = error_per_size_ * size;
    const double excess = error * (1 / kAllowedError<Scalar>);
    const auto [slope, root_slope, log_slope, reach] = source_.sensitivity;
    const double root = root_slope * excess;
    return static_cast<Scalar>(std::min({log_slope * excess, root * root, reach}) + 4 * error);
  }

 private:
  void gather_sizes(const View<Scalar>& view, Indices points, std::vector<Scalar>& sizes) const {
    const auto& norms = source_.metric == Metric::squared_l2 ? view.squared_norms : view.l1_norms;
    for (Index at = 0; at < std::ssize(points); ++at) sizes[at] = norms[points[at]];
  }

  // Few entries need to be computed again, so a row is first searched by whole packets, and then by
  // lane.
  void recompute_close_pairs(Indices rows, Scalar* tile) const {
    const Index stride = stride_;
    const Scalar* column_thresholds = column_thresholds_.data();
    for (Index row = 0; row < std::ssize(rows); ++row, tile += stride) {
      const Scalar row_threshold = threshold(row_sizes_[row]);
      if (row_threshold == 0) continue;
      P margin = P::zero();
      for (Index first = 0; first < stride; first += kPanelWidth<Scalar>) {
        P least = P::zero();
        for (Index column = first; column < std::min(first + kPanelWidth<Scalar>, stride);
             column += P::kSize) {
          const P limit = min(P::all(row_threshold), P::load(column_thresholds + column));
          least = min(least, P::load(tile + column) - limit);
        }
        margin = min(margin, least);
      }
      for (unsigned lanes = margin.negative_lanes(); lanes != 0; lanes &= lanes - 1) {
        for (Index column = std::countr_zero(lanes); column < stride; column += P::kSize) {
          if (tile[column] >= std::min(row_threshold, column_thresholds[column])) continue;
          if (column >= std::ssize(columns_)) break;
          tile[column] = static_cast<Scalar>(direct_distance(rows[row], columns_[column]));
        }
      }
    }
  }

  [[gnu::flatten]] double direct_distance(Index row, Index column) const {
    const Points& a = source_.row_points;
    const Points& b = source_.column_points;
    if (source_.metric == Metric::squared_l2 && a.scaling().is_plain()) {  // the usual case
      double sum = 0;
      for_each_pair(
          a.input(), a.input_row(row), b.input(), b.input_row(column),
          [&](Index, double x, double z) { sum += distance_term(Metric::squared_l2, x, z, 1); });
      return sum;
    }
    double sum = 0;
    for_each_pair(a.input(), a.input_row(row), b.input(), b.input_row(column),
                  [&](Index feature, double x, double z) {
                    sum += distance_term(source_.metric, x, z, a.scaling().factor(feature));
                  });
    return sum;
  }

  const MetricSource<Scalar>& source_;
  Strip strip_;
  Indices columns_;
  Index stride_ = 0;
  std::vector<Scalar> row_sizes_;
  std::vector<Scalar> column_sizes_;
  std::vector<Scalar> column_thresholds_;
  bool may_cancel_ = false;
  double error_per_size_;
  double safe_size_;
};

// For rows of length 1, ‖u − v‖² is 4 sin²(θ / 2). That gives a small angle θ accurately, but not
// one near π. So nearly opposite rows are computed again, from ‖u + v‖².
template <class Scalar, class Strip>
class AngleReader final : public MetricReader<Scalar> {
  using P = Packet<Scalar>;

 public:
  AngleReader(const MetricSource<Scalar>& source, TileShape shape)
      : source_(source.with_metric(Metric::squared_l2)), distances_(source_, shape) {}

  void set_columns(Indices columns) override {
    columns_ = columns;
    distances_.set_columns(columns);
  }

  void read(Indices rows, Scalar* tile) override {
    distances_.read(rows, tile);
    const Index stride = tile_stride<Scalar>(std::ssize(columns_));
    const P one = P::all(1);
    const P opposite = P::all(1 - distances_.threshold(4) / 4);
    for (const Index row : rows) {
      for (Index first = 0; first < stride; first += P::kSize, tile += P::kSize) {
        const P haversine = min(P::load(tile) * P::all(0.25), one);
        const P acute = half_turns_of_haversine(min(haversine, one - haversine));
        select(P::all(0.5) < haversine, one - acute, acute).store(tile);
        for (unsigned lanes = (opposite - haversine).negative_lanes(); lanes != 0;
             lanes &= lanes - 1) {
          const Index lane = std::countr_zero(lanes);
          if (first + lane >= std::ssize(columns_)) break;
          tile[lane] = static_cast<Scalar>(direct_angle(row, columns_[first + lane]));
        }
      }
    }
  }

 private:
  [[gnu::flatten]] double direct_angle(Index row, Index column) const {
    const Points& a = source_.row_points;
    const Points& b = source_.column_points;
    double together = 0;
    double apart = 0;
    for_each_pair(a.input(), a.input_row(row), b.input(), b.input_row(column),
                  [&](Index, double u, double v) {
                    together += (u + v) * (u + v);
                    apart += (u - v) * (u - v);
                  });
    return std::atan2(std::sqrt(apart), std::sqrt(together)) * (2 * std::numbers::inv_pi);
  }

  MetricSource<Scalar> source_;
  StripReader<Scalar, Strip> distances_;
  Indices columns_;
};

template <class Scalar, class Strip>
std::unique_ptr<MetricReader<Scalar>> strip_reader(const MetricSource<Scalar>& source,
                                                   TileShape shape) {
  if (source.metric == Metric::angle)
    return std::make_unique<AngleReader<Scalar, Strip>>(source, shape);
  return std::make_unique<StripReader<Scalar, Strip>>(source, shape);
}

}  // namespace

template <class Scalar>
std::unique_ptr<MetricReader<Scalar>> MetricSource<Scalar>::reader(TileShape shape) const {
  if (metric == Metric::row_dot || metric == Metric::column_dot) {
    return std::make_unique<SelfDotReader<Scalar>>(*this);
  }
  if (row_points.frame()->sparse) return strip_reader<Scalar, SparseStrip<Scalar>>(*this, shape);
  return strip_reader<Scalar, DenseStrip<Scalar>>(*this, shape);
}

template struct MetricSource<float>;
template struct MetricSource<double>;

}  // namespace mercer
