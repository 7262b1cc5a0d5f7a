// A view of a dense matrix, or of a block of one, in any layout.
#pragma once

#include "base/types.h"

namespace mercer {

// A view does not own its entries.
template <class Scalar>
struct MatrixView {
  Scalar* data;
  Index rows;
  Index columns;
  Index row_step;
  Index column_step;

  Scalar& operator()(Index row, Index column) const {
    return data[row * row_step + column * column_step];
  }

  MatrixView transposed() const { return {data, columns, rows, column_step, row_step}; }

  MatrixView block(Index top, Index left, Index height, Index width) const {
    return {data + top * row_step + left * column_step, height, width, row_step, column_step};
  }
  MatrixView some_rows(Index top, Index height) const { return block(top, 0, height, columns); }
  MatrixView some_columns(Index left, Index width) const { return block(0, left, rows, width); }
};

}  // namespace mercer
