// The two matrix products that a streamed model takes of each block of features.
//
// BLAS has both, but its threads spin while they are idle, which would slow ours. Also, SciPy holds
// the GIL while it calls them. Every array is in C order.
#pragma once

#include "base/threads.h"

namespace mercer {

// The rows zᵢ = scales[i] · ([features, extras]ᵢ − origin).
struct ScaledRows {
  const double* features;
  const double* extras;
  Index feature_count;
  std::span<const double> origin;
  std::span<const double> scales;
};

// Adds sign · Σ zᵢzᵢᵀ to the lower triangle of `sums`.
void add_outer_products(const ScaledRows& rows, double sign, double* sums, const Job& job);

// Replaces `block` by block · upper, where `upper` is a triangular matrix of width × width.
void multiply_by_upper(double* block, Index rows, const double* upper, Index width, const Job& job);

}  // namespace mercer
