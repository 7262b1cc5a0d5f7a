#include "points/row_statistics.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <tuple>

namespace mercer {
namespace {

constexpr Index kRowsPerTask = 512;
constexpr Index kMinSharedRows = 4096;

std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 32U)) * kGoldenRatio;
  bits = (bits ^ (bits >> 29U)) * 0xD6E8FEB86659FD93;
  return bits ^ (bits >> 32U);
}

[[gnu::flatten]] std::uint64_t hash_row(const Input& input, Index row) {
  std::uint64_t hash = 0;
  input.for_each_entry(row, [&](Index feature, double value) {
    const std::uint64_t term = scramble(std::bit_cast<std::uint64_t>(value) +
                                        static_cast<std::uint64_t>(feature) * kGoldenRatio);
    hash += value != 0 ? term : 0;
  });
  return hash;
}

[[gnu::flatten]] bool rows_equal(const Input& input, Index a, Index b) {
  Index differences = 0;
  for_each_pair(input, a, input, b, [&](Index, double first, double second) {
    differences += first != second ? 1 : 0;
  });
  return differences == 0;
}

// Σ w, Σ w·(x − shift) and Σ w·(x − shift)² over each feature's non-zeros. The shift is the first
// of them, which keeps a large offset from cancelling.
struct ShiftedSums {
  std::vector<double> shift, weight, first, second;

  explicit ShiftedSums(Index count) : shift(count), weight(count), first(count), second(count) {}

  // It has no branch, so that a dense row is added a packet at a time.
  void add(Index slot, double value, double value_weight) {
    const double earlier = shift[slot];
    const double origin = weight[slot] == 0 ? value : earlier;
    const double gap = value - origin;
    shift[slot] = origin;
    weight[slot] += value_weight;
    first[slot] += value_weight * gap;
    second[slot] += value_weight * gap * gap;
  }

  template <class SlotOf>
  [[gnu::flatten]] void add_row(const Input& input, Index row, double row_weight, SlotOf slot_of) {
    input.for_each_entry(row, [=, this](Index feature, double value) {
      add(slot_of(feature), value, value != 0 ? row_weight : 0);
    });
  }
};

// Returns every feature. If there are more features than stored values, it returns only those that
// occur.
std::vector<Index> candidate_features(const Input& input) {
  if (!input.is_csr() || input.features <= input.row_starts[input.rows]) {
    return all_indices(input.features);
  }
  std::vector<Index> features(input.feature_indices,
                              input.feature_indices + input.row_starts[input.rows]);
  std::ranges::sort(features);
  features.erase(std::ranges::unique(features).begin(), features.end());
  return features;
}

}  // namespace

EqualRows group_equal_rows(const Input& input, Indices rows, std::span<const double> keys,
                           const Job& job) {
  require_within(rows, input.rows);
  require(std::ssize(keys) == input.rows, "Each row needs one key.");
  std::vector<std::tuple<double, std::uint64_t, Index>> entries(rows.size());
  job.for_each(std::ssize(rows), kRowsPerTask, [&](Index at) {
    entries[at] = {keys[rows[at]], hash_row(input, rows[at]), rows[at]};
  });
  const Job team = std::ssize(rows) < kMinSharedRows ? job.serial() : job;
  const auto middle = entries.begin() + std::ssize(entries) / 2;
  team.parallel_for(2, [&](Index half, int) {
    half == 0 ? std::sort(entries.begin(), middle) : std::sort(middle, entries.end());
  });
  std::ranges::inplace_merge(entries, middle);

  std::vector<char> is_copy(entries.size());
  team.for_each(std::ssize(rows), kRowsPerTask, [&](Index at) {
    if (at == 0) return;
    const auto [key, hash, row] = entries[at];
    const auto [last_key, last_hash, last_row] = entries[at - 1];
    is_copy[at] = key == last_key && hash == last_hash && rows_equal(input, row, last_row) ? 1 : 0;
  });
  EqualRows groups;
  for (Index at = 0; at < std::ssize(entries); ++at) {
    if (is_copy[at] == 0) groups.starts.push_back(at);
    groups.order.push_back(std::get<2>(entries[at]));
  }
  return groups;
}

FeatureMoments feature_moments(const Input& input, Indices rows, std::span<const double> weights,
                               const Job& job) {
  require_within(rows, input.rows);
  require(weights.size() == rows.size(), "Each row needs one weight.");
  const std::vector<Index> features = candidate_features(input);
  const bool direct = std::ssize(features) == input.features;
  const auto search = [&](Index feature) {
    return std::ranges::lower_bound(features, feature) - features.begin();
  };
  ShiftedSums sums(std::ssize(features));
  double total = 0;
  for (Index at = 0; at < std::ssize(rows); ++at) {
    if (at % kRowsPerTask == 0) job.check();
    total += weights[at];
    direct ? sums.add_row(input, rows[at], weights[at], std::identity{})
           : sums.add_row(input, rows[at], weights[at], search);
  }

  FeatureMoments moments;
  for (Index slot = 0; slot < std::ssize(features); ++slot) {
    if (sums.weight[slot] == 0) continue;
    sums.add(slot, 0, total - sums.weight[slot]);
    const double mean_gap = sums.first[slot] / total;
    moments.features.push_back(features[slot]);
    moments.means.push_back(sums.shift[slot] + mean_gap);
    moments.variances.push_back(std::max(sums.second[slot] / total - mean_gap * mean_gap, 0.0));
  }
  return moments;
}

}  // namespace mercer
