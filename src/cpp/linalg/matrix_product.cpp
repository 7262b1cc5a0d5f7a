#include "linalg/matrix_product.h"

#include <cstring>

#include "base/buffer.h"
#include "linalg/mixed_product.h"
#include "simd/micro_kernels.h"

namespace mercer {
namespace {

// An entry adds this many terms in a register before it goes back to memory.
constexpr Index kDepth = 256;

// A task computes a block of C whose sides are between these lengths. Each task packs its own
// operands, so none waits for another. A larger block spends less of its time on packing.
constexpr Index kLongestSide = 768;
constexpr Index kShortestSide = 96;
constexpr Index kTasksPerThread = 4;

// Up to this many columns, reading A in place is faster than packing it.
constexpr Index kMaxNarrowColumns = 3;
constexpr Index kNarrowBlockEntries = Index{1} << 15;

// Copies kWidth columns of `from` as panel[row][column]. Missing columns are zero.
template <Index kWidth, class Stored, class Scalar>
void pack(MatrixView<Stored> from, Scalar* panel) {
  const bool is_full = from.columns == kWidth;
  for (Index row = 0; row < from.rows; ++row, panel += kWidth) {
    if (!is_full) {
      for (Index at = 0; at < kWidth; ++at) panel[at] = at < from.columns ? from(row, at) : 0;
    } else if (std::is_same_v<Stored, Scalar> && from.column_step == 1) {
      std::memcpy(panel, &from(row, 0), kWidth * sizeof(Scalar));
    } else {
#pragma GCC unroll 16
      for (Index at = 0; at < kWidth; ++at) panel[at] = from(row, at);
    }
  }
}

// Copies all the columns of `from`, as one panel after another.
template <Index kWidth, class Stored, class Scalar>
void pack_panels(MatrixView<Stored> from, Scalar* panels) {
  // Where the rows are contiguous, a few are read at a time, so that each cache line is used whole.
  const Index band = from.column_step == 1 ? 8 : from.rows;
  for (Index top = 0; top < from.rows; top += band) {
    for (Index left = 0; left < from.columns; left += kWidth) {
      pack<kWidth>(from.block(top, left, std::min(band, from.rows - top),
                              std::min(kWidth, from.columns - left)),
                   panels + left * from.rows + top * kWidth);
    }
  }
}

template <class Scalar>
class BlockProduct {
 public:
  BlockProduct(MatrixView<Scalar> C, Scalar scale, Triangle triangle)
      : C_(C), scale_(scale), triangle_(triangle) {}

  // A group of A's rows stays in L1 while it meets a strip of B's columns, which stays in L2.
  template <class Left, class Right>
  void add(MatrixView<Left> A, MatrixView<Right> B, Index top, Index bottom, Index left,
           Index right, const Job& job) const {
    if (is_outside(top, bottom, left, right)) return;
    const Index deepest = std::min(kDepth, A.columns);
    Buffer<Scalar> groups(deepest * round_up(bottom - top, kRegisterRows));
    Buffer<Scalar> strip(deepest * std::min(kStripWidth, round_up(right - left, kWidth)));
    for (Index first = 0; first < A.columns; first += kDepth) {
      job.check();
      const Index depth = std::min(kDepth, A.columns - first);
      pack_panels<kRegisterRows>(A.block(top, first, bottom - top, depth).transposed(),
                                 groups.data());
      for (Index begin = left; begin < right; begin += kStripWidth) {
        const Index end = std::min(begin + kStripWidth, right);
        pack_panels<kWidth>(B.block(first, begin, depth, end - begin), strip.data());
        for (Index row = top; row < bottom; row += kRegisterRows) {
          for (Index column = begin; column < end; column += kWidth) {
            add_tile(&groups[(row - top) * depth], &strip[(column - begin) * depth], depth, row,
                     column);
          }
        }
      }
    }
  }

 private:
  using P = Packet<Scalar>;
  static constexpr Index kWidth = kPanelWidth<Scalar>;
  static constexpr Index kStripWidth = kStripBytes / kDepth / kBytes<Scalar>;

  bool is_outside(Index top, Index bottom, Index left, Index right) const {
    return (triangle_ == Triangle::lower && left >= bottom) ||
           (triangle_ == Triangle::upper && top >= right);
  }
  bool is_outside(Index row, Index column) const {
    return is_outside(row, row + 1, column, column + 1);
  }

  [[gnu::noinline]] void add_tile(const Scalar* group, const Scalar* panel, Index depth, Index top,
                                  Index left) const {
    const Index bottom = std::min(top + kRegisterRows, C_.rows);
    const Index right = std::min(left + kWidth, C_.columns);
    if (is_outside(top, bottom, left, right)) return;
    std::array<const Scalar*, kRegisterRows> rows;
    for (Index row = 0; row < kRegisterRows; ++row) rows[row] = group + row;
    for (Index row = top; row < bottom; ++row) {
      for (Index at = left; at < right; at += 64 / kBytes<Scalar>) __builtin_prefetch(&C_(row, at));
      __builtin_prefetch(&C_(row, right - 1));
    }
    std::array<std::array<Scalar, kWidth>, kRegisterRows> tile;
    fold_dense<kRegisterRows, kPanelPackets, kRegisterRows>(
        rows.data(), depth, panel, AddProduct{},
        [&](Index row, Index column, P sums) { sums.store(&tile[row][column]); });

    const bool is_whole = right - left == kWidth && C_.column_step == 1 &&
                          !is_outside(top, right - 1) && !is_outside(bottom - 1, left);
    const P scale = P::all(scale_);
    for (Index row = top; row < bottom; ++row) {
      const Scalar* sums = tile[row - top].data();
      if (is_whole) {
        Scalar* line = &C_(row, left);
        for (Index at = 0; at < kWidth; at += P::kSize) {
          (P::load(line + at) + scale * P::load(sums + at)).store(line + at);
        }
        continue;
      }
      for (Index column = left; column < right; ++column) {
        if (!is_outside(row, column)) C_(row, column) += scale_ * sums[column - left];
      }
    }
  }

