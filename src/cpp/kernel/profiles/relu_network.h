// The two profiles of an infinitely wide ReLU network with `degree` hidden layers. The rows have
// length 1, the metric is their angle θ / π, and gamma must be 1. From S = T = cos θ, each layer
// takes
//
//   S ← (sin θ + (π − θ) cos θ) / π,   T ← S + T · (π − θ) / π,   θ ← arccos S.
//
// S is the arc-cosine kernel, and T the neural tangent kernel. The code keeps (1 − S) / 2 instead
// of S, because arccos loses half of the digits near 1.
#pragma once

#include "kernel/formula.h"

namespace mercer::profiles {

template <bool kIsTangent>
struct ReluNetwork {
  static constexpr std::string_view kName = kIsTangent ? "neural_tangent" : "arc_cosine";
  static constexpr double kMaxFloat32Depth = 16;  // each layer adds its rounding errors

  template <class Scalar>
  struct Layer {
    using P = Packet<Scalar>;
    P angle, sine, haversine, tangent;

    explicit Layer(P m) : angle(m) {
      const auto both = sin_haversine_of_half_turns(m);
      sine = both.sin;
      haversine = both.haversine;
      tangent = cosine();
    }

    P cosine() const { return multiply_add(P::all(-2), haversine, P::all(1)); }

    // Updates S and T, but not yet θ.
    void activate() {
      const P gain = sine * P::all(std::numbers::inv_pi_v<Scalar>) - angle * cosine();
      haversine = max(multiply_add(P::all(-0.5), gain, haversine), P::zero());
      tangent = multiply_add(tangent, P::all(1) - angle, cosine());
    }

    void update_angle() {
      angle = half_turns_of_haversine(haversine);
      sine = P::all(2) * sqrt(haversine - haversine * haversine);
    }
  };

  template <class Scalar>
  static Packet<Scalar> value(Parameters p, Packet<Scalar> m) {
    Layer<Scalar> layer(m);
    layer.activate();
    for (auto left = static_cast<Index>(p.degree); left > 1; --left) {
      layer.update_angle();
      layer.activate();
    }
    return kIsTangent ? layer.tangent : layer.cosine();
  }

  // Each `d_` is a derivative with respect to the metric.
  static Slopes slopes(Parameters p, Doubles m, Doubles) {
    const Doubles one = Doubles::all(1);
    const Doubles minus_pi = Doubles::all(-std::numbers::pi);
    Layer<double> layer(m);
    Doubles d_angle = one;
    Doubles d_cosine = minus_pi * layer.sine;
    Doubles d_tangent = d_cosine;
    for (auto left = static_cast<Index>(p.degree); left > 0; --left) {
      const Doubles fall = (one - layer.angle) * layer.sine;
      d_cosine = minus_pi * fall * d_angle;
      d_tangent = d_cosine + d_tangent * (one - layer.angle) - layer.tangent * d_angle;
      layer.activate();
      layer.update_angle();
      // A layer never widens an angle, whatever rounding does to a tiny one.
      d_angle = d_angle * min(ratio(fall, layer.sine), one);
    }
    return {.argument = kIsTangent ? d_tangent : d_cosine};
  }

  // By the squared distance, S has a slope of at most ½. T has a cusp at both ends, and by θ / π
  // its slope is at most 2 + degree / 2 times its largest value.
  static Bounds bounds(Parameters p, double) {
    const bool needs_float64 = p.degree > kMaxFloat32Depth;
    if (!kIsTangent) return {.sensitivity = {0.5, 1, 2, kInfinity}, .needs_float64 = needs_float64};
    const double root_slope = (2 + p.degree / 2) / (std::numbers::pi * std::numbers::sqrt2);
    return {.magnitude = p.degree + 1,
            .sensitivity = {kInfinity, root_slope, 2 * root_slope, kInfinity},
            .needs_float64 = needs_float64};
  }
};

inline const Registered<ReluNetwork<false>> kArcCosine;
inline const Registered<ReluNetwork<true>> kNeuralTangent;

}  // namespace mercer::profiles
