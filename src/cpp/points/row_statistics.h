// Statistics of the caller's rows that need no kernel: groups of equal rows, means and variances.
#pragma once

#include "base/threads.h"
#include "points/input.h"

namespace mercer {

struct EqualRows {
  std::vector<Index> order;   // the given rows, with equal ones side by side
  std::vector<Index> starts;  // where each run of equal rows begins in `order`
};

// Groups rows that have equal features and an equal key. The groups are sorted by key and then by
// a hash of the features, so their order does not depend on that of the input. `keys` has one
// value for each row of the input.
EqualRows group_equal_rows(const Input& input, Indices rows, std::span<const double> keys,
                           const Job& job);

// The weighted mean and variance of each feature that has a non-zero in the given rows.
struct FeatureMoments {
  std::vector<Index> features;
  std::vector<double> means;
  std::vector<double> variances;
};

FeatureMoments feature_moments(const Input& input, Indices rows, std::span<const double> weights,
                               const Job& job);

}  // namespace mercer
