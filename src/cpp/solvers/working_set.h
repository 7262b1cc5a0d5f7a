#pragma once

#include "solvers/variables.h"

namespace mercer {

// Chooses the variables of each sub-problem. Up to half are free variables of the last set, which
// stops the solver from zigzagging between sets. The rest are the worst violators at both ends.
class WorkingSet {
 public:
  explicit WorkingSet(Index variables) : chosen_(variables) {}

  // Up to `size` positions below `active`, the kept ones first.
  Indices select(const Variables& variables, Index active, Index size);

 private:
  template <class Score>
  void add_lowest(Index active, Index count, Score score);
  void add(Index position);

  std::vector<Index> positions_;
  std::vector<Index> last_ids_;
  std::vector<std::uint8_t> chosen_;
  std::vector<std::pair<double, Index>> candidates_;
};

}  // namespace mercer
