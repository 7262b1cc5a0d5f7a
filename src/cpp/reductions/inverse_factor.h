// A sparse B with BᵀB ≈ R⁻¹, for R = K − F·Fᵀ + diag(ridge). This is Vecchia's approximation.
//
// A block of B has its own rows as its last columns, and some rows of earlier blocks as the others.
// With L·Lᵀ the part of R in all those rows and columns, the block is the last rows of L⁻¹. So B is
// triangular in the order of the blocks, and BᵀB is positive definite.
#pragma once

#include "gram/gram.h"
#include "linalg/sparse_blocks.h"

namespace mercer {

// Writes the blocks' entries. The ridge must be positive. A block whose part of R is not positive
// definite gets only a diagonal.
template <class Stored>
void store_inverse_factor(Block<double> K, MatrixView<Stored> F, std::span<const double> ridge,
                          std::span<const SparseBlock> blocks, Stored* entries, const Job& job);

}  // namespace mercer
