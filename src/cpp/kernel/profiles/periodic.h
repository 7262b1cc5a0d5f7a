// The periodic profile. With s = √u, k = exp(−coef0 · sin²(πs)).
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Periodic {
  static constexpr std::string_view kName = "periodic";

  template <class Scalar>
  static Packet<Scalar> sine_squared(Packet<Scalar> s) {
    const auto sine = sin_of_half_turns(remainder_of_one(s));
    return sine * sine;
  }

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return decay(p.coef0, sine_squared(sqrt(argument(p, m))));
  }

  static Slopes slopes(Parameters p, Doubles m, Doubles k) {
    const Doubles s = sqrt(argument(p, m));
    const Doubles factor = Doubles::all(-p.coef0 * std::numbers::pi / 2);
    return {.argument = factor * k * ratio(cos_sin_of_turns(s).sin, s),
            .coef0 = -k * sine_squared(s)};
  }

  static Bounds bounds(Parameters p, double) {
    Sensitivity sensitivity =
        falling(p.coef0 * std::numbers::pi * std::numbers::pi * p.gamma, kInfinity);
    sensitivity.log_slope = kInfinity;
    return {.sensitivity = sensitivity, .needs_float64 = true};
  }
};

inline const Registered<Periodic> kPeriodic;

}  // namespace mercer::profiles
