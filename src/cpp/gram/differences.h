// Distances from direct differences, for tiles whose rows and columns are near each other.
//
// In such a tile, the usual expansion of a distance cancels in almost every entry. A difference
// does not cancel, and costs only one more operation.
#pragma once

#include "gram/metrics.h"

namespace mercer {

// Returns whether the metric has this form. It needs a dense frame.
template <class Scalar>
bool has_differences(const MetricSource<Scalar>& source) {
  return !source.row_points.frame()->sparse &&
         (source.metric == Metric::squared_l2 || source.metric == Metric::l1);
}

// Returns whether the rounding of the coordinates, which is the only error left, is harmless.
template <class Scalar>
bool are_differences_accurate(const MetricSource<Scalar>& source);

template <class Scalar>
std::unique_ptr<MetricReader<Scalar>> difference_reader(const MetricSource<Scalar>& source,
                                                        TileShape shape);

}  // namespace mercer
