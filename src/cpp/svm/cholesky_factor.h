// The factor L of a positive definite H = L·Lᵀ whose rows can be added and removed. Each change
// costs size² operations.
#pragma once

#include <Eigen/Core>
#include <utility>

#include "linalg/triangular.h"

namespace mercer {

class CholeskyFactor {
 public:
  Index size() const { return size_; }

  // Offers H `count` more rows, and returns those that it took. `entry(a, b)` numbers the present
  // rows first and the offered ones after them. `accept(row, pivot)` returns the pivot to use,
  // or 0 to refuse the row. A larger pivot adds the difference to H's diagonal.
  template <class Entry, class Accept>
  std::vector<Index> append(Index count, Entry entry, Accept accept, const Job& job) {
    if (count == 0) return {};
    const Index old = size_;
    if (old + count > lower_.rows()) grow(round_up(3 * (old + count) / 2, 16) + 8);
    // The offered rows are written below the factor. What the present rows explain is taken out of
    // them all at once, by matrix products.
    for (Index column = 0; column < old + count; ++column) {
      for (Index row = std::max(column, old); row < old + count; ++row) {
        lower_(row, column) = entry(column, row);
      }
    }
    const MatrixView<double> all = {lower_.data(), old + count, old + count, 1, lower_.rows()};
    if (old > 0) {
      const MatrixView<double> left = all.block(old, 0, count, old);
      solve_triangular(all.block(0, 0, old, old), left.transposed(), Triangle::lower, job);
      add_matrix_product(all.block(old, old, count, count), left, left.transposed(), -1,
                         Triangle::lower, job);
    }
    std::vector<Index> taken;
    auto corner = lower_.block(old, old, count, count);
    for (Index offer = 0; offer < count; ++offer) {
      const Index done = std::ssize(taken);
      const Eigen::VectorXd known = corner.row(offer).head(done);
      const double pivot = accept(offer, corner(offer, offer) - known.squaredNorm());
      if (!(pivot > 0)) continue;
      const double root = std::sqrt(pivot);
      auto below = corner.bottomRows(count - offer - 1);
      below.col(done) = (below.col(offer) - below.leftCols(done) * known) / root;
      corner(offer, done) = root;
      taken.push_back(offer);
    }
    size_ += std::ssize(taken);
    // The rows that were taken move up over those that were refused.
    for (Index column = 0; column < size_ && size_ < old + count; ++column) {
      for (Index row = std::max(column, old); row < size_; ++row) {
        lower_(row, column) = lower_(old + taken[row - old], column);
      }
    }
    return taken;
  }

  // Removes a row. Each column of `solved` is L⁻¹b for some b, and is updated to remain so.
  void remove(Index gone, Eigen::MatrixXd& solved) {
    --size_;
    spare_ = lower_.col(gone).head(size_ + 1);
    Eigen::RowVectorXd spare_solved = solved.row(gone);
    for (Index column = 0; column < gone; ++column) {
      double* values = &lower_(0, column);
      std::copy(values + gone + 1, values + size_ + 1, values + gone);
    }
    // Givens rotations fold the spare column into the later ones, which also move up and left.
    for (Index column = gone; column < size_; ++column) {
      const double* from = &lower_(1, column + 1);
      double* spare = &spare_[1];
      double* to = &lower_(0, column);
      const double length = std::sqrt(from[column] * from[column] + spare[column] * spare[column]);
      const double cos = from[column] / length;
      const double sin = spare[column] / length;
      const auto rotate = [=](double value, double& other) {
        return cos * value + sin * std::exchange(other, cos * other - sin * value);
      };
      for (Index row = column; row < size_; ++row) to[row] = rotate(from[row], spare[row]);
      for (Index at = 0; at < solved.cols(); ++at) {
        solved(column, at) = rotate(solved(column + 1, at), spare_solved[at]);
      }
    }
  }

  // x ← L⁻¹x.
  void solve_lower(double* x) const {
    Eigen::Map<Eigen::VectorXd> vector(x, size_);
    lower_.topLeftCorner(size_, size_).triangularView<Eigen::Lower>().solveInPlace(vector);
  }

  // x ← L⁻ᵀx.
  void solve_upper(double* x) const {
    Eigen::Map<Eigen::VectorXd> vector(x, size_);
    const auto upper = lower_.topLeftCorner(size_, size_).transpose();
    upper.triangularView<Eigen::Upper>().solveInPlace(vector);
  }

 private:
  // Only the triangle is copied, so that most of the new memory is never faulted in.
  void grow(Index capacity) {
    Eigen::MatrixXd larger(capacity, capacity);
    larger.topLeftCorner(size_, size_).triangularView<Eigen::Lower>() =
        lower_.topLeftCorner(size_, size_);
    lower_.swap(larger);
  }

  Eigen::MatrixXd lower_;
  Eigen::VectorXd spare_;
  Index size_ = 0;
};

}  // namespace mercer
