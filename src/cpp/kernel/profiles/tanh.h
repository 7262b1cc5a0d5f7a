// The profile of the sigmoid kernel: k = tanh(u + coef0).
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Tanh {
  static constexpr std::string_view kName = "tanh";

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return tanh(affine(p, m));
  }

  static Slopes slopes(Parameters, Doubles, Doubles k) {
    const Doubles slope = Doubles::all(1) - k * k;
    return {.argument = slope, .coef0 = slope};
  }

  static Bounds bounds(Parameters p, double largest_metric) {
    return {.magnitude = std::min(largest_affine(p, largest_metric), 1.0)};
  }
};

inline const Registered<Tanh> kTanh;

}  // namespace mercer::profiles
