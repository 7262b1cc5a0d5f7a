#pragma once

#include <algorithm>
#include <cmath>

#include "base/types.h"

namespace mercer {

// Visits some rows in turn, for one function. Where a row's margin is not positive, the function
// gains step · (k(row, ·) + bias). A row of weight w is w copies in a run, so it repeats that up to
// w times. `values` are the function at the rows, and `block` their matrix. Sets `counts` to the
// number of steps that each row took.
inline void perceptron_visit(const double* block, std::span<const double> weights,
                             const double* steps, double bias, double* values, double* counts) {
  const Index size = std::ssize(weights);
  for (Index row = 0; row < size; ++row, block += size) {
    const double shortfall = -values[row] / steps[row];
    counts[row] = 0;
    if (shortfall < 0) continue;
    const double gain = block[row] + bias;
    counts[row] = std::min(weights[row], gain > 0 ? std::floor(shortfall / gain) + 1 : kInfinity);
    const double change = counts[row] * steps[row];
    for (Index later = row + 1; later < size; ++later)
      values[later] += change * (block[later] + bias);
  }
}

}  // namespace mercer
