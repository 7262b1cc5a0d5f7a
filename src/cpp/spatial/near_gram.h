// A near Gram is the matrix of a narrow kernel, prepared so that its products skip the terms that
// are provably negligible. Its points are stored in spatial order, and its distances come from
// direct differences. Everything other than a product reads it as it reads any Gram.
#pragma once

#include "gram/submatrix.h"
#include "spatial/envelope.h"

namespace mercer {

// Returns the same matrix as a near Gram. The envelope is that of this matrix.
Submatrix near_gram(const Submatrix& matrix, const std::shared_ptr<const Envelope>& envelope,
                    const Job& job);

// Returns about how many bytes that near Gram would hold.
double near_bytes(const Submatrix& matrix, const Envelope& envelope);

// The other functions take a submatrix of a near Gram.

// Returns the matrix with products that may leave out up to `error` in each sum.
Submatrix with_error(const Submatrix& near, double error);

// Returns an upper bound on the size of every entry.
double kernel_bound(const Submatrix& near);

const Envelope& envelope_of(const Submatrix& near);

// Returns the coordinates of the Gram's rows, in units of the kernel's width.
const Coordinates& row_coordinates(const Submatrix& near);

// Returns compact blocks of up to `size` of these rows of the Gram. `Blocking` explains the seed.
Partition neighbourhoods(const Submatrix& near, Indices points, Index size, std::uint64_t seed,
                         const Job& job);

}  // namespace mercer
