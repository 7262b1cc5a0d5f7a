// Elementary functions on packets. Eigen has no vectorised float64 tanh, sin or cos, and its
// exp is slowed by a wide range and a division that kernels do not need.
#pragma once

#include <numbers>

#include "simd/packet.h"

namespace mercer {

// Evaluates a polynomial by Horner's rule. The highest power's coefficient comes first.
template <class Scalar, std::size_t kCount>
Packet<Scalar> polynomial(Packet<Scalar> x, const std::array<Scalar, kCount>& coefficients) {
  auto sum = Packet<Scalar>::all(coefficients[0]);
#pragma GCC unroll 16
  for (std::size_t at = 1; at < kCount; ++at) {
    sum = multiply_add(sum, x, Packet<Scalar>::all(coefficients[at]));
  }
  return sum;
}

// Adding this rounds a number to an integer, which is left in the lowest bits of the sum.
template <class Scalar>
inline constexpr Scalar kRounder = Scalar{1.5} / std::numeric_limits<Scalar>::epsilon();

// Near-minimax fits of (2ʳ − 1) / r on |r| ≤ ½. They give 2ʳ to 9.2e-8 and to 2e-17.
// NOLINTBEGIN(modernize-use-std-numbers): the last float is a fitted value, not ln 2.
inline constexpr std::array<float, 5> kExp2Float = {1.32647291e-3F, 9.67151264e-3F, 5.55073374e-2F,
                                                    2.40222421e-1F, 6.93146978e-1F};
// NOLINTEND(modernize-use-std-numbers)
inline constexpr std::array<double, 11> kExp2Double = {
    4.4549605981865186e-10, 7.072585949269223e-09,  1.0178062445845774e-07, 1.321544258792169e-06,
    1.525273382983612e-05,  1.540353044173605e-04,  1.3333558146416936e-03, 9.618129107606888e-03,
    5.55041086648216e-02,   2.4022650695910097e-01, std::numbers::ln2};

template <class Scalar>
Packet<Scalar> exp2_slope(Packet<Scalar> rest) {
  if constexpr (std::is_same_v<Scalar, float>) {
    return polynomial(rest, kExp2Float);
  } else {
    return polynomial(rest, kExp2Double);
  }
}

// 2ˣ = power · (1 + rest · slope), where `power` is the nearest power of two.
template <class Scalar>
struct Exp2Parts {
  using P = Packet<Scalar>;
  P power, rest, slope;

