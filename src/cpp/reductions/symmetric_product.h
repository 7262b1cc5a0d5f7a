// The fused product  sums += K·W  for a symmetric K. It computes each entry below the diagonal
// once, and uses it for both its row and its column.
//
// The matrix is cut into squares whose size depends only on its order. Round r takes the squares
// (i, j) with i + j = r, modulo the number of squares on a side. These share no row or column, so
// the threads need no sums of their own, and the result is the same for any number of them.
#pragma once

#include "gram/gram.h"

namespace mercer {

// Returns whether the block is symmetric, and this product beats a sweep over all of it.
template <class Scalar>
bool suits_symmetric_product(Block<Scalar> block);

// `weights` and `sums` are both rows × outputs.
template <class Scalar>
void add_symmetric_product(Block<Scalar> block, const double* weights, Index outputs, double* sums,
                           const Job& job);

}  // namespace mercer
