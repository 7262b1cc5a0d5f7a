// The weights W in a product Kᵀ·W.
#pragma once

#include "base/types.h"

namespace mercer {

// A run of rows whose c-th weight goes to output outputs[c]. A support vector of one of k classes
// has k − 1 weights, which feed k − 1 of the k(k − 1)/2 class pairs.
struct RowGroup {
  Index end;
  Indices outputs;
};

struct Weights {
  const double* values;  // rows × per_row
  Index per_row;
  std::span<const RowGroup> groups;  // consecutive, covering every row
  Index outputs;
  bool is_precise = false;  // a linear kernel then sums its directions in twice the precision
};

}  // namespace mercer
