// A square sparse matrix B whose rows come in blocks. The rows of a block share their columns, so
// its entries are one dense matrix.
#pragma once

#include "base/threads.h"
#include "linalg/matrix_view.h"

namespace mercer {

struct SparseBlock {
  Indices columns;
  Index height;  // the block's rows have the same numbers as its last `height` columns
  Index offset;  // of its entries, which are stored column after column

  Index width() const { return std::ssize(columns); }
  Indices rows() const { return columns.last(height); }
};

// Copies the given rows of V to `to`, and returns a view of the copy.
template <class Scalar>
MatrixView<Scalar> gather_rows(MatrixView<Scalar> V, Indices rows, std::vector<Scalar>& to) {
  to.resize(rows.size() * V.columns);
  const MatrixView<Scalar> copy = {to.data(), std::ssize(rows), V.columns, V.columns, 1};
  for (Index row = 0; row < copy.rows; ++row) {
    for (Index column = 0; column < V.columns; ++column) copy(row, column) = V(rows[row], column);
  }
  return copy;
}

// Adds B·V, or Bᵀ·V, to `sums`. The result is the same for any number of threads.
template <class Scalar, class Stored>
void add_sparse_product(MatrixView<Scalar> sums, std::span<const SparseBlock> blocks,
                        Stored* entries, bool is_transposed, MatrixView<Scalar> V, const Job& job);

}  // namespace mercer
