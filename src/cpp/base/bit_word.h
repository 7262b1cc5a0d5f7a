// The unit in which rows of zeros and ones are packed.
#pragma once

#include "base/types.h"

namespace mercer {

// Bit b stands for the feature kBits · place + b.
struct BitWord {
  static constexpr Index kBits = 32;

  std::uint32_t bits;
  std::int32_t place;
};

}  // namespace mercer
