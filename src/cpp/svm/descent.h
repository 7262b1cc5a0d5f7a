// The two-level solver, in one precision. A round picks a working set, solves it on its own kernel
// block, and then updates the active gradient with one fused product over the variables that moved.
// β and the gradient are always float64; `Scalar` is the type of the kernel values.
#pragma once

#include <optional>

#include "svm/active_set.h"
#include "svm/inner_smo.h"
#include "svm/state.h"
#include "svm/working_set.h"

namespace mercer {

template <class Scalar>
class Descent {
 public:
  // If float64 checks its result, a run whose rounding errors grow too large stops at once, and
  // loses the gradient.
  Descent(const Source<Scalar>& source, SolverState& state, bool is_checked = false);

  // Sets β, by position, and updates the gradient.
  void move_to(std::span<const double> beta);

  // Until the gap of all variables is within `tolerance`, or something else stops it.
  Stop run(double tolerance);

  bool lost_gradient() const { return lost_gradient_; }

 private:
  std::optional<Stop> reason_to_stop(double gap, double target) const;
  bool is_unbounded(double gap, double largest_linear) const;
  Index working_size() const;
  void solve_working_set(Extremes extremes, double target);
  void record_move(Index at, double before, double diagonal);
  void update_gradient();
  void restore();

  SolverState& state_;
  bool is_checked_;
  Variables& variables_;
  KernelRows<Scalar> kernel_;
  ActiveSet<Scalar> active_;
  WorkingSet working_set_;
  InnerSmo<Scalar> inner_;
  Indices positions_;
  bool block_is_whole_ = false;  // the block is of all active positions, in their order
  Index rounds_ = 0;
  std::vector<Index> moved_;
  std::vector<double> changes_;
  double gradient_error_ = 0;
  bool chases_noise_ = false;
  bool stalled_ = false;
  bool lost_gradient_ = false;
};

}  // namespace mercer
