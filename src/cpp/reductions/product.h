// The fused product  sums += Kᵀ·W,  which never stores K.
//
// Each column of K is summed by one thread, from the top down, so the result is the same for any
// number of threads. Near, linear and symmetric blocks have faster products of their own, and this
// function chooses among them.
#pragma once

#include "gram/gram.h"
#include "gram/weights.h"

namespace mercer {

// `sums` is columns × weights.outputs.
template <class Scalar>
void add_product(Block<Scalar> block, const Weights& weights, double* sums, const Job& job);

// This overload takes one weight for each row.
template <class Scalar>
void add_product(Block<Scalar> block, std::span<const double> weights, double* sums, const Job& job,
                 bool is_precise = false) {
  const Index output = 0;
  const RowGroup all = {.end = std::ssize(weights), .outputs = {&output, 1}};
  add_product(block, {weights.data(), 1, {&all, 1}, 1, is_precise}, sums, job);
}

}  // namespace mercer
