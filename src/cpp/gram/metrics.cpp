// A distance is found as  size(x) + size(z) − 2·overlap(x, z),  which is a matrix product and
// skips zeros. Its error grows with the sizes, not with the distance. So where two points are far
// from the centre and close to each other, the entry is computed again from direct differences.
// Those come from the packed points, a panel at a time. Very far from the centre, the packed points
// are themselves rounded too coarsely, so the differences come from the caller's rows.
#include "gram/metrics.h"

#include "gram/sequence_metrics.h"
#include "gram/strips.h"
#include "gram/tanimoto.h"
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
  if (metric == Metric::chi2) return gap == 0 ? 0 : gap * ((a - b) / (a + b));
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
    if (kDense && source.metric == Metric::squared_l2) {
      // Rounding x and z changes √m by up to roundoff · (‖x‖ + ‖z‖), and k by 2·root_slope times
      // that. Half of the allowed error is left for the sum.
      const double length =
          kAllowedError<Scalar> / (8 * kRoundoff<Scalar> * source.sensitivity.root_slope);
      max_packed_size_ = length * length;
    }
  }

  void set_columns(Indices columns) override {
    columns_ = columns;
    stride_ = tile_stride<Scalar>(std::ssize(columns));
    strip_.pack(columns);
    if (!is_distance(source_.metric)) return;
    gather_sizes(source_.columns, columns, column_sizes_);
    const Index count = std::ssize(columns);
    std::fill(column_thresholds_.begin() + count, column_thresholds_.begin() + stride_, 0);
    Index doubtful = 0;
    for (Index column = 0; column < count; ++column) {
      column_thresholds_[column] = threshold(column_sizes_[column]);
      doubtful += column_thresholds_[column] > 0 ? 1 : 0;
    }
    may_cancel_ = doubtful > 0;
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
    const double error = error_per_size_ * size;
    const double excess = error * (1 / kAllowedError<Scalar>);
    const auto [slope, root_slope, log_slope, reach] = source_.sensitivity;
    const double root = root_slope * excess;
    const double limit = std::min(std::min(log_slope * excess, root * root), reach) + 4 * error;
    return static_cast<Scalar>(size <= safe_size_ ? 0 : limit);
  }

 private:
  void gather_sizes(const View<Scalar>& view, Indices points, std::vector<Scalar>& sizes) const {
    const auto& norms = source_.metric == Metric::squared_l2 ? view.squared_norms : view.l1_norms;
    for (Index at = 0; at < std::ssize(points); ++at) sizes[at] = norms[points[at]];
  }

  // Few entries need to be computed again, so a row is first searched by whole panels.
  [[gnu::flatten]] void recompute_close_pairs(Indices rows, Scalar* tile) const {
    const Index stride = stride_;
    const Scalar* column_thresholds = column_thresholds_.data();
    for (Index row = 0; row < std::ssize(rows); ++row, tile += stride) {
      if (row_sizes_[row] <= safe_size_) continue;
      const P row_threshold = P::all(threshold(row_sizes_[row]));
      const auto margin = [=](Index column) {
        return P::load(tile + column) - min(row_threshold, P::load(column_thresholds + column));
      };
      for (Index first = 0; first < stride; first += kPanelWidth<Scalar>) {
        P least = margin(first);
        if (stride >= kPanelWidth<Scalar>) {
          for (Index at = 1; at < kPanelPackets; ++at)
            least = min(least, margin(first + at * P::kSize));
        }
        if (least.negative_lanes() != 0)
          recompute_panel(rows[row], row_sizes_[row], first, margin, tile);
      }
    }
  }

  // Computes again those entries of one row and one panel whose margin is negative.
  void recompute_panel(Index row, Scalar size, Index first, const auto& margin,
                       Scalar* line) const {
    // The smaller size decides, so that K[i, j] and K[j, i] are computed alike.
    const auto from_input = [&](Index start, unsigned lanes) {
      for (; lanes != 0; lanes &= lanes - 1) {
        const Index column = start + std::countr_zero(lanes);
        if (column >= std::ssize(columns_)) break;
        if (std::min(size, column_sizes_[column]) < max_packed_size_) continue;
        line[column] = static_cast<Scalar>(direct_distance(row, columns_[column]));
      }
    };
    if constexpr (kDense) {
      if (max_packed_size_ > 0) {
        return strip_.fold_panel(row, first, AddSquaredDifference{}, [&](Index column, P direct) {
          const P margins = margin(column);
          select(margins < P::zero(), direct, P::load(line + column)).store(line + column);
          if (size >= max_packed_size_) from_input(column, margins.negative_lanes());
        });
      }
    }
    for (Index column = first; column < std::min(first + kPanelWidth<Scalar>, stride_);
         column += P::kSize) {
      from_input(column, margin(column).negative_lanes());
    }
  }

  [[gnu::noinline, gnu::flatten]] double direct_distance(Index row, Index column) const {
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
  double max_packed_size_ = 0;  // below this, the packed points give accurate differences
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
std::unique_ptr<MetricReader<Scalar>> MetricSource<Scalar>::reader(TileShape shape,
                                                                   const Job& job) const {
  if (metric == Metric::row_dot || metric == Metric::column_dot) {
    return std::make_unique<SelfDotReader<Scalar>>(*this);
  }
  if (metric == Metric::tanimoto) return tanimoto_reader(*this, shape, job);
  if constexpr (std::is_same_v<Scalar, double>) {
    if (row_points.sequences() != nullptr) return sequence_reader(*this, job);
  }
  if (row_points.frame()->sparse) return strip_reader<Scalar, SparseStrip<Scalar>>(*this, shape);
  return strip_reader<Scalar, DenseStrip<Scalar>>(*this, shape);
}

template struct MetricSource<float>;
template struct MetricSource<double>;

}  // namespace mercer
