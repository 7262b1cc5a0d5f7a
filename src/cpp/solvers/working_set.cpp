#include "solvers/working_set.h"

#include <ranges>

namespace mercer {

void WorkingSet::add(Index position) {
  positions_.push_back(position);
  chosen_[position] = 1;
}

// One pass, with a cut-off that tightens whenever the candidates reach twice the count.
template <class Score>
void WorkingSet::add_lowest(Index active, Index count, Score score) {
  if (count == 0) return;
  double cutoff = kInfinity;
  const auto keep_lowest = [&] {
    std::ranges::nth_element(candidates_, candidates_.begin() + count - 1);
    candidates_.resize(count);
    cutoff = candidates_.back().first;
  };
  candidates_.clear();
  for (Index at = 0; at < active; ++at) {
    if (score(at) >= cutoff || chosen_[at] != 0) continue;
    candidates_.emplace_back(score(at), at);
    if (std::ssize(candidates_) == 2 * count) keep_lowest();
  }
  if (std::ssize(candidates_) > count) keep_lowest();
  for (const auto& candidate : candidates_) add(candidate.second);
}

Indices WorkingSet::select(const Variables& variables, Index active, Index size) {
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
    add_lowest(active, room() / 2, [&](Index at) { return variables.rise(at); });
    add_lowest(active, room(), [&](Index at) { return -variables.fall(at); });
    for (const Index at : positions_) chosen_[at] = 0;
  }
  last_ids_ = take(variables.id, positions_);
  return positions_;
}

}  // namespace mercer
