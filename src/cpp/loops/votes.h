// One-vs-one voting.
#pragma once

#include "base/types.h"

namespace mercer {

// Counts each class's votes, and sums its decisions in `margins`. Both results are rows × classes.
// A row of `decisions` has the pairs in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive
// decision is a vote for the first class of its pair.
void tally_votes(const double* decisions, Index rows, Index classes, double* votes,
                 double* margins);

}  // namespace mercer
