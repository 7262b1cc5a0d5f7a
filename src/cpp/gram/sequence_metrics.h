// Tiles of a metric between strings or time series, and their gradient.
#pragma once

#include "gram/metric_backward.h"

namespace mercer {

// Returns the rough cost of one entry, in dense multiply-adds.
double sequence_cost(const Points& rows, const Points& columns);

std::unique_ptr<MetricReader<double>> sequence_reader(const MetricSource<double>& source,
                                                      const Job& job);

// Returns the slope of Σ G ⊙ M by the logarithm of the comparison's scale.
double slope_by_scale(const MetricSource<double>& source, SlopeTile tile, const Job& job);

}  // namespace mercer
