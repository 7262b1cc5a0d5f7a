// A frame says how points are laid out for the micro-kernels: dense or sparse, and around which
// centre.
#pragma once

#include "points/input.h"

namespace mercer {

// Both sides of a Gram matrix share one frame, so queries use the frame of the training rows.
struct Frame {
  struct Coordinate {
    Index feature;
    double value;
  };

  // This depends on the share of non-zeros, and not on whether the input is a sparse matrix.
  bool sparse = false;

  // The mean number of values in a row, in this layout.
  double row_length = 0;

  // The centre is the median of a sample of the rows. Only its non-zeros are stored, in the order
  // of their features. Distances are computed around it, because ‖x‖² + ‖z‖² − 2x·z cancels far
  // from the origin. A median ignores outliers, and it is zero in mostly empty columns, so sparse
  // rows stay sparse.
  std::vector<Coordinate> centre;
};

Frame choose_frame(const Input& input, Indices rows);

}  // namespace mercer
