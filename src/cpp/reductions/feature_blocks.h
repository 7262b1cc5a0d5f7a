// The two matrix products that a streamed model takes of each block of features.
//
// BLAS has both, but its idle threads and ours would slow each other as they took turns, and SciPy
// holds the GIL while it calls them. Every array is in C order.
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

// The lower triangle of `sums` += sign · Σ zᵢzᵢᵀ.
void add_outer_products(const ScaledRows& rows, double sign, double* sums, const Job& job);

// block ← block · upper, for a triangular matrix of width × width.
void multiply_by_upper(double* block, Index rows, const double* upper, Index width, const Job& job);

}  // namespace mercer
