// Chooses the working set, which holds the variables that one round of the solver may change.
#pragma once

#include "svm/variables.h"

namespace mercer {

// Up to half of a set are free variables of the last set, which stops the solver from zigzagging
// between sets. The rest are the worst violators: those with the lowest rises and the highest
// falls.
class WorkingSet {
 public:
  explicit WorkingSet(Index variables) : chosen_(variables) {}

  // Returns up to `size` positions below `active`. Those kept from the last set come first.
  Indices select(const Variables& variables, Index active, Index size, const Job& job);

 private:
  using Candidate = std::pair<double, Index>;

  // End 0 stands for the lowest rises, and end 1 for the highest falls.
  void find_lowest(const Variables& variables, Index active, Index end, Index count);
  void add_candidates(Index end);
  void add(Index position);

  std::vector<Index> positions_;
  std::vector<Index> last_ids_;
  std::vector<std::uint8_t> chosen_;
  std::array<std::vector<Candidate>, 2> candidates_;
};

}  // namespace mercer
