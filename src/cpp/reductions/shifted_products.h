// The inner products  Σ A[i, j]·B[i + t, j + t]  over i ≠ j, for many shifts t at once. A and B are
// symmetric and of one order n, and indices count modulo n.
//
// A shift moves each diagonal {[i, i + d]} along itself. So the sums are the correlations of A's
// diagonals with B's, added up over d. Fourier transforms give them in one pass over the matrices,
// with work for each entry that grows only as the logarithm of the number of shifts.
//
// A task takes a band of diagonals. The tasks' sums are added in order, so the result is the same
// for any number of threads.
#pragma once

#include <array>

#include "gram/gram.h"

namespace mercer {

// The matrices K[i, j]^(4^p) − offsets[p][i] − offsets[p][j], for p = 0, 1, ..., which all come
// from one reading of K. If there are several, K must lie between 0 and 1.
struct OffsetPowers {
  Block<double> block;
  std::span<const double> offsets;
};

// Sums over the entries off the diagonal, for each matrix of one side.
struct OffDiagonalSums {
  std::vector<double> rows;  // matrices × n
  std::vector<double> squares;
};

struct ShiftedProducts {
  std::vector<double> products;  // left matrices × right matrices × shifts
  std::array<OffDiagonalSums, 2> sums;
};

// The sides are the matrices A and the matrices B. The calling thread calls `progress` with the
// share of the work that is done.
ShiftedProducts shifted_products(const std::array<std::vector<OffsetPowers>, 2>& sides,
                                 Index shifts, const std::function<void(double)>& progress,
                                 const Job& job);

}  // namespace mercer
