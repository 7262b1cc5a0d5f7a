// Σ W ⊙ K, which never stores K.
#pragma once

#include <algorithm>

#include "gram/sweep.h"

namespace mercer {

// W has the block's shape, in C order. With `lower_only`, only its lower triangle is read.
inline double inner_product(Block<double> block, const double* weights, bool lower_only,
                            const Job& job) {
  using P = Packet<double>;
  const Index stride = std::ssize(block.columns);
  std::vector<double> by_column(stride);
  const Cover cover = lower_only ? Cover::lower : Cover::whole_columns;
  sweep<double>(block, cover, job, [&](const Tile<double>& tile) {
    double* sums = &by_column[tile.first_column];
    for (Index row = 0; row < tile.rows; ++row) {
      const Index down = tile.first_row + row;
      const double* line = weights + down * stride + tile.first_column;
      const double* values = tile.row(row);
      const Index end =
          lower_only ? std::min(tile.columns, down + 1 - tile.first_column) : tile.columns;
      Index at = 0;
      for (; at + P::kSize <= end; at += P::kSize) {
        (P::load(sums + at) + P::load(line + at) * P::load(values + at)).store(sums + at);
      }
      for (; at < end; ++at) sums[at] += line[at] * values[at];
    }
  });
  return std::accumulate(by_column.begin(), by_column.end(), 0.0);
}

}  // namespace mercer
