// Tiles of the Tanimoto coefficient, x·z / (x·x + z·z − x·z).
//
// If both sides are views of bits, x·z is a population count. Otherwise it is the usual dot
// product. On zeros and ones both are exact, so they give the same coefficient.
#pragma once

#include "gram/metrics.h"

namespace mercer {

template <class Scalar>
std::unique_ptr<MetricReader<Scalar>> tanimoto_reader(const MetricSource<Scalar>& source,
                                                      TileShape shape, const Job& job);

// Returns roughly what one population count of two rows costs, in dense multiply-adds.
double bit_count_cost(const Frame& frame, Index features);

}  // namespace mercer
