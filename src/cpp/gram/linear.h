// The product Kᵀ·W for a linear kernel. It equals Z·(Xᵀ·W), which takes one pass over the points of
// each side instead of a pass over the matrix.
//
// The columns of Xᵀ·W are called directions. They are float64, and each of their entries is summed
// by one thread from the top down, so the result is the same for any number of threads.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "gram/sweep.h"
#include "gram/weights.h"
#include "points/feature_slots.h"
#include "points/points.h"

namespace mercer {

// Calls visit(row, output, weight) for each non-zero weight of the outputs [first, end).
template <class Visit>
void for_each_weight(const Weights& weights, Index first, Index end, const Job& job, Visit visit) {
  constexpr Index kRowsBetweenChecks = 256;
  Index row = 0;
  for (const RowGroup& group : weights.groups) {
    for (; row < group.end; ++row) {
      if (row % kRowsBetweenChecks == kRowsBetweenChecks - 1) job.check();
      for (Index index = 0; index < weights.per_row; ++index) {
        const Index output = group.outputs[index];
        if (output < first || output >= end) continue;
        const double weight = weights.values[row * weights.per_row + index];
        if (weight != 0) visit(row, output - first, weight);
      }
    }
  }
}

// Adds a·b to `sum`. Returns the rounding error of the product and the sum (Ogita et al., 2005).
inline double add_exactly(double& sum, double a, double b) {
  const double product = a * b;
  const double before = sum;
  sum += product;
  const double added = sum - before;
  return std::fma(a, b, -product) + ((before - (sum - added)) + (product - added));
}

// One term of a linear kernel: factor · x·z.
template <class Scalar>
class LinearTerm {
 public:
  LinearTerm(double factor, const View<Scalar>& rows, const View<Scalar>& columns)
      : factor_(factor), rows_(rows), columns_(columns) {}

  double factor() const { return factor_; }
  const View<Scalar>& rows() const { return rows_; }

  void add(Indices rows, const Weights& weights, Indices columns, double* sums,
           const Job& job) const {
    // Sparse rows may have far more features than non-zeros. Slot 0 then stands for all the others.
    const Index entries = entry_count(rows_, rows);
    const bool is_compact = is_sparse() && rows_.features > kFeaturesPerEntry * entries;
    FeatureSlots slots;
    if (is_compact) {
      slots.reset(entries);
      for (const Index row : rows) {
        for (Index at = rows_.row_starts[row]; at < rows_.row_starts[row + 1]; ++at)
          slots.insert(rows_.feature_indices[at]);
      }
    }
    const Index length = is_compact ? slots.count() + 1 : rows_.features;
    const auto slot_of = [&](FeatureIndex feature) {
      return is_compact ? slots.find(feature) : feature;
    };

    const Index batch = std::max(kDirectionBytes / (length * kBytes<double>), Index{job.threads()});
    for (Index first = 0; first < weights.outputs; first += batch) {
      const Index count = std::min(batch, weights.outputs - first);
      Eigen::MatrixXd directions = Eigen::MatrixXd::Zero(length, count);
      Eigen::MatrixXd errors = Eigen::MatrixXd::Zero(length, weights.is_precise ? count : 0);
      const Job summers = team(entries * std::min(count, weights.per_row), job);
      const Index share = ceil_div(count, summers.threads());
      summers.parallel_for(ceil_div(count, share), [&](Index task, int) {
        const Index begin = task * share;
        for_each_weight(weights, first + begin, first + std::min(begin + share, count), summers,
                        [&](Index row, Index output, double weight) {
                          double* direction = &directions(0, begin + output);
                          if (!weights.is_precise) {
                            return for_each_entry(rows[row], slot_of, [=](Index at, double value) {
                              direction[at] += weight * value;
                            });
                          }
                          double* error = &errors(0, begin + output);
                          for_each_entry(rows[row], slot_of, [=](Index at, double value) {
                            error[at] += add_exactly(direction[at], weight, value);
                          });
                        });
      });
      if (weights.is_precise) directions += errors;

      const Index size = std::ssize(columns);
      const Index work = entry_count(columns_, columns) * count;
      const Index step = ceil_div(size, work / kWorkPerTask + 1);
      team(work, job).for_each(size, step, [&](Index at) {
        double* line = sums + at * weights.outputs + first;
        for (Index output = 0; output < count; ++output)
          line[output] += factor_ * dot(columns[at], &directions(0, output), slot_of);
      });
    }
  }

