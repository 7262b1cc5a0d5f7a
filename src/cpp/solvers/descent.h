// The two-level solver, in one precision. A round picks a working set, solves it on its own kernel
// block, and then updates the active gradient with one fused product over the variables that moved.
// β and the gradient are always float64; `Scalar` is the type of the kernel values.
#pragma once

#include <optional>

#include "solvers/active_set.h"
#include "solvers/inner_smo.h"
#include "solvers/working_set.h"

namespace mercer {

// What carries over when one precision hands a problem to the next.
struct SolverState {
  const SolverSettings& settings;
  const Job& job;
  Progress& progress;
  Variables variables;
  Effort effort = {};
  double first_gap = 0;
  double weighted_norm_squared = 0;  // Σ βᵢ²|Kᵢᵢ|, which sets the gradient's rounding error
  double observed_variance = 0;      // of that error: the most that any check has seen
};

inline void require_no_overflow(double value) {
  require(std::isfinite(value),
          "The solver overflowed. Scale the features or targets, or lower C.");
}

template <class Scalar>
class Descent {
 public:
  // If the gradient's rounding error passes `max_error`, a run stops at once and loses it.
  Descent(const Source<Scalar>& source, SolverState& state, double max_error = kInfinity);

  // Until the gap of all variables is at most `target`, or something else stops it.
  Stop run(double target);

  bool lost_gradient() const { return lost_gradient_; }

 private:
  std::optional<Stop> reason_to_stop(double gap, double target) const;
  Index working_size() const;
  void solve_working_set(Extremes extremes, double target);
  void update_gradient();
  void report_progress(double gap);

  SolverState& state_;
  double max_error_;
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
  bool stalled_ = false;
  bool lost_gradient_ = false;
};

}  // namespace mercer
