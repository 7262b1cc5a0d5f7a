// Cholesky factors and triangular systems. Every function works in place, and neither reads nor
// writes the other triangle.
//
// The functions split their matrix in half until it is small, so nearly all the work is in matrix
// products.
#pragma once

#include "linalg/matrix_product.h"

namespace mercer {

// Replaces B by T⁻¹·B, where T is the lower or the upper triangle.
template <class Scalar>
void solve_triangular(MatrixView<Scalar> T, MatrixView<Scalar> B, Triangle triangle,
                      const Job& job);

// Replaces A's lower triangle by L, with L·Lᵀ = A. Returns false if A is not positive definite.
template <class Scalar>
bool cholesky(MatrixView<Scalar> A, const Job& job);

// Replaces L by L⁻¹.
template <class Scalar>
void invert_lower(MatrixView<Scalar> L, const Job& job);

// Replaces L by the lower triangle of (L·Lᵀ)⁻¹.
template <class Scalar>
void invert_cholesky(MatrixView<Scalar> L, const Job& job);

// Works as `cholesky` does, but each step takes the largest pivot left, until none is above
// `floor`. It permutes `order` as it does the rows, and returns the number of columns of L.
Index pivoted_cholesky(MatrixView<double> A, double floor, std::span<Index> order, const Job& job);

}  // namespace mercer