  explicit Exp2Parts(P x) {
    constexpr Scalar kBias = std::numeric_limits<Scalar>::max_exponent - 1;
    const P rounder = P::all(kRounder<Scalar> + kBias);
    const P rounded = x + rounder;
    power = rounded.low_bits_as_exponent();
    rest = x - (rounded - rounder);
    slope = exp2_slope(rest);
  }
};

// Returns 2ˣ for x ≤ 0. It drops to zero well above the subnormal numbers, which are slow to
// multiply.
template <class Scalar>
Packet<Scalar> exp2_of_negative(Packet<Scalar> x) {
  using P = Packet<Scalar>;
  constexpr Scalar kLowest = std::numeric_limits<Scalar>::min_exponent + 25;
#ifdef __AVX512DQ__
  // The same bits in two thirds of the instructions.
  const auto of_rest = [](P rest) { return multiply_add(rest, exp2_slope(rest), P::all(1)).raw; };
  constexpr int kNearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
  if constexpr (std::is_same_v<Scalar, float>) {
    const P rest = {_mm512_reduce_ps(x.raw, kNearest)};
    return {_mm512_maskz_scalef_ps(_mm512_cmplt_ps_mask(P::all(kLowest).raw, x.raw), of_rest(rest),
                                   (x - rest).raw)};
  } else {
    const P rest = {_mm512_reduce_pd(x.raw, kNearest)};
    return {_mm512_maskz_scalef_pd(_mm512_cmplt_pd_mask(P::all(kLowest).raw, x.raw), of_rest(rest),
                                   (x - rest).raw)};
  }
#else
  const Exp2Parts<Scalar> parts(x);
  return (parts.power * multiply_add(parts.rest, parts.slope, P::all(1))) & (P::all(kLowest) < x);
#endif
}

// This is computed from e^(−2|x|) − 1, which keeps its relative accuracy near zero.
template <class Scalar>
Packet<Scalar> tanh(Packet<Scalar> x) {
  using P = Packet<Scalar>;
  const P saturated = min(abs(x), P::all(20));
  const Exp2Parts<Scalar> parts(saturated * P::all(-2 * std::numbers::log2e_v<Scalar>));
  const P expm1 = multiply_add(parts.power, parts.rest * parts.slope, parts.power - P::all(1));
  return abs(expm1 / (expm1 + P::all(2))) | (x & P::all(-Scalar{0}));
}

// The second term restores what rounding 1 + x has lost.
template <class Scalar>
Packet<Scalar> log1p(Packet<Scalar> x) {
  const auto one = Packet<Scalar>::all(1);
  const auto sum = one + x;
  return log(sum) + (x - (sum - one)) / sum;
}

// Returns the Taylor coefficients in x² of cos(πx) if `first_power` is 0, or of sin(πx) / x if it
// is 1. There are enough of them for |x| ≤ ½.
template <class Scalar>
constexpr auto half_turn_series(int first_power) {
  std::array<Scalar, std::is_same_v<Scalar, float> ? 7 : 11> coefficients{};
  double term = first_power == 0 ? 1 : std::numbers::pi;
  int power = first_power;
  for (auto slot = coefficients.rbegin(); slot != coefficients.rend(); ++slot, power += 2) {
    *slot = static_cast<Scalar>(term);
    term *= -std::numbers::pi * std::numbers::pi / ((power + 1) * (power + 2));
  }
  return coefficients;
}

// Returns x minus the nearest whole number. The subtraction is exact.
template <class Scalar>
Packet<Scalar> remainder_of_one(Packet<Scalar> x) {
  return x - rint(x);
}

// Returns sin(πx) for |x| ≤ ½.
template <class Scalar>
Packet<Scalar> sin_of_half_turns(Packet<Scalar> x) {
  static constexpr auto kSin = half_turn_series<Scalar>(1);
  return polynomial(x * x, kSin) * x;
}

// Chebyshev fits of asin(√h) / √h · 2 / π on 0 ≤ h ≤ ½, to 2.0e-9 and to 2.0e-18.
inline constexpr std::array<float, 9> kArcsineFloat = {
    7.88857809e-02F, -8.65269857e-02F, 6.83729771e-02F, -4.46943950e-03F, 2.28000529e-02F,
    2.80695950e-02F, 4.77640365e-02F,  1.06102962e-01F, 6.36619773e-01F};
inline constexpr std::array<double, 20> kArcsineDouble = {
    0.7171007906410967,   -2.8258384720850755,   5.299849119480356,    -6.155896365177341,
    4.945367672462936,    -2.8875747450198914,   1.2742607534697334,   -0.42279423431683244,
    0.11520109832465546,  -0.016753492546061337, 0.009607735115714937, 0.006957839713830351,
    0.008924882112931107, 0.011044913991209979,  0.014242656919204153, 0.01934174365155646,
    0.028420525604543875, 0.047746482927069504,  0.10610329539459877,  0.6366197723675814};

// Returns the angle θ / π whose haversine, sin²(θ / 2), is h ≤ ½. Unlike the cosine, the haversine
// keeps the digits of a small angle.
template <class Scalar>
Packet<Scalar> half_turns_of_haversine(Packet<Scalar> h) {
  if constexpr (std::is_same_v<Scalar, float>) {
    return polynomial(h, kArcsineFloat) * sqrt(h);
  } else {
    return polynomial(h, kArcsineDouble) * sqrt(h);
  }
}

// The sine and the haversine of an angle.
template <class Scalar>
struct SinHaversine {
  Packet<Scalar> sin, haversine;
};

// The angle is πx, for 0 ≤ x ≤ 1. Both results keep their relative accuracy near zero.
template <class Scalar>
SinHaversine<Scalar> sin_haversine_of_half_turns(Packet<Scalar> x) {
  const auto half = Packet<Scalar>::all(0.5);
  const auto half_sin = sin_of_half_turns(half * x);
  const auto half_cos = sin_of_half_turns(half - half * x);
  return {.sin = (half_sin + half_sin) * half_cos, .haversine = half_sin * half_sin};
}

template <class Scalar>
struct CosSin {
  Packet<Scalar> cos, sin;
};

// Returns the cosine and the sine of the angle 2π · turns. In turns, the reduction to one period is
// exact.
template <class Scalar>
CosSin<Scalar> cos_sin_of_turns(Packet<Scalar> turns) {
  using P = Packet<Scalar>;
  static constexpr auto kCos = half_turn_series<Scalar>(0);
  const P rest = remainder_of_one(turns);
  const P half_cos = polynomial(rest * rest, kCos);
  const P half_sin = sin_of_half_turns(rest);
  const P twice_sin = half_sin + half_sin;
  return {.cos = P::all(1) - twice_sin * half_sin, .sin = twice_sin * half_cos};
}

}  // namespace mercer
