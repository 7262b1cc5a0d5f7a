// The product  sums += Kᵀ·W  without the terms that are provably negligible.
//
// For each block of columns, it first leaves out whole blocks of rows, and then single rows. It
// leaves out those with the smallest bounds on |k|·|w|, for as long as the bounds add up to no more
// than the allowed error. One thread sums each block of columns.
#pragma once

#include "gram/weights.h"
#include "spatial/blocks.h"

namespace mercer {

// The weights and the sums are in the order of the lists. No block of rows may span two of the
// weights' groups. Returns the number of entries that it computed.
template <class Scalar>
Index add_near_product(const Source<Scalar>& source, const Envelope& envelope,
                       const BlockedList& rows, const Weights& weights, const BlockedList& columns,
                       double error, double* sums, const Job& job);

}  // namespace mercer
