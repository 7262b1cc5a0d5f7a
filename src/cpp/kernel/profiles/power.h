// The profile of the polynomial, linear and constant kernels: k = (u + coef0)^degree.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Power {
  static constexpr std::string_view kName = "power";

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return affine(p, m);
  }

  // The best way to take the power depends on the degree, so it is chosen once for a tile.
  template <class Scalar>
  static void finish(Parameters p, Index count, Scalar* values) {
    raise_to_power(p.degree, count, values);
  }

  static Slopes slopes(Parameters p, Doubles m, Doubles k) {
    const Doubles slope = power_slope(affine(p, m), p.degree, k);
    return {.argument = slope, .coef0 = slope};
  }

  static Bounds bounds(Parameters p, double largest_metric) {
    return {.magnitude = std::pow(largest_affine(p, largest_metric), p.degree),
            .is_affine = p.degree == 1,
            .takes_roots = is_fraction(p.degree)};
  }
};

inline const Registered<Power> kPower;

}  // namespace mercer::profiles
