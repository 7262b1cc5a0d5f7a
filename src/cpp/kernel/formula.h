// This header supports the profiles. Each header in profiles/ defines one struct like this one, and
// the build finds it automatically:
//
//   struct Example {
//     static constexpr std::string_view kName = "example";
//     template <class Scalar> static Packet<Scalar> value(Parameters, Packet<Scalar> m);
//     static Slopes slopes(Parameters, Doubles m, Doubles k);  // k is the value at m
//     static Bounds bounds(Parameters, double largest_metric);
//   };
//   inline const Registered<Example> kExample;
//
// An optional `finish(Parameters, count, values)` makes a second pass over a tile of values.
#pragma once

#include <map>

#include "kernel/arithmetic.h"
#include "kernel/leaf.h"
#include "simd/elementary.h"

namespace mercer {

// The derivatives of k with respect to u = gamma · m and the other parameters. The slope by a
// parameter that cannot vary smoothly, such as a polynomial's degree, stays zero. So does an
// infinite slope.
struct Slopes {
  Doubles argument = Doubles::zero();
  Doubles coef0 = Doubles::zero();
  Doubles degree = Doubles::zero();
};

// exp(−60) is negligible beside 1.
inline constexpr double kNegligibleExponent = 60;

template <class Scalar>
Packet<Scalar> broadcast(double value) {
  return Packet<Scalar>::all(static_cast<Scalar>(value));
}

// Returns exp(−rate · x).
template <class Scalar>
Packet<Scalar> decay(double rate, Packet<Scalar> x) {
  return exp2_of_negative(broadcast<Scalar>(-rate * std::numbers::log2e) * x);
}

// Returns u for a distance m. The cap keeps ∞ · 0 out of the profiles.
template <class Scalar>
Packet<Scalar> argument(Parameters p, Packet<Scalar> m) {
  return min(broadcast<Scalar>(p.gamma) * m, broadcast<Scalar>(std::numeric_limits<Scalar>::max()));
}

// Returns u + coef0.
template <class Scalar>
Packet<Scalar> affine(Parameters p, Packet<Scalar> m) {
  return multiply_add(broadcast<Scalar>(p.gamma), m, broadcast<Scalar>(p.coef0));
}

// Returns an upper bound on |u + coef0|.
inline double largest_affine(Parameters p, double largest_metric) {
  return std::abs(p.gamma) * largest_metric + std::abs(p.coef0);
}

// Returns the sensitivity of a profile that falls from 1 no faster than exp(−slope · m).
inline Sensitivity falling(double slope, double reach) {
  return {slope, std::sqrt(slope) / 2, 1 / std::numbers::e, reach};
}

inline std::map<std::string_view, const Profile*>& profiles_by_name() {
  static std::map<std::string_view, const Profile*> profiles;
  return profiles;
}

// Runs a formula over tiles, and lets `find_profile` find it.
template <class Formula>
class Registered final : public Profile {
 public:
  Registered() noexcept { profiles_by_name().emplace(Formula::kName, this); }

  void apply(Parameters p, const float* metrics, Index count, float* values) const override {
    apply_to(p, metrics, count, values);
  }

  void apply(Parameters p, const double* metrics, Index count, double* values) const override {
    apply_to(p, metrics, count, values);
  }

  [[gnu::flatten]] void backward(Parameters p, const double* metrics, const double* values,
                                 Index count, double* slopes,
                                 ParameterSlopes& sums) const override {
    Doubles gamma = Doubles::zero();
    Doubles coef0 = gamma;
    Doubles degree = gamma;
    for (Index at = 0; at < count; at += Doubles::kSize) {
      const Doubles m = Doubles::load(metrics + at);
      const Doubles weight = Doubles::load(slopes + at);
      const Slopes own = Formula::slopes(p, m, Doubles::load(values + at));
      const Doubles by_argument = weighted(weight, own.argument);
      gamma = gamma + weighted(by_argument, m);
      coef0 = coef0 + weighted(weight, own.coef0);
      degree = degree + weighted(weight, own.degree);
      (by_argument * Doubles::all(p.gamma)).store(slopes + at);
    }
    sums.gamma += gamma.sum();
    sums.coef0 += coef0.sum();
    sums.degree += degree.sum();
  }

  Bounds bounds(Parameters p, double largest_metric) const override {
    return Formula::bounds(p, largest_metric);
  }

 private:
  template <class Scalar>
  static void apply_to(Parameters p, const Scalar* metrics, Index count, Scalar* values) {
    transform_packets(metrics, count, values,
                      [p](Packet<Scalar> m) { return Formula::value(p, m); });
    if constexpr (requires { Formula::finish(p, count, values); }) {
      Formula::finish(p, count, values);
    }
  }
};

}  // namespace mercer
