// The profile that turns x·x into a length: k = √(u + coef0), where neither term is negative.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Root {
  static constexpr std::string_view kName = "root";

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return sqrt(affine(p, m));
  }

  static Slopes slopes(Parameters, Doubles, Doubles k) {
    const Doubles slope = ratio(Doubles::all(0.5), k);
    return {.argument = slope, .coef0 = slope};
  }

  static Bounds bounds(Parameters p, double largest_metric) {
    return {.magnitude = std::sqrt(largest_affine(p, largest_metric))};
  }
};

inline const Registered<Root> kRoot;

}  // namespace mercer::profiles
