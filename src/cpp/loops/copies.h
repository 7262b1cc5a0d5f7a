// Undoes the merging of equal rows, which a solver sees as one.
#pragma once

#include "base/types.h"

namespace mercer {

// Divides the coefficient of a merged row among its copies, each within its own bound. It fills one
// copy after another, because that leaves the fewest support vectors.
void spread_over_copies(double coef, std::span<const double> bounds, double* shares);

}  // namespace mercer
