#pragma once

#include <cmath>

#include "base/types.h"

namespace mercer {

// Tallies one row of one-vs-one decisions, which are ordered (0, 1), (0, 2), ..., (1, 2), ... and
// positive for the first class. Each class gets its votes, and the sum of its decisions.
inline void tally_votes(const double* decisions, Index classes, double* votes, double* margins) {
  for (Index first = 0; first < classes; ++first) {
    for (Index second = first + 1; second < classes; ++second, ++decisions) {
      const double first_wins = *decisions > 0 ? 1 : 0;
      votes[first] += first_wins;
      votes[second] += 1 - first_wins;
      margins[first] += *decisions;
      margins[second] -= *decisions;
    }
  }
}

}  // namespace mercer
