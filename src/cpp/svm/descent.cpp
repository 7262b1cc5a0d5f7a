#include "svm/descent.h"

namespace mercer {
namespace {

// A working set is solved until its gap is this fraction of the whole problem's.
constexpr double kInnerShare = 0.2;
constexpr Index kInnerStepsPerVariable = 100;

// Newton's method gains further digits cheaply. They are useful if the set holds every active
// variable, so it then goes on to this fraction.
constexpr double kWholeNewtonShare = 1e-3;

constexpr Index kSmallestSet = 256;
constexpr Index kLargestSet = 1024;

// A set that holds all the active variables may be larger. Its block may take up to 16 MB.
template <class Scalar>
constexpr Index kLargestWholeSet = std::is_same_v<Scalar, float> ? 2032 : 1440;

// Convergence is slow once the rounds have passed through the variables this many times. Any set
// may then have kLargestWholeSet variables.
constexpr Index kSlowPasses = 40;

// After this many rounds with CoordinateDescent, a set of all the active variables may have a block
// of 128 MB.
constexpr Index kRoundsOfSweeps = 16;
template <class Scalar>
constexpr Index kLargestSweptSet = std::is_same_v<Scalar, float> ? 5640 : 3990;

// The solver leaves float32 when its estimated gradient error exceeds both this multiple of the
// tolerance and this share of the gap.
constexpr double kMaxFloat32Error = 10;
constexpr double kMaxFloat32Share = 1e-3;

// If the gap is within this multiple of the rounding error and a working set uses all its steps,
// then those steps only follow rounding noise.
constexpr double kNoiseErrors = 8;

// Without bounds, β counts as infinite once its rounding error is this share of the linear term.
// A smaller share is enough if many steps have not brought the gap below that term.
constexpr double kUnboundedError = 1e-4;
constexpr double kHopelessError = 1e-7;
constexpr Index kHopelessSteps = 1'000'000;

}  // namespace

template <class Scalar>
Descent<Scalar>::Descent(const Source<Scalar>& source, SolverState& state, bool is_checked)
    : source_(source),
      state_(state),
      is_checked_(is_checked),
      variables_(state.variables),
      kernel_(source, variables_, state.settings, state.effort, state.job),
      active_(variables_, kernel_),
      working_set_(variables_.size()),
      inner_(state.settings.deadline, state.job) {}

template <class Scalar>
std::optional<Stop> Descent<Scalar>::reason_to_stop(double gap, double target) const {
  require_no_overflow(gap);
  if (gap <= target) return Stop::converged;
  // Where float64 checks the result, a gap below the error is still progress.
  if (stalled_ || (!is_checked_ && gap <= gradient_error_)) return Stop::rounding;
  if (state_.effort.steps >= state_.settings.max_steps) return Stop::step_limit;
  // One round is always allowed, so that every class pair has a model.
  if (state_.effort.steps > 0 && Clock::now() >= state_.settings.deadline) return Stop::time_limit;
  return std::nullopt;
}

template <class Scalar>
void Descent<Scalar>::record_move(Index at, double before, double diagonal) {
  const double beta = variables_.beta[at];
  moved_.push_back(at);
  changes_.push_back(beta - before);
  state_.rounding.weighted_norm_squared += (beta - before) * (beta + before) * diagonal;
  largest_error_ = std::max(largest_error_, kRoundoff<Scalar> * std::abs(beta - before) * diagonal);
  if (squared_moves_) *squared_moves_ += (beta - before) * (beta - before) * diagonal;
}

template <class Scalar>
void Descent<Scalar>::ensure_diagonal(double sum) {
  if (!state_.diagonal.empty()) return;
  state_.set_diagonal(take<double>(kernel_.absolute_diagonal(), variables_.position), sum);
}

template <class Scalar>
void Descent<Scalar>::forget_errors() {
  ensure_diagonal();
  double& norm = state_.rounding.weighted_norm_squared;
  norm = 0;
  for (Index at = 0; at < variables_.size(); ++at) {
    norm += variables_.beta[at] * variables_.beta[at] * state_.diagonal[variables_.id[at]];
  }
  gradient_error_ = largest_error_ = 0;
  // A linear kernel's fresh gradient has almost no error, so only the later moves add any.
  if (source_.linear() != nullptr && variables_.has_bounds()) squared_moves_ = 0;
}

template <class Scalar>
void Descent<Scalar>::move_to(std::span<const double> beta) {
  set_beta(beta);
  rounds_ = 0;
  squared_moves_.reset();
  gradient_error_ = 0;
  if (sweeps_) sweeps_->restart();
}

template <class Scalar>
void Descent<Scalar>::set_beta(std::span<const double> beta) {
  moved_.clear();
  changes_.clear();
  for (Index at = 0; at < variables_.size(); ++at) {
    const double before = variables_.beta[at];
    if (beta[at] == before) continue;
    ensure_diagonal();
    variables_.set_beta(at, beta[at]);
    record_move(at, before, state_.diagonal[variables_.id[at]]);
  }
  update_gradient();
}

template <class Scalar>
Index Descent<Scalar>::free_count() const {
  Index free = 0;
  for (Index at = 0; at < active_.size(); ++at) free += variables_.is_free(at) ? 1 : 0;
  return free;
}

template <class Scalar>
void Descent<Scalar>::sweep(double target) {
  if (block_is_whole_ || !CoordinateDescent<Scalar>::suits(source_, variables_)) return;
  if (free_count() <= kLargestSet) return;
  if (!sweeps_) {
    // With more features than rows, most problems are easy, and sweeps would only slow them.
    const bool is_wide = source_.linear()->terms().front().rows().features >= variables_.size();
    if (is_wide && rounds_ * kLargestSet < kSlowPasses * variables_.size()) return;
    sweeps_.emplace(source_, variables_, state_.job);
    kernel_.drop_cache();  // a sweep moves every variable, and a product needs no rows
  }
  const SweepLimits limits = {target / 2, state_.settings.max_steps, state_.settings.deadline};
  set_beta(sweeps_->run(active_.size(), limits, state_.effort.steps));
}

// A set that holds all the free variables needs the fewest rounds, but its block costs size², which
// has to stay small beside a round's size × active rows of gradient. A hard problem, which has
// already taken many rounds, gets the larger set anyway.
template <class Scalar>
Index Descent<Scalar>::working_size() const {
  const Index active = active_.size();
  const Index free = free_count();
  const Index wanted = std::max(2 * free, variables_.size() / 64);
  const Index affordable = std::max(variables_.size() / 4, rounds_ * 16);
  // Sweeps find the free variables, and Newton's method settles them. A linear kernel has about as
  // many as it has features.
  if (sweeps_ && rounds_ > kRoundsOfSweeps && active <= kLargestSweptSet<Scalar> &&
      4 * active <= 5 * std::min(free, sweeps_->features())) {
    return active;
  }
  const bool is_slow = !sweeps_ && rounds_ * kLargestSet > kSlowPasses * variables_.size();
  const Index size = std::clamp(round_up(std::min(wanted, affordable), 64), kSmallestSet,
                                is_slow ? kLargestWholeSet<Scalar> : kLargestSet);
  // If the set takes in all active variables, its block serves every further round.
  const Index whole = std::min(3 * std::max(size, free) / 2, kLargestWholeSet<Scalar>);
  return active <= whole ? active : size;
}

template <class Scalar>
void Descent<Scalar>::solve_working_set(Extremes extremes, double target) {
  if (!block_is_whole_) {
    const Index wanted = working_size();
    block_is_whole_ = wanted >= active_.size();
    positions_ = working_set_.select(variables_, active_.size(), wanted, state_.job);
    inner_.reserve(std::ssize(positions_));
    kernel_.store_block(positions_, active_.size(), inner_.block(),
                        inner_.stride(std::ssize(positions_)));
  }
  ++rounds_;
  const Indices positions = positions_;
  const Index size = std::ssize(positions);
  std::vector<double> before(size);
  for (Index member = 0; member < size; ++member)
    before[member] = variables_.beta[positions[member]];

  const Index max_steps =
      std::min(kInnerStepsPerVariable * size, state_.settings.max_steps - state_.effort.steps);
  const auto aim = [&](double share) { return std::max(target / 2, share * extremes.gap()); };
  const Targets targets = {.pairs = aim(kInnerShare),
                           .newton = aim(block_is_whole_ ? kWholeNewtonShare : kInnerShare)};
  const Index steps = inner_.solve(variables_, positions, extremes.threshold(), targets, max_steps);
  state_.effort.steps += steps;

  moved_.clear();
  changes_.clear();
  double largest_diagonal = 0;
  double largest_linear = 0;
  for (Index member = 0; member < size; ++member) {
    const Index at = positions[member];
    if (variables_.beta[at] == before[member]) continue;
    const double diagonal = std::abs(inner_.diagonal(member));
    record_move(at, before[member], diagonal);
    largest_diagonal = std::max(largest_diagonal, diagonal);
    largest_linear = std::max(largest_linear, std::abs(variables_.linear[at]));
  }
  // The estimate adds independent errors in the terms of Kβ, where |Kᵢⱼ| ≤ √(KᵢᵢKⱼⱼ), to the
  // rounding of the gradient itself.
  const auto error_of = [&](double squares) {
    return kRoundoff<Scalar> * std::sqrt(std::abs(squares) * largest_diagonal) +
           4 * kRoundoff<double> * largest_linear;
  };
  const double plain_error = error_of(state_.rounding.weighted_norm_squared);
  gradient_error_ = squared_moves_ ? error_of(*squared_moves_) : plain_error;
  largest_error_ = std::max(largest_error_, gradient_error_);
  // β itself is rounded, so even an exact gradient may never close a gap as small as this.
  const bool is_noisy = extremes.gap() <= kNoiseErrors * plain_error;
  noisy_steps_ = (is_checked_ ? 0 : noisy_steps_) + (is_noisy ? steps : 0);
  is_noise_bound_ = noisy_steps_ >= kInnerStepsPerVariable * size;
  stalled_ = moved_.empty() || is_noise_bound_;
}

template <class Scalar>
void Descent<Scalar>::update_gradient() {
  const Index active = active_.size();
  double* gradient = variables_.gradient.data();
  if (block_is_whole_) {
    const WorkingBlock<Scalar> block = {variables_, positions_, inner_.block(),
                                        inner_.stride(active)};
    for (Index index = 0; index < std::ssize(moved_); ++index) {
      block.add_row(moved_[index], changes_[index], gradient);
    }
    return;
  }
  kernel_.add_rows(moved_, changes_, 0, active, active, gradient);
  for (const Index at : moved_) {
    if (!variables_.is_free(at)) kernel_.demote(at);
  }
}

template <class Scalar>
bool Descent<Scalar>::is_unbounded(double gap, double largest_linear) const {
  const bool is_far = state_.effort.steps > kHopelessSteps && gap > largest_linear;
  return !(gradient_error_ <= (is_far ? kHopelessError : kUnboundedError) * largest_linear);
}

template <class Scalar>
void Descent<Scalar>::restore() {
  if (active_.is_whole()) return;
  active_.restore();
  block_is_whole_ = false;
}

template <class Scalar>
Stop Descent<Scalar>::run(double tolerance) {
  const bool has_bounds = variables_.has_bounds();
  double largest_linear = 0;
  for (const double linear : variables_.linear) {
    largest_linear = std::max(largest_linear, std::abs(linear));
  }
  stalled_ = false;
  noisy_steps_ = 0;
  bool shrinks = state_.settings.shrinking;
  while (true) {
    state_.job.check();
    const Extremes extremes = variables_.extremes(active_.size());
    const double target = tolerance * state_.gap_unit(extremes);
    if (const auto stop = reason_to_stop(extremes.gap(), target)) {
      if (active_.is_whole()) return *stop;
      restore();
      // Otherwise the same few variables would follow the noise again.
      if (is_noise_bound_) shrinks = false;
      stalled_ = false;
      continue;
    }
    state_.stage_progress.after_round(variables_, active_.size(), extremes, target,
                                      state_.effort.steps);
    if (shrinks && !block_is_whole_) active_.shrink(extremes);

    solve_working_set(extremes, target);
    if (!has_bounds && is_unbounded(extremes.gap(), largest_linear)) return Stop::unbounded;
    const double allowed = std::max(kMaxFloat32Error * target, kMaxFloat32Share * extremes.gap());
    lost_gradient_ = is_checked_ && (is_noise_bound_ || gradient_error_ > allowed);
    if (lost_gradient_) return Stop::rounding;
    update_gradient();
    sweep(target);

    // Ordinary steps would take far too long to show that β is unbounded.
    if (const double factor = has_bounds ? 1 : best_scale(variables_); factor > 1) {
      restore();
      state_.scale_beta(factor);
    }
  }
}

template class Descent<float>;
template class Descent<double>;

}  // namespace mercer
