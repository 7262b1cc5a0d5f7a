// The two-level solver, in one precision. A round picks a working set, solves it on its own kernel
// block, and then updates the active gradient with one fused product over the variables that moved.
// β and the gradient are always float64; `Scalar` is the type of the kernel values.
#pragma once

#include <optional>

#include "svm/coordinate_descent.h"
#include "svm/inner_smo.h"
#include "svm/shrinking.h"
#include "svm/state.h"
#include "svm/working_set.h"

namespace mercer {

template <class Scalar>
class Descent {
 public:
  // `is_checked` says that float64 will check the result. A run then stops as soon as its rounding
  // errors grow too large, and `lost_gradient` says that the gradient must be recomputed.
  Descent(const Source<Scalar>& source, SolverState& state, bool is_checked = false);

  // Sets β, by position, and updates the gradient.
  void move_to(std::span<const double> beta);

  // Runs rounds until the gap of all variables is within `tolerance`, or something else stops it.
  Stop run(double tolerance);

  // Computes the state's diagonal, unless it is known already. `sum` is Σβ.
  void ensure_diagonal(double sum = 0);

  bool lost_gradient() const { return lost_gradient_; }

  // Returns an estimate of the largest rounding error that the gradient has had.
  double largest_error() const { return largest_error_; }

  // Resets the error estimates after the gradient has been computed afresh. Otherwise an outlier
  // that once had a large β would stay in them.
  void forget_errors();

 private:
  std::optional<Stop> reason_to_stop(double gap, double target) const;
  bool is_unbounded(double gap, double largest_linear) const;
  Index working_size() const;
  void solve_working_set(Extremes extremes, double target);
  void record_move(Index at, double before, double diagonal);
  void update_gradient();
  void set_beta(std::span<const double> beta);
  void sweep(double target);
  Index free_count() const;
  void restore();

  const Source<Scalar>& source_;
  SolverState& state_;
  bool is_checked_;
  Variables& variables_;
  KernelRows<Scalar> kernel_;
  ActiveSet<Scalar> active_;
  WorkingSet working_set_;
  InnerSmo<Scalar> inner_;
  std::optional<CoordinateDescent<Scalar>> sweeps_;  // created on first use
  std::optional<double> squared_moves_;              // Σ Δβᵢ²|Kᵢᵢ| since the gradient was exact
  Index noisy_steps_ = 0;
  Indices positions_;
  bool block_is_whole_ = false;  // the block covers all active positions, in their order
  Index rounds_ = 0;
  std::vector<Index> moved_;
  std::vector<double> changes_;
  double gradient_error_ = 0;
  double largest_error_ = 0;
  bool is_noise_bound_ = false;
  bool stalled_ = false;
  bool lost_gradient_ = false;
};

}  // namespace mercer
