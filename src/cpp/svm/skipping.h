// Moves a dual problem onto a near Gram, once that is sure to save time.
#pragma once

#include "spatial/near_gram.h"
#include "spatial/useful_envelope.h"
#include "svm/path.h"
#include "svm/variables.h"

namespace mercer {

// The solver's products can ignore about this share of the kernel's largest value.
inline constexpr double kNegligibleEntry = 1e-9;

// Ordering the rows costs about as much as this many rows of the matrix. An easy problem needs
// fewer than that in all, so the solver first tries without.
inline constexpr Index kTrialRows = 1000;

class Skipping {
 public:
  Skipping(const Sources& plain, const DualProblem& problem, const Job& job)
      : plain_(plain),
        matrix_(plain.matrix->subset(problem.rows, problem.rows)),
        envelope_(useful_envelope(matrix_, kNegligibleEntry, job)) {}

  bool can_start() const { return envelope_ != nullptr; }
  bool has_started() const { return near_.matrix != nullptr; }

  const Sources& sources() const { return has_started() ? near_ : plain_; }

  // The near Gram may lack a float32 source where the plain one has it.
  void start(Variables& variables, const Job& job) {
    matrix_ = near_gram(matrix_, std::exchange(envelope_, nullptr), job);
    near_.matrix = &matrix_;
    if (plain_.single) near_.single = matrix_.gram->float32_source(job);
    if (plain_.exact || !near_.single) near_.exact = matrix_.gram->float64_source(job);
    variables.row = take(matrix_.rows, variables.id);
  }

  // Lets each later product leave out this much of a gradient.
  void allow(double error) {
    for (NearProduct* product : products()) product->error = error;
  }

  // Returns the number of entries that the products have computed since the last call.
  Index take_entries() {
    Index entries = 0;
    for (NearProduct* product : products()) entries += std::exchange(product->entries, 0);
    return entries;
  }

 private:
  std::vector<NearProduct*> products() const {
    std::vector<NearProduct*> found;
    if (near_.single) found.push_back(near_.single->near());
    if (near_.exact) found.push_back(near_.exact->near());
    return found;
  }

  const Sources& plain_;
  Submatrix matrix_;  // with a row for each variable
  std::shared_ptr<const Envelope> envelope_;
  Sources near_ = {};
};

}  // namespace mercer