 private:
  static constexpr Index kFeaturesPerEntry = 8;
  static constexpr Index kDirectionBytes = Index{512} << 10;
  static constexpr Index kWorkPerTask = Index{1} << 16;

  bool is_sparse() const { return !rows_.row_starts.empty(); }

  static Job team(Index work, const Job& job) { return work > kWorkPerTask ? job : job.serial(); }

  static Index entry_count(const View<Scalar>& view, Indices points) {
    if (view.row_starts.empty()) return std::ssize(points) * view.features;
    Index count = 0;
    for (const Index point : points) count += view.row_starts[point + 1] - view.row_starts[point];
    return count;
  }

  static auto dense_point(const View<Scalar>& view, Index point) {
    return Eigen::Map<const Eigen::VectorX<Scalar>>(view.dense_row(point), view.features);
  }

  // Calls visit(slot, value).
  template <class SlotOf, class Visit>
  void for_each_entry(Index row, SlotOf slot_of, Visit visit) const {
    if (!is_sparse()) {
      const Scalar* values = rows_.dense_row(row);
      const Index count = rows_.features;
      for (Index at = 0; at < count; ++at) visit(at, values[at]);
      return;
    }
    for (Index at = rows_.row_starts[row]; at < rows_.row_starts[row + 1]; ++at)
      visit(slot_of(rows_.feature_indices[at]), rows_.values[at]);
  }

  template <class SlotOf>
  double dot(Index column, const double* direction, SlotOf slot_of) const {
    if (!is_sparse()) {
      const Eigen::Map<const Eigen::VectorXd> along(direction, columns_.features);
      return dense_point(columns_, column).template cast<double>().dot(along);
    }
    double sum = 0;
    for (Index at = columns_.row_starts[column]; at < columns_.row_starts[column + 1]; ++at)
      sum += columns_.values[at] * direction[slot_of(columns_.feature_indices[at])];
    return sum;
  }

  double factor_;
  const View<Scalar>& rows_;
  const View<Scalar>& columns_;
};

// A linear kernel, as a constant plus some terms.
template <class Scalar>
class LinearProduct {
 public:
  explicit LinearProduct(double constant) : constant_(constant) {}

  void add_term(const LinearTerm<Scalar>& term) { terms_.push_back(term); }

  double constant() const { return constant_; }
  std::span<const LinearTerm<Scalar>> terms() const { return terms_; }

  // Returns whether this is cheaper than a sweep over tiles. The tiles are cheaper if there are
  // about as many outputs as rows or columns.
  bool is_cheaper_than_tiles(Block<Scalar> block, const Weights& weights) const {
    constexpr double kCostPerProduct = 3;  // in multiply-adds of a micro-kernel
    const auto rows = static_cast<double>(block.rows.size());
    const auto columns = static_cast<double>(block.columns.size());
    const auto per_row = static_cast<double>(weights.per_row);
    const double entry_cost = block.source.traits().entry_cost;
    const double products = rows * per_row + columns * static_cast<double>(weights.outputs);
    if (rows == 0 || columns == 0) return false;
    return weights.outputs == 1 ||
           kCostPerProduct * products * entry_cost < rows * columns * (entry_cost + per_row);
  }

  // sums += K[rows, columns]ᵀ · weights.
  void add(Indices rows, const Weights& weights, Indices columns, double* sums,
           const Job& job) const {
    for (const LinearTerm<Scalar>& term : terms_) term.add(rows, weights, columns, sums, job);
    if (constant_ == 0) return;
    std::vector<double> totals(weights.outputs);
    for_each_weight(weights, 0, weights.outputs, job,
                    [&](Index, Index output, double weight) { totals[output] += weight; });
    for (Index column = 0; column < std::ssize(columns); ++column) {
      for (const double total : totals) *sums++ += constant_ * total;
    }
  }

 private:
  double constant_;
  std::vector<LinearTerm<Scalar>> terms_;
};

}  // namespace mercer
