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

  // `tile` has room for whole sum groups of rows.
  virtual void read(Indices rows, Scalar* tile) = 0;
};

template <class Scalar>
struct MetricSource {
  Metric metric;
  Sensitivity sensitivity;  // of the profiles that read a distance: how accurate it has to be
  const Points& row_points;
  const Points& column_points;
  const View<Scalar>& rows;
  const View<Scalar>& columns;

  std::unique_ptr<MetricReader<Scalar>> reader(TileShape shape) const;
};

}  // namespace mercer
