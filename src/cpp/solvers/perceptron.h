#pragma once

#include "base/types.h"

namespace mercer {

// Visits `size` rows in turn, for one function. Where a row's margin is not positive, the function
// gains sign · (k(row, ·) + bias). `values` are the function at the rows, and `block` their matrix.
// Sets `steps` to the sign at each mistake, and to 0 elsewhere.
inline void perceptron_pass(const double* block, Index size, const double* signs, double bias,
                            double* values, double* steps) {
  for (Index row = 0; row < size; ++row, block += size) {
    steps[row] = signs[row] * values[row] <= 0 ? signs[row] : 0;
    if (steps[row] == 0) continue;
    const double step = steps[row];
    for (Index later = row + 1; later < size; ++later)
      values[later] += step * (block[later] + bias);
  }
}

}  // namespace mercer
