// The functions that a kernel may apply to each row before it compares any two.
//
// A row's result depends on that row alone. So its batch, its container and the number of threads
// change no bit of it.
#pragma once

#include "base/threads.h"
#include "points/input.h"

namespace mercer {

// Writes input · matrix, where the matrix is input.features × width, in C order.
void project_rows(const Input& input, const double* matrix, Index width, double* result,
                  const Job& job);

// A piecewise linear function of each feature, which is constant beyond its ends. Feature f has the
// rising knots from starts[f] up to starts[f + 1], and at least one.
struct Warp {
  Indices starts;
  const double* knots = nullptr;
  const double* values = nullptr;

  double value(Index feature, double x) const;

  // At a knot, this is the mean of the slopes on its two sides.
  double slope(Index feature, double x) const;
};

// Writes the warp's value or slope for each stored entry, in the layout of the input's values.
void warp_rows(const Input& input, const Warp& warp, bool slopes, double* result, const Job& job);

}  // namespace mercer
