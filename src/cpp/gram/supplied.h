// Matrices whose values the caller supplies: stored in an array, or returned by a function.
#pragma once

#include <functional>
#include <variant>

#include "gram/gram.h"

namespace mercer {

// Entry (i, j) is values[i · row_stride + j · column_stride].
template <class Value>
struct Strided {
  Value* values;
  Index row_stride;
  Index column_stride;

  Value& operator()(Index row, Index column) const {
    return values[row * row_stride + column * column_stride];
  }
  Strided transposed() const { return {values, column_stride, row_stride}; }
};

using StoredMatrix = std::variant<Strided<const float>, Strided<const double>>;

// `owner` keeps the matrix alive.
std::shared_ptr<Gram> stored_gram(StoredMatrix matrix, Index rows, Index columns,
                                  std::shared_ptr<void> owner);

// Writes K[rows, columns] to `block`.
using BlockFunction = std::function<void(Indices rows, Indices columns, Strided<double> block)>;

// The function gets large blocks, and runs only on the calling thread.
std::shared_ptr<Gram> callback_gram(BlockFunction function, Index rows, Index columns);

}  // namespace mercer
