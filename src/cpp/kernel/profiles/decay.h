// The profile of the RBF, Laplacian and χ² kernels: k = exp(−u), where u = gamma · m.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Decay {
  static constexpr std::string_view kName = "decay";

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return decay(p.gamma, m);
  }

  static Slopes slopes(Parameters, Doubles, Doubles k) { return {.argument = -k}; }

  static Bounds bounds(Parameters p, double) {
    return {.sensitivity = falling(p.gamma, kNegligibleExponent / p.gamma), .falls = true};
  }
};

inline const Registered<Decay> kDecay;

}  // namespace mercer::profiles
