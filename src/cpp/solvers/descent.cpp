#include "solvers/descent.h"

namespace mercer {
namespace {

// A working set is solved until its gap is this share of the whole problem's.
constexpr double kInnerShare = 0.25;
constexpr Index kInnerStepsPerVariable = 100;

constexpr Index kSmallestSet = 256;
constexpr Index kLargestSet = 1024;

}  // namespace

template <class Scalar>
Descent<Scalar>::Descent(const Source<Scalar>& source, SolverState& state, double max_error)
    : state_(state),
      max_error_(max_error),
      variables_(state.variables),
      kernel_(source, variables_, state.settings, state.effort, state.job),
      active_(variables_, kernel_),
      working_set_(variables_.size()),
      inner_(std::min(variables_.size(), kLargestSet)) {}

template <class Scalar>
std::optional<Stop> Descent<Scalar>::reason_to_stop(double gap, double target) const {
  require_no_overflow(gap);
  if (gap <= target) return Stop::converged;
  // Where float64 checks the result, a gap below the error is still progress.
  const bool is_checked = max_error_ < kInfinity;
  if (stalled_ || (!is_checked && gap <= gradient_error_)) return Stop::rounding;
  if (state_.effort.steps >= state_.settings.max_steps) return Stop::step_limit;
  // One round is always allowed, so that every class pair has a model.
  if (state_.effort.steps > 0 && Clock::now() >= state_.settings.deadline) return Stop::time_limit;
  return std::nullopt;
}

template <class Scalar>
void Descent<Scalar>::report_progress(double gap) {
  state_.first_gap = std::max(state_.first_gap, gap);
  const double share =
      std::log(state_.first_gap / gap) / std::log(state_.first_gap / state_.settings.tolerance);
  if (share > state_.progress && share < 1) state_.progress = share;
}

// A set that holds all the free variables needs the fewest rounds, but its block costs size², which
// has to stay small beside a round's size × active rows of gradient. Hard problems, which show by
// the rounds that they have taken, get the larger set anyway.
template <class Scalar>
Index Descent<Scalar>::working_size() const {
  const Index active = active_.size();
  Index free = 0;
  for (Index at = 0; at < active; ++at) free += variables_.is_free(at) ? 1 : 0;
  const Index wanted = std::max(2 * free, variables_.size() / 64);
  const Index affordable = std::max(variables_.size() / 4, rounds_ * 16);
  const Index size =
      std::clamp(round_up(std::min(wanted, affordable), 64), kSmallestSet, kLargestSet);
  // Taking in the last few makes the block serve for every further round.
  return active <= std::min(size + size / 2, kLargestSet) ? active : size;
}

template <class Scalar>
void Descent<Scalar>::solve_working_set(Extremes extremes, double target) {
  if (!block_is_whole_) {
    const Index wanted = working_size();
    block_is_whole_ = wanted >= active_.size();
    positions_ = working_set_.select(variables_, active_.size(), wanted);
    kernel_.store_block(positions_, active_.size(), inner_.block(),
                        inner_.stride(std::ssize(positions_)));
  }
  ++rounds_;
  const Indices positions = positions_;
  const Index size = std::ssize(positions);
  std::vector<double> before(size);
  for (Index member = 0; member < size; ++member)
    before[member] = variables_.beta[positions[member]];

  const double threshold = (extremes.lowest_rise + extremes.highest_fall) / 2;
  const Index max_steps =
      std::min(kInnerStepsPerVariable * size, state_.settings.max_steps - state_.effort.steps);
  state_.effort.steps +=
      inner_.solve(variables_, positions, threshold,
                   std::max(target / 2, kInnerShare * extremes.gap()), max_steps);

  moved_.clear();
  changes_.clear();
  double largest_diagonal = 0;
  double largest_linear = 0;
  for (Index member = 0; member < size; ++member) {
    const Index at = positions[member];
    const double beta = variables_.beta[at];
    if (beta == before[member]) continue;
    moved_.push_back(at);
    changes_.push_back(beta - before[member]);
    const double diagonal = std::abs(inner_.diagonal(member));
    state_.weighted_norm_squared += changes_.back() * (beta + before[member]) * diagonal;
    largest_diagonal = std::max(largest_diagonal, diagonal);
    largest_linear = std::max(largest_linear, std::abs(variables_.linear[at]));
  }
  stalled_ = moved_.empty();
  // Independent errors in the terms of Kβ, where |Kᵢⱼ| ≤ √(KᵢᵢKⱼⱼ), and the rounding of g itself.
  gradient_error_ =
      kRoundoff<Scalar> * std::sqrt(std::abs(state_.weighted_norm_squared) * largest_diagonal) +
      4 * kRoundoff<double> * largest_linear;
}

template <class Scalar>
void Descent<Scalar>::update_gradient() {
  const Index active = active_.size();
  double* gradient = variables_.gradient.data();
  if (block_is_whole_) {
    for (Index index = 0; index < std::ssize(moved_); ++index) {
      const Scalar* row = inner_.block() + moved_[index] * inner_.stride(active);
      const double change = changes_[index];
      for (Index at = 0; at < active; ++at) gradient[at] += change * row[at];
    }
    return;
  }
  kernel_.add_rows(moved_, changes_, 0, active, active, gradient);
  for (const Index at : moved_) {
    if (!variables_.is_free(at)) kernel_.demote(at);
  }
}

template <class Scalar>
Stop Descent<Scalar>::run(double target) {
  while (true) {
    state_.job.check();
    const Extremes extremes = variables_.extremes(active_.size());
    if (const auto stop = reason_to_stop(extremes.gap(), target)) {
      if (active_.is_whole()) return *stop;
      active_.restore();
      stalled_ = false;
      block_is_whole_ = false;
      continue;
    }
    report_progress(extremes.gap());
    if (state_.settings.shrinking && !block_is_whole_) {
      active_.shrink(extremes);
    }

    solve_working_set(extremes, target);
    if (gradient_error_ > max_error_) {
      lost_gradient_ = true;
      return Stop::rounding;
    }
    update_gradient();
  }
}

template class Descent<float>;
template class Descent<double>;

}  // namespace mercer
