// The product of a float32 matrix and a float64 vector, summed in float64. Eigen has no such loop.
#pragma once

#include "linalg/matrix_view.h"
#include "simd/packet.h"

namespace mercer {

// Memory delivers several lines at once faster than one after another.
inline constexpr Index kMixedLines = 8;

inline Packet<double> load_widened(const float* from) {
  using Wide = Packet<double>;
  using Narrow [[gnu::vector_size(sizeof(float) * Wide::kSize)]] = float;
  Narrow values;
  __builtin_memcpy(&values, from, sizeof(Narrow));
  return {__builtin_convertvector(values, Wide::Raw)};
}

// sums += A·vector, for an A with kLines contiguous rows.
template <Index kLines>
void add_row_products(MatrixView<float> A, const double* vector, double* sums) {
  using P = Packet<double>;
  std::array<P, kLines> totals;
  totals.fill(P::zero());
  Index at = 0;
  for (; at + P::kSize <= A.columns; at += P::kSize) {
    const P factors = P::load(vector + at);
#pragma GCC unroll 8
    for (Index line = 0; line < kLines; ++line) {
      totals[line] =
          multiply_add(load_widened(A.data + line * A.row_step + at), factors, totals[line]);
    }
  }
  for (Index line = 0; line < kLines; ++line) {
    sums[line] += totals[line].sum();
    for (Index rest = at; rest < A.columns; ++rest) sums[line] += A(line, rest) * vector[rest];
  }
}

// sums += A·vector, for an A with kLines contiguous columns.
template <Index kLines>
void add_column_products(MatrixView<float> A, const double* vector, double* sums) {
  using P = Packet<double>;
  std::array<P, kLines> factors;
  for (Index line = 0; line < kLines; ++line) factors[line] = P::all(vector[line]);
  Index at = 0;
  for (; at + P::kSize <= A.rows; at += P::kSize) {
    P total = P::load(sums + at);
#pragma GCC unroll 8
    for (Index line = 0; line < kLines; ++line) {
      total = multiply_add(load_widened(A.data + line * A.column_step + at), factors[line], total);
    }
    total.store(sums + at);
  }
  for (; at < A.rows; ++at) {
    for (Index line = 0; line < kLines; ++line) sums[at] += A(at, line) * vector[line];
  }
}

// sums += A·vector. Either the rows or the columns of A must be contiguous.
inline void add_mixed_product(MatrixView<float> A, const double* vector, double* sums) {
  Index at = 0;
  if (A.column_step == 1) {
    for (; at + kMixedLines <= A.rows; at += kMixedLines) {
      add_row_products<kMixedLines>(A.some_rows(at, kMixedLines), vector, sums + at);
    }
    for (; at < A.rows; ++at) add_row_products<1>(A.some_rows(at, 1), vector, sums + at);
  } else {
    for (; at + kMixedLines <= A.columns; at += kMixedLines) {
      add_column_products<kMixedLines>(A.some_columns(at, kMixedLines), vector + at, sums);
    }
    for (; at < A.columns; ++at) add_column_products<1>(A.some_columns(at, 1), vector + at, sums);
  }
}

}  // namespace mercer
