// Estimates from a sample whether skipping would save time, before any point is ordered.
#pragma once

#include "gram/submatrix.h"
#include "spatial/envelope.h"

namespace mercer {

// Returns the envelope of a matrix, or null if skipping would not save time. `negligible` is about
// the share of the kernel's largest value that the caller's products can ignore.
std::shared_ptr<const Envelope> useful_envelope(const Submatrix& matrix, double negligible,
                                                const Job& job);

}  // namespace mercer
