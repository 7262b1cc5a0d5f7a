// The powered exponential profile: k = exp(−u^degree), for 0 < degree ≤ 1.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct PoweredExponential {
  static constexpr std::string_view kName = "powered_exponential";

  // The power is capped at 2¹⁰, beyond which k is zero anyway.
  template <class Scalar>
  static Packet<Scalar> power(Parameters p, Packet<Scalar> u) {
    using P = Packet<Scalar>;
    const P exponent = broadcast<Scalar>(p.degree * std::numbers::log2e) * log(u);
    const P lowest = P::all(std::numeric_limits<Scalar>::min_exponent + 25);
    const Exp2Parts<Scalar> parts(min(max(exponent, lowest), P::all(10)));
    return parts.power * multiply_add(parts.rest, parts.slope, P::all(1));
  }

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return decay(1, power(p, argument(p, m)));
  }

  static Slopes slopes(Parameters p, Doubles m, Doubles k) {
    const Doubles u = argument(p, m);
    const Doubles by_logarithm = -k * power(p, u);  // dk / d(degree · log u)
    return {.argument = Doubles::all(p.degree) * ratio(by_logarithm, u),
            .degree = unless_zero(u, by_logarithm * log(u))};
  }

  static Bounds bounds(Parameters p, double) {
    Sensitivity sensitivity =
        falling(p.gamma, std::pow(kNegligibleExponent, 1 / p.degree) / p.gamma);
    if (p.degree < 1) sensitivity.slope = kInfinity;
    if (p.degree < 0.5) sensitivity.root_slope = kInfinity;
    return {.sensitivity = sensitivity, .falls = true};
  }
};

inline const Registered<PoweredExponential> kPoweredExponential;

}  // namespace mercer::profiles
