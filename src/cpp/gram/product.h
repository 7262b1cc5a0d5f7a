// The fused product  sums += Kᵀ·W,  which never stores K.
//
// Each column of K is summed by one thread, from the top down, so the result is the same for any
// number of threads.
#pragma once

#include "gram/linear.h"
#include "gram/sweep.h"

namespace mercer {

// A run of rows whose c-th weight goes to output outputs[c]. A support vector of one of k classes
// has k − 1 weights, which feed k − 1 of the k(k − 1)/2 class pairs.
struct RowGroup {
  Index end;
  Indices outputs;
};

struct Weights {
  const double* values;  // rows × per_row
  Index per_row;
  std::span<const RowGroup> groups;  // consecutive, covering every row
  Index outputs;
};

// `sums` is columns × weights.outputs.
template <class Scalar>
void add_product(Block<Scalar> block, const Weights& weights, double* sums, const Job& job);

// The same for one weight a row.
template <class Scalar>
void add_product(Block<Scalar> block, std::span<const double> weights, double* sums,
                 const Job& job) {
  const LinearProduct<Scalar>* linear = block.source.linear();
  if (linear != nullptr && linear->pays(std::ssize(block.rows), std::ssize(block.columns))) {
    return linear->add(block.rows, weights, block.columns, sums, job);
  }
  const Index output = 0;
  const RowGroup all = {.end = std::ssize(weights), .outputs = {&output, 1}};
  add_product(block, {weights.data(), 1, {&all, 1}, 1}, sums, job);
}

}  // namespace mercer
