// Below, U and V hold the tile's rows and columns, and r and c are the row and column sums of G.
//
// For a dot product, the slopes by U are G·V. For a squared distance they are 2(r·U − G·V). So
// both take matrix products. The other distances take a SIMD loop over the features. Very sparse
// rows are instead merged pair by pair.
#include "gram/metric_backward.h"

#include "gram/sequence_metrics.h"
#include "kernel/arithmetic.h"
#include "linalg/matrix_product.h"
#include "simd/block_sizes.h"
#include "simd/elementary.h"

namespace mercer {
namespace {

// The matrix products cancel for two points that are close to each other and far from the centre. A
// pair is computed from its differences if its squared distance is below this share of its squared
// lengths.
constexpr double kNearShare = 1e-6;

// One non-zero of a merged pair costs about as much as this many dense features.
constexpr double kMergeCost = 100;

// Rows whose angle is this near to π count as opposite, where the angle has no slope.
constexpr double kOppositeAngle = 1e-8;

// One feature's term of a metric, and its slopes by that feature of the row and of the column.
struct TermSlopes {
  Doubles value, row, column;
};

struct ProductTerm {
  static TermSlopes at(Doubles u, Doubles v) { return {u * v, v, u}; }
};

struct SquaredTerm {
  static TermSlopes at(Doubles u, Doubles v) {
    const Doubles gap = u - v;
    return {gap * gap, gap + gap, -(gap + gap)};
  }
};

// Where u = v, the slope is the mean of those on either side, which is zero.
struct AbsoluteTerm {
  static TermSlopes at(Doubles u, Doubles v) {
    const Doubles sign = (Doubles::all(1) & (v < u)) - (Doubles::all(1) & (u < v));
    return {abs(u - v), sign, -sign};
  }
};

struct Chi2Term {
  static TermSlopes at(Doubles u, Doubles v) {
    const Doubles share = ratio(u - v, u + v);
    const Doubles two = Doubles::all(2);
    return {share * (u - v), share * (two - share), -share * (two + share)};
  }
};

Index stride_of(SlopeTile tile) { return tile_stride<double>(std::ssize(tile.columns)); }

template <class Term>
[[gnu::flatten]] void add_pair(const MetricSource<double>& source, SlopeTile tile, Index row,
                               Index column, MetricSlopes to) {
  const double slope = tile.slopes[row * stride_of(tile) + column];
  const Index width = source.rows.features;
  if (slope == 0) return;
  for_each_pair(source.rows.as_input(), tile.rows[row], source.columns.as_input(),
                tile.columns[column], [&](Index feature, double u, double v) {
                  const TermSlopes term = Term::at(Doubles::all(u), Doubles::all(v));
                  if (to.features != nullptr) to.features[feature] += slope * term.value.first();
                  if (to.rows == nullptr) return;
                  to.rows[row * width + feature] += slope * term.row.first();
                  to.columns[column * width + feature] += slope * term.column.first();
                });
}

template <class Term>
void add_pairs(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to) {
  for (Index row = 0; row < std::ssize(tile.rows); ++row) {
    for (Index column = 0; column < std::ssize(tile.columns); ++column) {
      add_pair<Term>(source, tile, row, column, to);
    }
  }
}

// Adds the pairs for which the matrix products would cancel, and clears their slopes.
void take_near_pairs(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to) {
  const Index stride = stride_of(tile);
  const Index columns = std::ssize(tile.columns);
  for (Index row = 0; row < std::ssize(tile.rows); ++row) {
    // Two near points have nearly the same length, so the row's length is used for both.
    const Doubles limit = Doubles::all(2 * kNearShare * source.rows.squared_norms[tile.rows[row]]);
    for (Index first = 0; first < columns; first += Doubles::kSize) {
      const Doubles margin = Doubles::load(tile.metrics + row * stride + first) - limit;
      for (unsigned lanes = margin.negative_lanes(); lanes != 0; lanes &= lanes - 1) {
        const Index column = first + std::countr_zero(lanes);
        const Index entry = row * stride + column;
        if (column >= columns) break;
        if (tile.metrics[entry] > 0) add_pair<SquaredTerm>(source, tile, row, column, to);
        tile.slopes[entry] = 0;
      }
    }
  }
}

struct Margins {
  std::vector<double> rows;     // r
  std::vector<double> columns;  // c
};

Margins margins_of(SlopeTile tile) {
  const Index stride = stride_of(tile);
  Margins sums = {std::vector<double>(tile.rows.size()), std::vector<double>(stride)};
  double* columns = sums.columns.data();
  for (Index row = 0; row < std::ssize(tile.rows); ++row) {
    Doubles sum = Doubles::zero();
    for (Index at = 0; at < stride; at += Doubles::kSize) {
      const Doubles slopes = Doubles::load(tile.slopes + row * stride + at);
      sum = sum + slopes;
      (Doubles::load(columns + at) + slopes).store(columns + at);
    }
    sums.rows[row] = sum.sum();
  }
  return sums;
}

// Adds the gradient of Σ weights[i] · ‖point i‖².
void add_squares(const View<double>& view, Indices points, const double* weights, double* features,
                 double* lines) {
  const Input input = view.as_input();
  for (Index at = 0; at < std::ssize(points); ++at) {
    const double weight = weights[at];
    if (features != nullptr) {
      input.for_each_entry(points[at], [=](Index feature, double value) {
        features[feature] += weight * value * value;
      });
    }
    if (lines == nullptr) continue;
    input.for_each_entry(points[at],
                         [=, line = lines + at * view.features](Index feature, double value) {
                           line[feature] += 2 * weight * value;
                         });
  }
}

}  // namespace

void MetricBackward::DensePoints::reset(Index count, Index features) {
  count_ = count;
  features_ = features;
  stride_ = round_up(features, Doubles::kSize);
  values_.assign(round_up(count, kSumGroupRows) * stride_, 0.0);
}

void MetricBackward::DensePoints::gather(const View<double>& view, Indices points) {
  reset(std::ssize(points), view.features);
  const Input input = view.as_input();
  for (Index at = 0; at < count_; ++at) {
    input.for_each_entry(points[at],
                         [to = line(at)](Index feature, double value) { to[feature] = value; });
  }
}

void MetricBackward::DensePoints::add_to(double* lines) const {
  for (Index point = 0; point < count_; ++point, lines += features_) {
    for (Index at = 0; at < features_; ++at) lines[at] += values_[point * stride_ + at];
  }
}

void MetricBackward::add(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to,
                         const Job& job) {
  if (source.metric == Metric::tanimoto) return add_tanimoto(source, tile, to, job);
  if (source.row_points.sequences() != nullptr) {
    *to.features += slope_by_scale(source, tile, job);
    return;
  }
  if (source.metric != Metric::angle) return add_metric(source, tile, to, job);
  *to.features += from_angles(source, tile);
  if (to.rows == nullptr) return;
  tile.metrics = distances_.data();
  add_metric(source.with_metric(Metric::squared_l2), tile, {nullptr, to.rows, to.columns}, job);
}

// With q = x·x + z·z, the coefficient T has the slope (1 + T)² / q by x·z, and −T(1 + T) / q by q.
void MetricBackward::add_tanimoto(const MetricSource<double>& source, SlopeTile tile,
                                  MetricSlopes to, const Job& job) {
  const Index stride = stride_of(tile);
  std::vector<double> across = take<double>(source.columns.squared_norms, tile.columns);
  across.resize(stride);
  by_squares_.resize(std::ssize(tile.rows) * stride);
  for (Index row = 0; row < std::ssize(tile.rows); ++row) {
    const Doubles down = Doubles::all(source.rows.squared_norms[tile.rows[row]]);
    for (Index column = 0; column < stride; column += Doubles::kSize) {
      const Index at = row * stride + column;
      const Doubles value = Doubles::load(tile.metrics + at);
      const Doubles more = Doubles::all(1) + value;
      const Doubles shared = weighted(Doubles::load(tile.slopes + at),
                                      ratio(more, down + Doubles::load(&across[column])));
      weighted(shared, more).store(tile.slopes + at);
      weighted(shared, -value).store(&by_squares_[at]);
    }
  }
  add_metric(source.with_metric(Metric::dot), tile, to, job);
  tile.slopes = by_squares_.data();
  add_metric(source.with_metric(Metric::row_dot), tile, to, job);
  add_metric(source.with_metric(Metric::column_dot), tile, to, job);
}

// Turns slopes by angles into slopes by the squared distances m, which it keeps. Returns the slope
// by log(s). If u and v are the rows' last features, the slope of m by log(s) is
// (u − v)² − m(u² + v²) / 2.
double MetricBackward::from_angles(const MetricSource<double>& source, SlopeTile tile) {
  const auto last_feature = [](const Points& points, Index point) {
    return points.input().at(points.input_row(point), points.input().features - 1);
  };
  const Index stride = stride_of(tile);
  std::vector<double> across(stride);
  for (Index at = 0; at < std::ssize(tile.columns); ++at) {
    across[at] = last_feature(source.column_points, tile.columns[at]);
  }
  distances_.resize(std::ssize(tile.rows) * stride);
  Doubles sum = Doubles::zero();
  for (Index row = 0; row < std::ssize(tile.rows); ++row) {
    const Doubles u = Doubles::all(last_feature(source.row_points, tile.rows[row]));
    for (Index column = 0; column < stride; column += Doubles::kSize) {
      const Index at = row * stride + column;
      const Doubles angle = Doubles::load(tile.metrics + at);
      const auto [sine, haversine] = sin_haversine_of_half_turns(angle);
      const Doubles rate = ratio(Doubles::all(std::numbers::inv_pi / 2), sine) &
                           (angle < Doubles::all(1 - kOppositeAngle));
      const Doubles slope = weighted(Doubles::load(tile.slopes + at), rate);
      slope.store(tile.slopes + at);
      (Doubles::all(4) * haversine).store(&distances_[at]);
      const Doubles v = Doubles::load(&across[column]);
      sum = sum + weighted(slope, (u - v) * (u - v) - (haversine + haversine) * (u * u + v * v));
    }
  }
  return sum.sum();
}

void MetricBackward::add_metric(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to,
                                const Job& job) {
  const Metric metric = source.metric;
  const auto add_margins = [&] {
    const Margins sums = margins_of(tile);
    if (metric != Metric::column_dot) {
      add_squares(source.rows, tile.rows, sums.rows.data(), to.features, to.rows);
    }
    if (metric != Metric::row_dot) {
      add_squares(source.columns, tile.columns, sums.columns.data(), to.features, to.columns);
    }
  };
  if (metric == Metric::row_dot || metric == Metric::column_dot) return add_margins();

  const double row_length = source.row_points.frame()->row_length;
  if (kMergeCost * row_length < static_cast<double>(source.rows.features)) {
    if (metric == Metric::squared_l2) return add_pairs<SquaredTerm>(source, tile, to);
    if (metric == Metric::l1) return add_pairs<AbsoluteTerm>(source, tile, to);
    if (metric == Metric::chi2) return add_pairs<Chi2Term>(source, tile, to);
    return add_pairs<ProductTerm>(source, tile, to);
  }

  const bool by_rows = to.rows != nullptr;
  rows_.gather(source.rows, tile.rows);
  columns_.gather(source.columns, tile.columns);
  row_slopes_.reset(by_rows ? std::ssize(tile.rows) : 0, source.rows.features);
  column_slopes_.reset(std::ssize(tile.columns), source.rows.features);
  if (metric == Metric::l1) {
    by_rows ? add_by_terms<AbsoluteTerm, true>(tile, to)
            : add_by_terms<AbsoluteTerm, false>(tile, to);
  } else if (metric == Metric::chi2) {
    add_by_terms<Chi2Term, true>(tile, to);
  } else {
    if (metric == Metric::squared_l2) {  // ‖u‖² + ‖v‖² − 2u·v
      take_near_pairs(source, tile, to);
      add_margins();
    }
    add_by_products(metric == Metric::squared_l2 ? -2 : 1, tile, to, job);
  }
  if (!by_rows) return;
  row_slopes_.add_to(to.rows);
  column_slopes_.add_to(to.columns);
}

// Adds the gradient of factor · Σ G ⊙ U·Vᵀ.
void MetricBackward::add_by_products(double factor, SlopeTile tile, MetricSlopes to,
                                     const Job& job) {
  const MatrixView<double> G = {tile.slopes, std::ssize(tile.rows), std::ssize(tile.columns),
                                stride_of(tile), 1};
  const MatrixView<double> V = columns_.matrix();
  add_matrix_product(column_slopes_.matrix(), G.transposed(), rows_.matrix(), factor,
                     Triangle::both, job);
  if (to.rows != nullptr)
    add_matrix_product(row_slopes_.matrix(), G, V, factor, Triangle::both, job);
  for (Index column = 0; to.features != nullptr && column < V.rows; ++column) {
    const double* point = columns_.line(column);
    const double* slopes = column_slopes_.line(column);
    for (Index at = 0; at < V.columns; ++at) to.features[at] += slopes[at] * point[at];
  }
}

// Lanes run along the features. A few rows stay in registers while they meet every column.
template <class Term, bool kByRows>
[[gnu::flatten]] void MetricBackward::add_by_terms(SlopeTile tile, MetricSlopes to) {
  constexpr Index kRows = 4;
  static_assert(kSumGroupRows % kRows == 0);
  const Index stride = stride_of(tile);
  const Index rows = std::ssize(tile.rows);
  const MatrixView<double> V = columns_.matrix();
  double* const column_slopes = column_slopes_.line(0);
  std::fill(tile.slopes + rows * stride, tile.slopes + round_up(rows, kRows) * stride, 0.0);
  for (Index first = 0; first < V.columns; first += Doubles::kSize) {
    std::array<Doubles, kRows> terms;
    terms.fill(Doubles::zero());
    for (Index top = 0; top < rows; top += kRows) {
      std::array<Doubles, kRows> u;
      std::array<Doubles, kRows> by_row;
      by_row.fill(Doubles::zero());
      for (Index row = 0; row < kRows; ++row) u[row] = Doubles::load(rows_.line(top + row) + first);
      for (Index column = 0; column < V.rows; ++column) {
        const Index place = column * V.row_step + first;
        const Doubles v = Doubles::load(V.data + place);
        Doubles by_column = Doubles::load(column_slopes + place);
#pragma GCC unroll 4
        for (Index row = 0; row < kRows; ++row) {
          const Doubles slope = Doubles::all(tile.slopes[(top + row) * stride + column]);
          const TermSlopes term = Term::at(u[row], v);
          terms[row] = multiply_add(slope, term.value, terms[row]);
          by_row[row] = multiply_add(slope, term.row, by_row[row]);
          by_column = multiply_add(slope, term.column, by_column);
        }
        if constexpr (kByRows) by_column.store(column_slopes + place);
      }
      for (Index row = 0; kByRows && to.rows != nullptr && row < kRows; ++row) {
        by_row[row].store(row_slopes_.line(top + row) + first);
      }
    }
    if (to.features == nullptr) continue;
    std::array<double, Doubles::kSize> lanes;
    ((terms[0] + terms[1]) + (terms[2] + terms[3])).store(lanes.data());
    for (Index at = first; at < std::min(first + Doubles::kSize, V.columns); ++at) {
      to.features[at] += lanes[at - first];
    }
  }
}

}  // namespace mercer
