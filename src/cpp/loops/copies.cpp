#include "loops/copies.h"

#include <cmath>

namespace mercer {

void spread_over_copies(double coef, std::span<const double> bounds, double* shares) {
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
