// Reductions that write a block's entries, its diagonal, or their cosines and sines to an array.
#pragma once

#include "gram/gram.h"

namespace mercer {

enum class Part : std::uint8_t {
  all,
  symmetric,  // everything, from the lower triangle where that is faster
  lower,      // the lower triangle; entries above it are left undefined
};

// Writes the block to `matrix`, whose rows are `stride` apart.
template <class Scalar>
void store(Block<Scalar> block, Part part, Scalar* matrix, Index stride, const Job& job);

template <class Scalar>
void store_diagonal(Block<Scalar> block, Scalar* diagonal, const Job& job);

// Writes random Fourier features. With θ = 2π · (K + phases), each row of `features` is scale ·
// [cos θ, sin θ], cut off at `width`. The width must leave room for every cosine.
template <class Scalar>
void store_waves(Block<Scalar> block, std::span<const double> phases, double scale,
                 Scalar* features, Index width, const Job& job);

}  // namespace mercer
