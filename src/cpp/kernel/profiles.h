// A kernel leaf is a metric m(x, z) followed by a scalar profile. Every profile's formula is here.
#pragma once

#include "simd/elementary.h"

namespace mercer {

enum class Metric : std::uint8_t {
  none,         // 0, for a constant
  dot,          // x·z
  centred_dot,  // (x − c)·(z − c), where c is the centre of the points' frame
  row_dot,      // x·x
  column_dot,   // z·z
  squared_l2,   // ‖x − z‖²
  l1,           // ‖x − z‖₁
  chi2,         // Σ (x − z)² / (x + z), of values that are not negative
};

constexpr bool is_distance(Metric metric) {
  return metric == Metric::squared_l2 || metric == Metric::l1 || metric == Metric::chi2;
}

constexpr bool is_centred(Metric metric) {
  return metric == Metric::centred_dot || metric == Metric::squared_l2 || metric == Metric::l1;
}

// With s = √(γm):
enum class Profile : std::uint8_t {
  power,     // (γm + r)^degree; also the linear and the constant kernel
  tanh,      // tanh(γm + r)
  decay,     // exp(−γm)
  matern,    // exp(−s) times 1 + s + s²/3, cut off after the power `degree`
  rational,  // (1 + γm)^−degree
  periodic,  // exp(−r · sin²(πs))
  // These appear only in the derivatives of the others.
  logarithm,     // log(1 + γm)
  sine_squared,  // sin²(πs)
  sine_slope,    // πs · sin(2πs), which is s times the slope of that
};

// A metric on one of the program's spaces: the columns and scales in which a leaf sees the rows.
struct Measure {
  Metric metric = Metric::dot;
  Index space = 0;

  bool operator==(const Measure&) const = default;
};

struct Leaf {
  Measure measure;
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
  const auto raise = [=](auto whole) {
    transform_packets(values, count, values, [whole](P base) {
      P result = base;
      for (unsigned bit = std::bit_floor(unsigned{whole}) / 2; bit != 0; bit /= 2) {
        result = result * result;
        if ((whole & bit) != 0) result = result * base;
      }
      return result;
    });
  };
  // With the usual degree as a constant, the loop over its bits compiles away.
  if (exponent == 3) return raise(std::integral_constant<unsigned, 3>{});
  raise(static_cast<unsigned>(exponent));
}

// `values` may be `metrics` itself.
template <class Scalar>
void apply_profile(const Leaf& leaf, const Scalar* metrics, Index count, Scalar* values) {
  using P = Packet<Scalar>;
  const auto all = [](double value) { return P::all(static_cast<Scalar>(value)); };
  const auto apply = [=](auto profile) { transform_packets(metrics, count, values, profile); };
  const auto decay = [all](double rate) {
    return
        [factor = all(-rate * std::numbers::log2e)](P x) { return exp2_of_negative(factor * x); };
  };
  const P gamma = all(leaf.gamma);
  const auto affine = [gamma, coef0 = all(leaf.coef0)](P m) {
    return multiply_add(gamma, m, coef0);
  };
  // The cap keeps ∞ · 0 out of the profiles that follow.
  const auto scaled = [gamma, cap = P::all(std::numeric_limits<Scalar>::max())](P m) {
    return min(gamma * m, cap);
  };
  const auto sine_squared = [scaled](P m) {
    const P sine = sin_of_half_turns(nearest_period(sqrt(scaled(m))));
    return sine * sine;
  };
  switch (leaf.profile) {
    case Profile::power:
      apply(affine);
      raise_to_power(leaf.degree, count, values);
      break;
    case Profile::tanh:
      apply([=](P m) { return tanh(affine(m)); });
      break;
    case Profile::decay:
      apply(decay(leaf.gamma));
      break;
    case Profile::matern: {
      const P first = all(leaf.degree >= 1 ? 1 : 0);
      const P second = all(leaf.degree >= 2 ? 1.0 / 3 : 0);
      apply([=, fall = decay(1)](P m) {
        const P s = sqrt(scaled(m));
        return fall(s) * multiply_add(multiply_add(second, s, first), s, P::all(1));
      });
      break;
    }
    case Profile::rational:
      apply([=, fall = decay(leaf.degree)](P m) { return fall(log1p(scaled(m))); });
      break;
    case Profile::periodic:
      apply([=, fall = decay(leaf.coef0)](P m) { return fall(sine_squared(m)); });
      break;
    case Profile::logarithm:
      apply([=](P m) { return log1p(scaled(m)); });
      break;
    case Profile::sine_squared:
      apply(sine_squared);
      break;
    case Profile::sine_slope:
      apply([=](P m) {
        const P s = sqrt(scaled(m));
        return all(std::numbers::pi) * s * cos_sin_of_turns(s).sin;
      });
      break;
  }
}

// An upper bound on |profile(m)| for |m| ≤ largest_metric.
inline double profile_bound(const Leaf& leaf, double largest_metric) {
  const double argument = std::abs(leaf.gamma) * largest_metric + std::abs(leaf.coef0);
  if (leaf.profile == Profile::power) return std::pow(argument, leaf.degree);
  if (leaf.profile == Profile::logarithm || leaf.profile == Profile::sine_slope) return kInfinity;
  return leaf.profile == Profile::tanh ? std::min(argument, 1.0) : 1;
}

// Upper bounds on how a profile k passes on an error in its distance m.
struct Sensitivity {
  double slope = 0;       // |dk/dm|
  double root_slope = 0;  // |dk/dm| · √m
  double log_slope = 0;   // |dk/dm| · m
  double reach = 0;       // the m beyond which k is negligible

  void cover(const Sensitivity& other) {
    *this = {std::max(slope, other.slope), std::max(root_slope, other.root_slope),
             std::max(log_slope, other.log_slope), std::max(reach, other.reach)};
  }
};

inline Sensitivity profile_sensitivity(const Leaf& leaf) {
  constexpr double kNegligibleExponent = 60;
  constexpr double kLogSlope = 1 / std::numbers::e;
  const double gamma = leaf.gamma;
  const auto falling = [](double slope, double reach) -> Sensitivity {
    return {slope, std::sqrt(slope) / 2, kLogSlope, reach};
  };
  switch (leaf.profile) {
    case Profile::decay:
      return falling(gamma, kNegligibleExponent / gamma);
    case Profile::matern: {
      Sensitivity result = falling(gamma, kNegligibleExponent * kNegligibleExponent / gamma);
      if (leaf.degree == 0) result.slope = kInfinity;
      return result;
    }
    case Profile::rational:
      return falling(gamma * leaf.degree, kInfinity);
    case Profile::periodic: {
      Sensitivity result =
          falling(leaf.coef0 * std::numbers::pi * std::numbers::pi * gamma, kInfinity);
      result.log_slope = kInfinity;
      return result;
    }
    default:  // the distance itself, to a share of its value
      return {kInfinity, kInfinity, 1, kInfinity};
  }
}

}  // namespace mercer
