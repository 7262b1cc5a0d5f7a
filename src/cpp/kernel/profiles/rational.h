// The rational quadratic profile: k = (1 + u)^−degree.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

struct Rational {
  static constexpr std::string_view kName = "rational";

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    return decay(p.degree, log1p(argument(p, m)));
  }

  static Slopes slopes(Parameters p, Doubles m, Doubles k) {
    const Doubles u = argument(p, m);
    return {.argument = Doubles::all(-p.degree) * k / (Doubles::all(1) + u),
            .degree = -k * log1p(u)};
  }

  static Bounds bounds(Parameters p, double) {
    return {.sensitivity = falling(p.gamma * p.degree, kInfinity), .falls = true};
  }
};

inline const Registered<Rational> kRational;

}  // namespace mercer::profiles
