#include "loops/votes.h"

#include <algorithm>

namespace mercer {

void tally_votes(const double* decisions, Index rows, Index classes, double* votes,
                 double* margins) {
  std::fill_n(votes, rows * classes, 0.0);
  std::fill_n(margins, rows * classes, 0.0);
  for (Index row = 0; row < rows; ++row, votes += classes, margins += classes) {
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
}

}  // namespace mercer
