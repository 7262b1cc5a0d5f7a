// A leaf of a kernel expression is a metric m(x, z) followed by a profile, a scalar function of m.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/types.h"

namespace mercer {

enum class Metric : std::uint8_t {
  none,          // 0, for a constant
  dot,           // x·z
  centred_dot,   // (x − c)·(z − c), where c is the centre of the points' frame
  row_dot,       // x·x
  column_dot,    // z·z
  squared_l2,    // ‖x − z‖²
  l1,            // ‖x − z‖₁
  chi2,          // Σ (x − z)² / (x + z), of values that are not negative
  tanimoto,      // x·z / (x·x + z·z − x·z), or 1 for two rows of zeros
  angle,         // the angle between rows of length 1, divided by π
  sequence_dot,  // the dot product of two strings, in the feature space of their comparison
  alignment,     // −log of the normalised global alignment kernel of two series
};

constexpr bool is_distance(Metric metric) {
  return metric == Metric::squared_l2 || metric == Metric::l1 || metric == Metric::chi2 ||
         metric == Metric::angle;
}

constexpr bool compares_sequences(Metric metric) {
  return metric == Metric::sequence_dot || metric == Metric::alignment;
}

constexpr bool is_centred(Metric metric) {
  return metric == Metric::centred_dot || metric == Metric::squared_l2 || metric == Metric::l1 ||
         metric == Metric::angle;
}

// A metric on one of the program's spaces: the columns and scales in which a leaf sees the rows.
struct Measure {
  Metric metric = Metric::dot;
  Index space = 0;

  bool operator==(const Measure&) const = default;
};

// Every profile is a function of u = gamma · m. Each one says what the other two numbers mean.
struct Parameters {
  double gamma = 1;
  double coef0 = 0;
  double degree = 1;
};

// A slope "by x" is a derivative with respect to x. These are the slopes of some sum by a leaf's
// parameters.
struct ParameterSlopes {
  double gamma = 0;
  double coef0 = 0;
  double degree = 0;
};

// These upper bounds say how much an error in the distance m changes a profile's value k. An angle
// is computed from the squared distance of its rows, so there m is that distance.
struct Sensitivity {
  double slope = 0;       // |dk/dm|
  double root_slope = 0;  // |dk/dm| · √m
  double log_slope = 0;   // |dk/dm| · m
  double reach = 0;       // the m beyond which k is negligible

  void take_maximum(const Sensitivity& other) {
    *this = {std::max(slope, other.slope), std::max(root_slope, other.root_slope),
             std::max(log_slope, other.log_slope), std::max(reach, other.reach)};
  }
};

// The engine may assume these facts about a profile with given parameters.
struct Bounds {
  double magnitude = 1;  // an upper bound on |k|
  // The default asks for each distance to a small relative error.
  Sensitivity sensitivity = {kInfinity, kInfinity, 1, kInfinity};
  bool falls = false;          // k falls as m grows
  bool is_affine = false;      // k = gamma · m + coef0
  bool takes_roots = false;    // k is NaN for some m
  bool needs_float64 = false;  // k magnifies the rounding errors of float32
};

// This interface applies a profile to whole tiles. Each `count` is a whole number of packets.
class Profile {
 public:
  virtual ~Profile() = default;

  // `values` may be `metrics` itself.
  virtual void apply(Parameters, const float* metrics, Index count, float* values) const = 0;
  virtual void apply(Parameters, const double* metrics, Index count, double* values) const = 0;

  // Replaces the slopes of some sum by `values` with its slopes by `metrics`, and adds its slopes
  // by the parameters to `sums`.
  virtual void backward(Parameters, const double* metrics, const double* values, Index count,
                        double* slopes, ParameterSlopes& sums) const = 0;

  // The bounds hold for |m| ≤ largest_metric.
  virtual Bounds bounds(Parameters, double largest_metric) const = 0;
};

// Returns the profile of this name, from the headers in profiles/.
const Profile& find_profile(std::string_view name);

struct Leaf {
  Measure measure;
  const Profile* profile;
  Parameters parameters;

  Bounds bounds(double largest_metric = kInfinity) const {
    return profile->bounds(parameters, largest_metric);
  }
};

}  // namespace mercer
