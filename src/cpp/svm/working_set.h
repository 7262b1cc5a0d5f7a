// Chooses the working set, which holds the variables that one round of the solver may change.
#pragma once

#include "svm/variables.h"

namespace mercer {

struct ScoredPosition {
  double score;
  Index position;
};

// Part of a set are free variables of the last set, which stops the solver from zigzagging
// between sets. The rest are the worst violators: those with the lowest rises and the highest
// falls.
//
// If there are far more violators than places, the worst ones lie together, where the function is
// most wrong. A few moves correct them all, and the round achieves little. So most places then go
// to the worst of an evenly spaced sample, which come from everywhere.
class WorkingSet {
 public:
  explicit WorkingSet(Index variables) : chosen_(variables) {}

  // Returns up to `size` positions below `active`. They are in increasing order.
  Indices select(const Variables& variables, Index active, Index size, const Job& job);

 private:
  Index sample_step(const Variables& variables, Index active, Index size) const;

  // These look at every `step`-th position below `active`. End 0 stands for the lowest rises, and
  // end 1 for the highest falls.
  void add_worst(const Variables& variables, Index active, Index step, Index count, const Job& job);
  void find_lowest(const Variables& variables, Index active, Index step, Index end, Index count);
  void add_candidates(Index end);
  void add(Index position);
  void put_in_order();

  Index rounds_ = 0;
  std::vector<Index> positions_;
  std::vector<Index> last_ids_;
  std::vector<std::uint8_t> chosen_;
  std::array<std::vector<ScoredPosition>, 2> candidates_;
};

}  // namespace mercer
