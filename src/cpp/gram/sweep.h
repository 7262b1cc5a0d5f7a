// The tiled, threaded loop over the values of a Gram matrix. It hands each tile, still in cache, to
// a reduction.
#pragma once

#include <functional>

#include "gram/gram.h"
#include "simd/block_sizes.h"

namespace mercer {

enum class Cover : std::uint8_t {
  whole_columns,  // everything; one thread sees all the tiles of a strip, from the top down
  any_order,      // everything
  lower,          // each strip from its first diagonal entry down
  diagonal,       // narrow squares along the diagonal
};

// `first_row` and `first_column` are positions in the block that is swept, and not in the Gram.
template <class Scalar>
struct Tile {
  const Scalar* values;
  Index first_row;
  Index rows;
  Index first_column;
  Index columns;
  int thread;

  Index stride() const { return tile_stride<Scalar>(columns); }
  const Scalar* row(Index index) const { return values + index * stride(); }
};

template <class Scalar>
void sweep(Block<Scalar> block, Cover cover, const Job& job,
           const std::function<void(const Tile<Scalar>&)>& reduce);

}  // namespace mercer