  MatrixView<Scalar> C_;
  Scalar scale_;
  Triangle triangle_;
};

// Uses matrix-vector products, on blocks of A that stay in cache for all of B's columns.
template <int kOrder, class Scalar, class Left, class Right>
void add_narrow_product(MatrixView<Scalar> C, MatrixView<Left> A, MatrixView<Right> B, Scalar scale,
                        const Job& job) {
  using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
  constexpr bool kIsRowMajor = kOrder == Eigen::RowMajor;
  const Index run = std::min(kIsRowMajor ? A.columns : A.rows, Index{1024});
  const Index height = kIsRowMajor ? kNarrowBlockEntries / run : run;
  const Index depth = kNarrowBlockEntries / height;
  Eigen::MatrixX<Scalar> vectors(B.rows, B.columns);
  for (Index column = 0; column < B.columns; ++column) {
    for (Index row = 0; row < B.rows; ++row) vectors(row, column) = B(row, column);
  }
  job.parallel_for(ceil_div(A.rows, height), [&](Index task, int) {
    const Index top = task * height;
    const Index rows = std::min(height, A.rows - top);
    Eigen::MatrixX<Scalar> sums = Eigen::MatrixX<Scalar>::Zero(rows, B.columns);
    for (Index first = 0; first < A.columns; first += depth) {
      const auto part = A.block(top, first, rows, std::min(depth, A.columns - first));
      for (Index column = 0; column < B.columns; ++column) {
        if constexpr (std::is_same_v<Left, Scalar>) {
          const Eigen::Map<const Matrix, 0, Eigen::OuterStride<>> block(
              part.data, rows, part.columns,
              Eigen::OuterStride<>(kIsRowMajor ? A.row_step : A.column_step));
          sums.col(column).noalias() += block * vectors.col(column).segment(first, part.columns);
        } else {
          add_mixed_product(part, &vectors(first, column), &sums(0, column));
        }
      }
    }
    for (Index column = 0; column < B.columns; ++column) {
      for (Index row = 0; row < rows; ++row) C(top + row, column) += scale * sums(row, column);
    }
  });
}

// Returns false if the product is not narrow, or if A has neither of the two usual layouts.
template <class Scalar, class Left, class Right>
bool add_if_narrow(MatrixView<Scalar> C, MatrixView<Left> A, MatrixView<Right> B, Scalar scale,
                   const Job& job) {
  if (C.columns > kMaxNarrowColumns || C.columns > C.rows) return false;
  // Reading an entry of A from memory takes as long as several multiply-adds.
  const Job team = suited_to(8 * static_cast<double>(A.rows * A.columns), job);
  if (A.column_step == 1 && A.row_step >= 0) {
    add_narrow_product<Eigen::RowMajor>(C, A, B, scale, team);
  } else if (A.row_step == 1 && A.column_step >= 0) {
    add_narrow_product<Eigen::ColMajor>(C, A, B, scale, team);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Job suited_to(double multiply_adds, const Job& job) {
  return multiply_adds < 8 * kMinParallelCost ? job.serial() : job;
}

template <class Scalar, class Left, class Right>
void add_matrix_product(MatrixView<Scalar> C, MatrixView<Left> A, MatrixView<Right> B,
                        std::type_identity_t<Scalar> scale, Triangle triangle, const Job& job) {
  if (C.rows == 0 || C.columns == 0 || A.columns == 0) return;
  if (triangle == Triangle::both &&
      (add_if_narrow(C, A, B, scale, job) ||
       add_if_narrow(C.transposed(), B.transposed(), A.transposed(), scale, job))) {
    return;
  }
  if (C.column_step != 1 && C.row_step == 1) {
    const Triangle mirrored = triangle == Triangle::lower ? Triangle::upper : Triangle::lower;
    return add_matrix_product(C.transposed(), B.transposed(), A.transposed(), scale,
                              triangle == Triangle::both ? triangle : mirrored, job);
  }

  const Job team =
      suited_to(static_cast<double>(C.rows * C.columns) * static_cast<double>(A.columns), job);
  const Index wanted = team.threads() == 1 ? 1 : kTasksPerThread * team.threads();
  Index side = kLongestSide;
  while (side > kShortestSide && ceil_div(C.rows, side) * ceil_div(C.columns, side) < wanted) {
    side /= 2;
  }
  const auto even_share = [side](Index length, Index unit) {
    return round_up(ceil_div(length, ceil_div(length, side)), unit);
  };
  const Index height = even_share(C.rows, kRegisterRows);
  const Index width = even_share(C.columns, kPanelWidth<Scalar>);
  const Index across = ceil_div(C.columns, width);
  const BlockProduct<Scalar> product(C, scale, triangle);
  team.parallel_for(ceil_div(C.rows, height) * across, [&](Index task, int) {
    const Index top = task / across * height;
    const Index left = task % across * width;
    product.add(A, B, top, std::min(top + height, C.rows), left, std::min(left + width, C.columns),
                team);
  });
}

template void add_matrix_product(MatrixView<float>, MatrixView<float>, MatrixView<float>, float,
                                 Triangle, const Job&);
template void add_matrix_product(MatrixView<double>, MatrixView<double>, MatrixView<double>, double,
                                 Triangle, const Job&);
template void add_matrix_product(MatrixView<double>, MatrixView<float>, MatrixView<double>, double,
                                 Triangle, const Job&);

}  // namespace mercer
