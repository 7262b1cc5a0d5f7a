// The Matérn profile. With s = √u, k is exp(−s) times 1 + s + s²/3, cut off after the power
// `degree`.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Matern {
  static constexpr std::string_view kName = "matern";

  template <class Scalar>
  static Packet<Scalar> factor(Parameters p, Packet<Scalar> s) {
    const auto first = broadcast<Scalar>(std::min(p.degree, 1.0));
    const auto second = broadcast<Scalar>(std::max(p.degree - 1, 0.0) / 3);
    return multiply_add(multiply_add(second, s, first), s, broadcast<Scalar>(1));
  }

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    const auto s = sqrt(argument(p, m));
    return decay(1, s) * factor(p, s);
  }

  static Slopes slopes(Parameters p, Doubles m, Doubles k) {
    const Doubles s = sqrt(argument(p, m));
    const Doubles half = Doubles::all(-0.5) * k;
    if (p.degree == 0) return {.argument = ratio(half, s)};
    const Doubles above =
        p.degree == 1 ? half : half * (Doubles::all(1) + s) * Doubles::all(1.0 / 3);
    return {.argument = above / factor(p, s)};
  }

  static Bounds bounds(Parameters p, double) {
    Sensitivity sensitivity = falling(p.gamma, kNegligibleExponent * kNegligibleExponent / p.gamma);
    if (p.degree == 0) sensitivity.slope = kInfinity;
    return {.sensitivity = sensitivity, .falls = true};
  }
};

inline const Registered<Matern> kMatern;

}  // namespace mercer::profiles
