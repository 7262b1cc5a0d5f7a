// An active-set Newton method on a working set's block, used when SMO converges slowly.
//
// At a large C, the free variables' matrix is nearly singular, and the way to the optimum moves
// many of them at once. So a basis of variables takes Newton steps together. A variable that
// reaches a limit leaves the basis. After a full step, the worst violators join it.
//
// The model's matrix is H = K + ρ·[same side] + δ·I on the basis. The second term is zero along any
// step that keeps the sums, and δ makes the step along a flat direction long but finite, so that it
// ends at a limit. Since H is definite and at least K, every step descends. An indefinite K has
// negative pivots, and flipping their signs only adds to the diagonal.
#pragma once

#include "svm/cholesky_factor.h"
#include "svm/variables.h"

namespace mercer {

// This is K[positions, positions], with the variables that it belongs to.
template <class Scalar>
struct WorkingBlock {
  Variables& variables;
  Indices positions;
  const Scalar* values;
  Index stride;

  Index size() const { return std::ssize(positions); }
  const Scalar* row(Index member) const { return values + member * stride; }

  // sums += weight · K[member, :].
  void add_row(Index member, double weight, double* sums) const {
    const Scalar* from = row(member);
    for (Index at = 0, count = size(); at < count; ++at) sums[at] += weight * from[at];
  }
};

struct NewtonLimits {
  double gap;
  Index steps;
  double work;
  Clock::time_point deadline;
};

struct NewtonResult {
  bool converged = false;
  Index steps = 0;
  double work = 0;  // in multiply-adds
};

// Changes β until the block's gap is within its limit, or another limit is reached.
// On entry and on return, the true gradient is the stored one plus `change`.
template <class Scalar>
NewtonResult solve_by_newton(WorkingBlock<Scalar> block, std::span<double> change,
                             NewtonLimits limits, const Job& job);

}  // namespace mercer
