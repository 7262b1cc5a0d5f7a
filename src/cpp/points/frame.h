#pragma once

#include "points/input.h"

namespace mercer {

// How points are laid out for the micro-kernels. Both sides of a Gram matrix share one frame, so
// queries use the frame of the training rows.
struct Frame {
  struct Coordinate {
    Index feature;
    double value;
  };

  // Chosen by density, not by container.
  bool sparse = false;

  // The mean number of values in a row, in this layout.
  double row_length = 0;

  // The non-zeros of a sample's median, by feature. Distances are computed around it, because
  // ‖x‖² + ‖z‖² − 2x·z cancels far from the origin. A median ignores outliers, and it is zero in
  // mostly empty columns, so sparse rows stay sparse.
  std::vector<Coordinate> centre;
};

Frame choose_frame(const Input& input, Indices rows);

}  // namespace mercer
