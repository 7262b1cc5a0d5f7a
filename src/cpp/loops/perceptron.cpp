#include "loops/perceptron.h"

#include <algorithm>
#include <cmath>

namespace mercer {

void perceptron_visit(const double* block, std::span<const double> weights, const double* steps,
                      double bias, double* values, double* counts) {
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
