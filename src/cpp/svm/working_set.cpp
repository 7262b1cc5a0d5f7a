#include "svm/working_set.h"

#include <ranges>

namespace mercer {
namespace {

constexpr Index kMinSharedPositions = 2000;

constexpr Index kKeptEighths = 3;

// An easy problem is nearly solved after this many rounds, and a sample would only delay it.
constexpr Index kGreedyRounds = 6;

// The violators are counted among one position in this many.
constexpr Index kCountedStep = 8;

// This does the work of std::nth_element, but without its unpredictable branches.
void put_lowest_first(std::span<ScoredPosition> candidates, Index count) {
  while (0 < count && count < std::ssize(candidates)) {
    const double pivot = candidates[candidates.size() / 2].score;
    Index split =
        move_to_front(candidates, [=](ScoredPosition each) { return each.score < pivot; });
    if (split == 0) {  // the pivot is the lowest, so it and its equals are set apart
      split = move_to_front(candidates, [=](ScoredPosition each) { return each.score <= pivot; });
      if (split >= count) return;
    }
    candidates = split >= count ? candidates.first(split) : candidates.subspan(split);
    count -= split >= count ? 0 : split;
  }
}

}  // namespace

void WorkingSet::add(Index position) {
  positions_.push_back(position);
  chosen_[position] = 1;
}

// It takes one pass, with a cut-off that tightens whenever the candidates reach twice the count.
void WorkingSet::find_lowest(const Variables& variables, Index active, Index step, Index end,
                             Index count) {
  std::vector<ScoredPosition>& candidates = candidates_[end];
  candidates.clear();
  if (count == 0) return;
  double cutoff = kInfinity;
  const auto keep_lowest = [&] {
    put_lowest_first(candidates, count);
    candidates.resize(count);
    cutoff = std::ranges::max(candidates, {}, &ScoredPosition::score).score;
  };
  const double sign = end == 0 ? 1 : -1;
  const double* gradient = variables.gradient.data();
  const double* offsets = (end == 0 ? variables.rise_offset : variables.fall_offset).data();
  for (Index at = rounds_ % step; at < active; at += step) {
    const double score = sign * (gradient[at] + offsets[at]);
    if (!(score < cutoff) || chosen_[at] != 0) continue;
    candidates.push_back({score, at});
    if (std::ssize(candidates) == 2 * count) keep_lowest();
  }
  if (std::ssize(candidates) > count) keep_lowest();
}

// Cached rows and points are faster to read from left to right.
void WorkingSet::put_in_order() {
  for (Index at = 0, count = 0; count < std::ssize(positions_); ++at) {
    positions_[count] = at;
    count += std::exchange(chosen_[at], 0);
  }
}

void WorkingSet::add_candidates(Index end) {
  for (const auto& [score, position] : candidates_[end]) {
    if (chosen_[position] == 0) add(position);
  }
}

void WorkingSet::add_worst(const Variables& variables, Index active, Index step, Index count,
                           const Job& job) {
  (active < kMinSharedPositions ? job.serial() : job).parallel_for(2, [&](Index end, int) {
    find_lowest(variables, active, step, end, (count + end) / 2);
  });
  add_candidates(0);
  add_candidates(1);
}

// Returns the step of a sample that still has enough violators to fill a set. The free variables
// that were kept have just been solved, so their slopes give the threshold.
Index WorkingSet::sample_step(const Variables& variables, Index active, Index size) const {
  if (rounds_ <= kGreedyRounds || positions_.empty()) return 1;
  double threshold = 0;
  if (variables.has_sum) {
    for (const Index at : positions_) threshold += variables.rise(at);
    threshold /= static_cast<double>(positions_.size());
  }
  Index violators = 0;
  Index free = 0;
  for (Index at = 0; at < active; at += kCountedStep) {
    const bool violates = variables.rise(at) < threshold || variables.fall(at) > threshold;
    free += variables.is_free(at) ? kCountedStep : 0;
    violators += violates && !variables.is_free(at) ? kCountedStep : 0;
  }
  // With this many free variables the kernel is narrow, and the worst violators lie apart anyway.
  if (free > size) return 1;
  return std::max<Index>(violators / size, 1);
}

Indices WorkingSet::select(const Variables& variables, Index active, Index size, const Job& job) {
  ++rounds_;
  positions_.clear();
  if (active <= size) {
    positions_ = all_indices(active);
  } else {
    for (const Index id : last_ids_ | std::views::reverse) {
      const Index at = variables.position[id];
      if (at < active && variables.is_free(at) && std::ssize(positions_) < kKeptEighths * size / 8)
        add(at);
    }
    std::ranges::reverse(positions_);
    const auto room = [&] { return size - std::ssize(positions_); };
    const Index step = sample_step(variables, active, size);
    // The pair that sets the gap always joins, so that every round makes progress.
    if (step > 1) add_worst(variables, active, 1, 2, job);
    add_worst(variables, active, step, room(), job);
    // Fill any room that is left. The two lists may have overlapped, or the first may have been
    // short.
    find_lowest(variables, active, step, 1, room());
    add_candidates(1);
  }
  last_ids_ = take(variables.id, positions_);
  if (active > size) put_in_order();
  return positions_;
}

}  // namespace mercer
