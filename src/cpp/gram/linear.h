// For the linear kernel, Kᵀ·w = Z·(Xᵀ·w): a pass over each side instead of one over the matrix.
#pragma once

#include <Eigen/Core>

#include "gram/points.h"

namespace mercer {

template <class Scalar>
class LinearProduct {
 public:
  LinearProduct(const View<Scalar>& rows, const View<Scalar>& columns)
      : rows_(rows), columns_(columns) {}

  // A wide sparse matrix may have far more features than a small block has entries.
  bool pays(Index rows, Index columns) const { return rows_.features <= rows * columns; }

  // sums += K[rows, columns]ᵀ · weights.
  void add(Indices rows, std::span<const double> weights, Indices columns, double* sums,
           const Job& job) const {
    Eigen::VectorXd direction = Eigen::VectorXd::Zero(rows_.features);
    for (Index at = 0; at < std::ssize(rows); ++at) {
      with_point(rows_, rows[at], direction,
                 [&](const auto& point, auto&& part) { part += weights[at] * point; });
    }
    const Index count = std::ssize(columns);
    job.parallel_for(ceil_div(count, kColumnsPerTask), [&](Index task, int) {
      for (Index at = task * kColumnsPerTask; at < std::min((task + 1) * kColumnsPerTask, count);
           ++at) {
        with_point(columns_, columns[at], direction,
                   [&](const auto& point, auto&& part) { sums[at] += point.dot(part); });
      }
    });
  }

 private:
  static constexpr Index kColumnsPerTask = 1024;

  // Calls visit(the point's stored values, the same features of `direction`).
  template <class Visit>
  static void with_point(const View<Scalar>& view, Index point, Eigen::VectorXd& direction,
                         Visit visit) {
    using Values = Eigen::Map<const Eigen::VectorX<Scalar>>;
    if (view.row_starts.empty()) {
      return visit(Values(view.dense_row(point), view.features).template cast<double>(), direction);
    }
    const Index start = view.row_starts[point];
    const Index count = view.row_starts[point + 1] - start;
    const Eigen::Map<const Eigen::VectorX<FeatureIndex>> features(
        view.feature_indices.data() + start, count);
    visit(Values(view.values.data() + start, count).template cast<double>(), direction(features));
  }

  const View<Scalar>& rows_;
  const View<Scalar>& columns_;
};

}  // namespace mercer
