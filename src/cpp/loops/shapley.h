// The Shapley values of products. Each player j has a factor, which is a[j] if the player takes a
// row's value, and b[j] if it takes a background row's. The value of player j is
//
//     (a[j] − b[j]) · ∫₀¹ Π (b[i] + t · (a[i] − b[i])) dt,   where i runs over the other players.
//
// Each SIMD lane holds one product, and adds up the background rows in order. So the result has the
// same bits on any number of threads.
#pragma once

#include "base/threads.h"

namespace mercer {

// An array of shape rows × players × products, in C order.
struct FactorArray {
  const double* values;
  Index rows;
  Index players;
  Index products;
};

// A rule for integrals over [0, 1].
struct Quadrature {
  std::span<const double> nodes;
  std::span<const double> weights;
};

// `sums` has the shape of `rows`. It gets the Shapley values, summed over the background rows.
void sum_shapley_values(FactorArray rows, FactorArray background, Quadrature rule, double* sums,
                        const Job& job);

}  // namespace mercer
