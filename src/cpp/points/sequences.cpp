#include "points/sequences.h"

#include <algorithm>

#include "simd/block_sizes.h"

namespace mercer {
namespace {

constexpr Index kSequencesPerTask = 32;

// Within these limits, the weighted degree's sums of integers cannot overflow.
constexpr Index kMaxSequenceLength = Index{1} << 20;
constexpr Index kMaxComparisonSize = Index{1} << 20;

bool is_valid(Comparison comparison) {
  const auto [method, size, scale] = comparison;
  if (size > kMaxComparisonSize || !(scale > 0)) return false;
  if (method == Method::alignment) return std::isfinite(scale) && std::isfinite(1 / scale);
  return size >= 1 && scale <= 1 &&
         (method != Method::subsequence || size <= kMaxSubsequenceLength);
}

}  // namespace

Sequences::Sequences(Comparison comparison, std::vector<double> values, std::vector<Index> starts,
                     Index channels)
    : comparison_(comparison),
      values_(std::move(values)),
      starts_(std::move(starts)),
      channels_(channels) {
  require(is_valid(comparison), "The parameters of a kernel on sequences are out of range.");
  const bool are_series = comparison.method == Method::alignment;
  require(channels == 1 || (are_series && channels > 1), "The sequences have the wrong channels.");
  require(!starts_.empty() && starts_.front() == 0 && std::ranges::is_sorted(starts_) &&
              starts_.back() == std::ssize(values_) / channels,
          "The starts of the sequences do not fit their values.");
  for (Index row = 0; row < size(); ++row) {
    const Index length = (*this)[row].length;
    require((length > 0 || !are_series) && length <= kMaxSequenceLength,
            "The length of a sequence is out of range.");
  }
}

double Sequences::mean_length() const {
  return static_cast<double>(starts_.back()) / static_cast<double>(std::max(size(), Index{1}));
}

std::vector<double> Sequences::with_themselves(Indices rows, const Job& job) const {
  const Index count = std::ssize(rows);
  const double cost = comparison_cost(comparison_, mean_length(), mean_length(), channels_);
  const Job team = cost * static_cast<double>(count) < kMinParallelCost ? job.serial() : job;
  std::vector<double> results(count);
  team.parallel_for(ceil_div(count, kSequencesPerTask), [&](Index task, int) {
    const Index first = task * kSequencesPerTask;
    std::vector<SequencePair> pairs;
    for (const Index row : rows.subspan(first, std::min(kSequencesPerTask, count - first))) {
      pairs.push_back({(*this)[row], (*this)[row]});
    }
    std::ranges::copy(compare(comparison_, pairs, Wanted::values, team), results.begin() + first);
  });
  return results;
}

}  // namespace mercer
