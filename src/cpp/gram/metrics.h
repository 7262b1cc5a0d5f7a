// Tiles of one metric between two sets of points.
#pragma once

#include "gram/gram.h"
#include "kernel/leaf.h"
#include "points/points.h"

namespace mercer {

template <class Scalar>
class MetricReader {
 public:
  virtual ~MetricReader() = default;
  virtual void set_columns(Indices columns) = 0;

  // `tile` must have room for the number of rows, rounded up to a multiple of kSumGroupRows.
  virtual void read(Indices rows, Scalar* tile) = 0;
};

template <class Scalar>
struct MetricSource {
  Metric metric;
  Sensitivity sensitivity;  // says how accurate the profiles need a distance to be
  const Points& row_points;
  const Points& column_points;
  const View<Scalar>& rows;
  const View<Scalar>& columns;

  std::unique_ptr<MetricReader<Scalar>> reader(TileShape shape, const Job& job) const;

  MetricSource with_metric(Metric other) const {
    return {other, sensitivity, row_points, column_points, rows, columns};
  }
};

}  // namespace mercer
