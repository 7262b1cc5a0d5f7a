// Solves the variables of one region against a fixed threshold, with all others held still.
//
// The region's sum is free to change. It gets one more variable, the reservoir, which has no kernel
// values, no bounds within reach, and the threshold as its slope. A pair step with the reservoir
// moves one variable alone. So SMO needs no change, and chooses between single steps and pairs.
#pragma once

#include "reductions/store.h"
#include "svm/inner_smo.h"

namespace mercer {

// Returns some variables as a problem of their own, with the same β and gradient. Its sum is fixed,
// and its linear terms mean nothing.
inline Variables subset_of(const Variables& whole, Indices positions) {
  const std::vector<double> gradient = take<double>(whole.gradient, positions);
  const std::vector<double> lower = take<double>(whole.lower, positions);
  const std::vector<double> upper = take<double>(whole.upper, positions);
  Variables part({positions, gradient, lower, upper, whole.epsilon, 0, {}, {}}, whole.row);
  for (Index at = 0; at < part.size(); ++at) part.set_beta(at, whole.beta[positions[at]]);
  return part;
}

struct RegionResult {
  std::vector<Index> moved;  // positions
  std::vector<double> beta;  // their new values
  Index steps = 0;
};

inline Variables with_reservoir(const Variables& variables, Indices positions, double threshold) {
  std::vector<Index> members(positions.begin(), positions.end());
  members.push_back(members.front());
  Variables local = subset_of(variables, members);
  const Index last = local.size() - 1;
  double room = 0;
  for (Index at = 0; at < last; ++at) room += 2 * (local.upper[at] - local.lower[at]);
  // The reservoir stays positive, so ε adds a constant to its slope.
  local.gradient[last] = threshold - local.epsilon;
  local.lower[last] = 0;
  local.upper[last] = 2 * room;
  local.set_beta(last, room);
  return local;
}

template <class Scalar>
RegionResult solve_region(const Source<Scalar>& source, const Variables& variables,
                          Indices positions, double threshold, double target, Index max_steps,
                          Clock::time_point deadline, const Job& job) {
  const Index size = std::ssize(positions);
  Variables local = with_reservoir(variables, positions, threshold);
  InnerSmo<Scalar> inner(deadline, job);
  inner.reserve(size + 1);
  const Index stride = inner.stride(size + 1);
  const Indices rows = Indices(local.row).first(size);
  Scalar* block = inner.block();
  store<Scalar>({source, rows, rows}, Part::symmetric, block, stride, job);
  for (Index member = 0; member <= size; ++member) {
    block[member * stride + size] = block[size * stride + member] = 0;
  }

  RegionResult result;
  result.steps = inner.solve(local, local.id, threshold, {target, target}, max_steps);
  for (Index member = 0; member < size; ++member) {
    if (local.beta[member] == variables.beta[positions[member]]) continue;
    result.moved.push_back(positions[member]);
    result.beta.push_back(local.beta[member]);
  }
  return result;
}

}  // namespace mercer
