// Arithmetic that profiles and the operations of a program share.
#pragma once

#include "simd/packet.h"

namespace mercer {

using Doubles = Packet<double>;

inline bool is_fraction(double exponent) { return exponent != std::floor(exponent); }

template <class Scalar>
void raise_to_power(double exponent, Index count, Scalar* values) {
  using P = Packet<Scalar>;
  if (exponent == 1) return;
  if (is_fraction(exponent) || exponent < 1 || exponent > 1024) {
    for (Index at = 0; at < count; ++at) {
      values[at] = static_cast<Scalar>(std::pow(static_cast<double>(values[at]), exponent));
    }
    return;
  }
  const auto raise = [=](auto whole) {
    transform_packets(values, count, values, [whole](P base) {
      P result = base;
      for (unsigned bit = std::bit_floor(unsigned{whole}) / 2; bit != 0; bit /= 2) {
        result = result * result;
        if ((whole & bit) != 0) result = result * base;
      }
      return result;
    });
  };
  // With the usual degree as a constant, the loop over its bits compiles away.
  if (exponent == 3) return raise(std::integral_constant<unsigned, 3>{});
  raise(static_cast<unsigned>(exponent));
}

// Returns `value`, or 0 where `test` is zero or subnormal.
inline Doubles unless_zero(Doubles test, Doubles value) {
  const Doubles is_zero = abs(test) < Doubles::all(std::numeric_limits<double>::min());
  return select(is_zero, Doubles::zero(), value);
}

// Returns the product. It is 0 for a weight of 0, even if the value is NaN or infinite, as it may
// be in the unused lanes of a tile.
inline Doubles weighted(Doubles weight, Doubles value) {
  return unless_zero(weight, weight * value);
}

// Returns the quotient, or 0 where that divides by zero.
inline Doubles ratio(Doubles above, Doubles below) { return unless_zero(below, above / below); }

// Returns the slope of power = base^exponent by the base.
inline Doubles power_slope(Doubles base, double exponent, Doubles power) {
  return exponent == 1 ? Doubles::all(1) : Doubles::all(exponent) * ratio(power, base);
}

}  // namespace mercer
