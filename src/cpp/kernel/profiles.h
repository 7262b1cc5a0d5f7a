// A kernel leaf is a metric m(x, z) followed by a scalar profile. Every profile's formula is here.
#pragma once

#include "simd/elementary.h"

namespace mercer {

enum class Metric : std::uint8_t {
  none,         // 0, for a constant
  dot,          // x·z
  centred_dot,  // (x − c)·(z − c), where c is the centre of the points' frame
  squared_l2,   // ‖x − z‖²
  l1,           // ‖x − z‖₁
};

constexpr bool is_distance(Metric metric) {
  return metric == Metric::squared_l2 || metric == Metric::l1;
}

enum class Profile : std::uint8_t {
  power,  // (γm + r)^degree; also the linear and the constant kernel
  tanh,   // tanh(γm + r)
  decay,  // exp(−γm)
};

struct Leaf {
  Metric metric = Metric::dot;
  Profile profile = Profile::power;
  double gamma = 1;
  double coef0 = 0;  // r
  double degree = 1;
};

template <class Scalar>
void raise_to_power(double exponent, Index count, Scalar* values) {
  using P = Packet<Scalar>;
  if (exponent == 1) return;
  if (exponent != std::floor(exponent) || exponent < 1 || exponent > 1024) {
    for (Index at = 0; at < count; ++at) {
      values[at] = static_cast<Scalar>(std::pow(static_cast<double>(values[at]), exponent));
    }
    return;
  }
  const auto whole = static_cast<unsigned>(exponent);
  transform_packets(values, count, values, [whole](P base) {
    P result = base;
    for (unsigned bit = std::bit_floor(whole) / 2; bit != 0; bit /= 2) {
      result = result * result;
      if ((whole & bit) != 0) result = result * base;
    }
    return result;
  });
}

// `values` may be `metrics` itself.
template <class Scalar>
void apply_profile(const Leaf& leaf, const Scalar* metrics, Index count, Scalar* values) {
  using P = Packet<Scalar>;
  const P gamma = P::all(static_cast<Scalar>(leaf.gamma));
  const P coef0 = P::all(static_cast<Scalar>(leaf.coef0));
  const auto affine = [=](P m) { return multiply_add(gamma, m, coef0); };
  switch (leaf.profile) {
    case Profile::power:
      transform_packets(metrics, count, values, affine);
      raise_to_power(leaf.degree, count, values);
      break;
    case Profile::tanh:
      transform_packets(metrics, count, values, [=](P m) { return tanh(affine(m)); });
      break;
    case Profile::decay: {
      const P rate = P::all(static_cast<Scalar>(-leaf.gamma * std::numbers::log2e));
      transform_packets(metrics, count, values, [=](P m) { return exp2_of_negative(rate * m); });
      break;
    }
  }
}

// An upper bound on |profile(m)| for |m| ≤ largest_metric.
inline double profile_bound(const Leaf& leaf, double largest_metric) {
  const double argument = std::abs(leaf.gamma) * largest_metric + std::abs(leaf.coef0);
  switch (leaf.profile) {
    case Profile::power:
      return std::pow(argument, leaf.degree);
    case Profile::tanh:
      return std::min(argument, 1.0);
    case Profile::decay:
      return 1;
  }
  return kInfinity;
}

}  // namespace mercer
