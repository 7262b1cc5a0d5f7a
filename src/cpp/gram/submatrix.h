// A selection of a Gram's rows and columns. Python holds every Gram matrix in this form.
#pragma once

#include "gram/gram.h"

namespace mercer {

// The rows and columns may be in any order. A submatrix shares its Gram's points.
struct Submatrix {
  std::shared_ptr<const Gram> gram;
  std::vector<Index> rows;
  std::vector<Index> columns;

  static Submatrix whole(const std::shared_ptr<const Gram>& gram) {
    return {gram, all_indices(gram->rows()), all_indices(gram->columns())};
  }

  Submatrix transposed() const { return {gram->transposed(), columns, rows}; }

  Submatrix subset(Indices some_rows, Indices some_columns) const {
    return {gram, take(rows, some_rows), take(columns, some_columns)};
  }

  bool is_symmetric() const { return gram->is_symmetric() && rows == columns; }
};

}  // namespace mercer
