// Evaluates a program's operations on tiles: sums, products and normalisations.
#pragma once

#include "kernel/arithmetic.h"
#include "kernel/program.h"

namespace mercer {

constexpr Index operand_count(Operation operation) {
  return operation == Operation::normalize ? 3 : 2;
}

template <class Value>
Value combine(Operation operation, Value left, Value right) {
  return operation == Operation::add ? left + right : left * right;
}

// `result` may be an operand. Only a normalisation reads `third`.
template <class Scalar>
void operate(Operation operation, const Scalar* first, const Scalar* second, const Scalar* third,
             Index count, Scalar* result) {
  using P = Packet<Scalar>;
  for (Index at = 0; at < count; at += P::kSize) {
    const P left = P::load(first + at);
    const P right = P::load(second + at);
    if (operation == Operation::normalize) {
      const P length = sqrt(right) * sqrt(P::load(third + at));
      // The last term turns a length that is not finite into NaN, which the reader reports.
      (((left / length) & (P::zero() < length)) + length * P::zero()).store(result + at);
    } else {
      combine(operation, left, right).store(result + at);
    }
  }
}

}  // namespace mercer
