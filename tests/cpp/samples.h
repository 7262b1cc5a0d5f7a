// Helpers that several test files use.
#pragma once

#include <doctest/doctest.h>

#include "base/threads.h"

namespace mercer {

inline Job job_with(int threads) {
  return {threads, [] {}};
}

// Returns scattered whole numbers from −8 to 8. Their sums and products are exact in float32, so a
// test can ask for equality whatever the order of the operations.
template <class Scalar>
std::vector<Scalar> small_integers(Index count, std::uint64_t seed) {
  std::vector<Scalar> values(count);
  for (Scalar& value : values) {
    seed = (seed + 1) * kGoldenRatio;
    value = static_cast<Scalar>((seed >> 40) % 17) - 8;
  }
  return values;
}

}  // namespace mercer
