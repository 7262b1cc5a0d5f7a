#include "svm/working_set.h"

#include <ranges>

namespace mercer {
namespace {

constexpr Index kMinSharedPositions = 2000;

}  // namespace

void WorkingSet::add(Index position) {
  positions_.push_back(position);
  chosen_[position] = 1;
}

// It takes one pass, with a cut-off that tightens whenever the candidates reach twice the count.
void WorkingSet::find_lowest(const Variables& variables, Index active, Index end, Index count) {
  std::vector<Candidate>& candidates = candidates_[end];
  candidates.clear();
  if (count == 0) return;
  double cutoff = kInfinity;
  const auto keep_lowest = [&] {
    std::ranges::nth_element(candidates, candidates.begin() + count - 1);
    candidates.resize(count);
    cutoff = candidates.back().first;
  };
  const double sign = end == 0 ? 1 : -1;
  const double* gradient = variables.gradient.data();
  const double* offsets = (end == 0 ? variables.rise_offset : variables.fall_offset).data();
  for (Index at = 0; at < active; ++at) {
    const double score = sign * (gradient[at] + offsets[at]);
    if (score >= cutoff || chosen_[at] != 0) continue;
    candidates.emplace_back(score, at);
    if (std::ssize(candidates) == 2 * count) keep_lowest();
  }
  if (std::ssize(candidates) > count) keep_lowest();
}

void WorkingSet::add_candidates(Index end) {
  for (const auto& [score, position] : candidates_[end]) {
    if (chosen_[position] == 0) add(position);
  }
}

Indices WorkingSet::select(const Variables& variables, Index active, Index size, const Job& job) {
  positions_.clear();
  if (active <= size) {
    positions_ = all_indices(active);
  } else {
    for (const Index id : last_ids_ | std::views::reverse) {
      const Index at = variables.position[id];
      if (at < active && variables.is_free(at) && std::ssize(positions_) < size / 2) add(at);
    }
    std::ranges::reverse(positions_);
    const auto room = [&] { return size - std::ssize(positions_); };
    (active < kMinSharedPositions ? job.serial() : job).parallel_for(2, [&](Index end, int) {
      find_lowest(variables, active, end, (room() + end) / 2);
    });
    add_candidates(0);
    add_candidates(1);
    // Fill any room that is left. The two lists may have overlapped, or the first may have been
    // short.
    find_lowest(variables, active, 1, room());
    add_candidates(1);
    for (const Index at : positions_) chosen_[at] = 0;
  }
  last_ids_ = take(variables.id, positions_);
  return positions_;
}

}  // namespace mercer
