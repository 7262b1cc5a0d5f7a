// Finds, for each column, the rows with the lowest  offset[row] + factor · K[row, column].
#pragma once

#include <utility>

#include "gram/gram.h"

namespace mercer {

using Candidate = std::pair<double, Index>;  // a score, and its row

// `lowest` is columns × count. On return, each of its lines is sorted, with ties in the order of
// the rows.
void find_lowest(Block<double> block, std::span<const double> offsets, double factor, Index count,
                 Candidate* lowest, const Job& job);

}  // namespace mercer
