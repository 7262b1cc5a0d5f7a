#pragma once

#include <algorithm>
#include <cmath>

#include "base/types.h"

namespace mercer {

// Shares the coefficient of a merged row among its copies, each within its own bound. Filling one
// copy after another leaves the fewest support vectors.
inline void spread_over_copies(double coef, std::span<const double> bounds, double* shares) {
  const double rounding =
      4 * kRoundoff<double> * std::abs(coef) * static_cast<double>(bounds.size());
  double rest = std::abs(coef);
  for (const double bound : bounds) {
    const double share = rest <= rounding ? 0 : (rest >= bound - rounding ? bound : rest);
    *shares++ = share == 0 ? 0 : std::copysign(share, coef);
    rest -= share;
  }
}

}  // namespace mercer
