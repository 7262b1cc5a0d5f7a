#include "svm/inner_smo.h"

namespace mercer {
namespace {

// Pair steps count as slow once each variable has had this many.
constexpr Index kFastStepsPerVariable = 3;

// Newton's method is tried when the slow steps have used half of its expected cost, and it may use
// twice that cost. A failure raises the expected cost, so the work that either method wastes is a
// bounded fraction of the other's.
constexpr double kLeastCostInStepsPerVariable = 8;
constexpr double kCostGrowth = 4;

// This finds the largest value in a run of packets, and its first index.
template <class Scalar>
class ArgMax {
  using P = Packet<Scalar>;

 public:
  void add(P scores) {
    best_place_ = {best_.raw < scores.raw ? place_.raw : best_place_.raw};
    best_ = max(best_, scores);
    place_ = place_ + P::all(P::kSize);
  }

  Scalar score() const { return best_.largest(); }

  Index place() const {
    return static_cast<Index>(select(best_ < P::all(score()), place_, best_place_).smallest());
  }

 private:
  P best_ = P::all(-std::numeric_limits<Scalar>::infinity());
  P place_ = P::lane_numbers();
  P best_place_ = P::zero();
};

}  // namespace

template <class Scalar>
void InnerSmo<Scalar>::reserve(Index size) {
  if (size <= capacity_) return;
  capacity_ = size;
  block_ = {};  // so that the old block and the new are never both held
  block_ = Buffer<Scalar>(size * stride(size));
  for (auto* line : {&diagonal_, &change_}) *line = Buffer<Scalar>(stride(size));
  for (auto* lines : {&rise_, &fall_}) *lines = Buffer<Scalar>(2 * stride(size));
}

// The stride is an odd number of cache lines, so that a column does not fall into one cache set.
template <class Scalar>
Index InnerSmo<Scalar>::stride(Index size) {
  constexpr Index kLine = 64 / kBytes<Scalar>;
  return (ceil_div(size, kLine) | 1) * kLine;
}

template <class Scalar>
void InnerSmo<Scalar>::load_slopes(Index member) {
  const Index at = positions_[member];
  const Index slot = variables_->side(at) * width_ + member;
  rise_[slot] = static_cast<Scalar>(variables_->rise(at) - threshold_);
  fall_[slot] = static_cast<Scalar>(variables_->fall(at) - threshold_);
}

template <class Scalar>
void InnerSmo<Scalar>::load() {
  const Index size = std::ssize(positions_);
  width_ = round_up(size, P::kSize);
  stride_ = stride(size);
  std::fill_n(change_.data(), width_, Scalar{0});
  std::fill_n(diagonal_.data(), width_, Scalar{0});
  std::fill_n(rise_.data(), 2 * width_, std::numeric_limits<Scalar>::infinity());
  std::fill_n(fall_.data(), 2 * width_, -std::numeric_limits<Scalar>::infinity());
  for (Index member = 0; member < size; ++member) {
    Scalar* values = block_.data() + member * stride_;
    std::fill(values + size, values + width_, Scalar{0});
    diagonal_[member] = values[member];
    load_slopes(member);
  }
}

template <class Scalar>
Scalar InnerSmo<Scalar>::move(Index member, double limit, double distance) {
  const Index at = positions_[member];
  const double old = variables_->beta[at];
  // Landing within rounding of the limit would leave a variable that only looks free.
  const double rounding = 4 * kRoundoff<double> * std::abs(old);
  const bool arrives = distance >= std::abs(limit - old) - rounding;
  variables_->set_beta(at, arrives ? limit : old + std::copysign(distance, limit - old));
  load_slopes(member);
  return static_cast<Scalar>(variables_->beta[at] - old);
}

template <class Scalar>
[[gnu::flatten]] Index InnerSmo<Scalar>::solve_in_pairs(double target, Index max_steps) {
  const Index width = width_;
  const Scalar* diagonal = diagonal_.data();
  const Index sides = variables_->side_count();
  Scalar* change = change_.data();
  Index up = 0;
  Index down = 0;
  Scalar up_move = 0;
  Scalar down_move = 0;
  Index steps = 0;
  for (Index side = 0, converged_sides = 0; converged_sides < sides; side = sides - 1 - side) {
    const Scalar* rise = rise_.data() + side * width;
    const Scalar* fall = fall_.data() + side * width;
    ArgMax<Scalar> steepest;
    const Scalar* up_row = row(up);
    const Scalar* down_row = row(down);
    for (Index at = 0; at < width; at += P::kSize) {
      P moved = multiply_add(P::all(up_move), P::load(up_row + at), P::load(change + at));
      moved = multiply_add(P::all(down_move), P::load(down_row + at), moved);
      moved.store(change + at);
      steepest.add(P::zero() - (moved + P::load(rise + at)));
    }
    if (steps == max_steps) break;
    up_move = down_move = 0;
    ++converged_sides;
    up = steepest.place();
    up_row = row(up);

    ArgMax<Scalar> best_gain;
    const P minus_rise = P::all(steepest.score());
    const P up_diagonal = P::all(diagonal[up]);
    const P min_curvature = P::all(static_cast<Scalar>(kMinCurvature));
    const auto gaps = [=](Index at) {
      return max(P::load(change + at) + P::load(fall + at) + minus_rise, P::zero());
    };
    for (Index at = 0; at < width; at += P::kSize) {
      const P gap = gaps(at);
      const P curvature =
          multiply_add(P::all(-2), P::load(up_row + at), up_diagonal + P::load(diagonal + at));
      best_gain.add(gap * gap * max(curvature, min_curvature).rough_reciprocal());
    }
    if (best_gain.place() >= std::ssize(positions_)) continue;
    down = best_gain.place();
    const double gap = change[down] + fall[down] + steepest.score();
    if (!(gap > target)) {  // another partner may still have a wider gap
      P widest = P::zero();
      for (Index at = 0; at < width; at += P::kSize) widest = max(widest, gaps(at));
      if (!(widest.largest() > target)) continue;
    }

    const double up_limit = variables_->rise_limit(positions_[up]);
    const double down_limit = variables_->fall_limit(positions_[down]);
    const double curvature = double{diagonal[up]} + diagonal[down] - 2.0 * up_row[down];
    const double distance = std::min({gap / std::max(curvature, kMinCurvature),
                                      up_limit - variables_->beta[positions_[up]],
                                      variables_->beta[positions_[down]] - down_limit});
    if (!(distance > 0)) continue;
    up_move = move(up, up_limit, distance);
    down_move = move(down, down_limit, distance);
    converged_sides = 0;
    ++steps;
  }
  return steps;
}

template <class Scalar>
[[gnu::flatten]] Index InnerSmo<Scalar>::solve_singly(double target, Index max_steps) {
  const Index width = width_;
  const Scalar* diagonal = diagonal_.data();
  const Scalar* rise = rise_.data();
  const Scalar* fall = fall_.data();
  Scalar* change = change_.data();
  Index member = 0;
  Scalar last_move = 0;
  for (Index steps = 0;; ++steps) {
    ArgMax<Scalar> best_gain;
    P lowest_rise = P::zero();
    P highest_fall = P::zero();
    const Scalar* last_row = row(member);
    const P min_curvature = P::all(static_cast<Scalar>(kMinCurvature));
    for (Index at = 0; at < width; at += P::kSize) {
      const P moved = multiply_add(P::all(last_move), P::load(last_row + at), P::load(change + at));
      moved.store(change + at);
      const P rises = min(moved + P::load(rise + at), P::zero());
      const P falls = max(moved + P::load(fall + at), P::zero());
      lowest_rise = min(lowest_rise, rises);
      highest_fall = max(highest_fall, falls);
      const P slope = falls - rises;
      best_gain.add(slope * slope * max(P::load(diagonal + at), min_curvature).rough_reciprocal());
    }
    if (!(highest_fall.largest() - lowest_rise.smallest() > target) || steps == max_steps) {
      return steps;
    }
    member = best_gain.place();
    if (member >= std::ssize(positions_)) return steps;

    const Index at = positions_[member];
    const bool rises = change[member] + rise[member] < 0;
    const double slope = rises ? -(change[member] + rise[member]) : change[member] + fall[member];
    if (!(slope > 0)) return steps;
    last_move = move(member, rises ? variables_->rise_limit(at) : variables_->fall_limit(at),
                     slope / std::max<double>(diagonal[member], kMinCurvature));
  }
}

template <class Scalar>
NewtonResult InnerSmo<Scalar>::try_newton(double target, Index max_steps) {
  const WorkingBlock<Scalar> block = {*variables_, positions_, block_.data(), stride_};
  std::vector<double> change(block.size());
  for (Index member = 0; member < block.size(); ++member) {
    const double move = variables_->beta[positions_[member]] - start_[member];
    if (move != 0) block.add_row(member, move, change.data());
  }
  const auto result =
      solve_by_newton(block, change, {target, max_steps, 2 * newton_cost_, deadline_}, job_);
  slow_work_ = 0;
  newton_cost_ = result.converged ? result.work : kCostGrowth * newton_cost_;
  for (Index member = 0; member < block.size(); ++member) {
    change_[member] = static_cast<Scalar>(change[member]);
    load_slopes(member);
  }
  return result;
}

template <class Scalar>
Index InnerSmo<Scalar>::solve(Variables& variables, Indices positions, double threshold,
                              Targets targets, Index max_steps) {
  variables_ = &variables;
  positions_ = positions;
  threshold_ = variables.has_sum ? threshold : 0;
  load();
  start_ = take<double>(variables.beta, positions);
  const Index size = std::ssize(positions);
  // This is the work of one step for each variable, in the multiply-adds that Newton's method
  // counts.
  const auto run_work = static_cast<double>(size * (kBytes<Scalar> * size + 500));
  newton_cost_ = std::max(newton_cost_, kLeastCostInStepsPerVariable * run_work);
  Index steps = 0;
  for (Index run = kFastStepsPerVariable * size; steps < max_steps; run = size) {
    job_.check();
    run = std::min(run, max_steps - steps);
    const Index taken =
        variables.has_sum ? solve_in_pairs(targets.pairs, run) : solve_singly(targets.pairs, run);
    steps += taken;
    if (taken < run || steps == max_steps || Clock::now() >= deadline_) break;
    slow_work_ += run_work;
    if (2 * slow_work_ < newton_cost_) continue;
    const NewtonResult result = try_newton(targets.newton, max_steps - steps);
    steps += result.steps;
    if (result.converged) break;
  }
  return steps;
}

template class InnerSmo<float>;
template class InnerSmo<double>;

}  // namespace mercer
