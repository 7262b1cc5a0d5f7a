#include "svm/inner_newton.h"

#include "svm/state.h"

namespace mercer {
namespace {

// This is δ as a fraction of the diagonal. It exceeds the noise that rounding the entries adds to
// the eigenvalues.
template <class Scalar>
constexpr double kDamping = std::is_same_v<Scalar, float> ? 4e-6 : 1e-12;

// A free variable starts in the basis if its pivot is this many δ.
constexpr double kIndependent = 10;

// Every operation costs this many multiply-adds beside its arithmetic.
constexpr double kOverhead = 1000;

// Candidates are offered to the factor in batches, whose arithmetic is this many times faster.
constexpr Index kBatch = 192;
constexpr double kBatchSpeedUp = 6;

constexpr Index kLeastAdmitted = 8;

template <class Scalar>
class NewtonSolver {
 public:
  NewtonSolver(WorkingBlock<Scalar> block, std::span<double> change, const Job& job)
      : block_(block),
        variables_(block.variables),
        change_(change),
        job_(job),
        sides_(variables_.has_sum ? variables_.side_count() : 0),
        is_basic_(block.size()) {
    std::vector<double> diagonal(block.size());
    for (Index at = 0; at < block.size(); ++at) diagonal[at] = std::abs(block.row(at)[at]);
    typical_ = median_of_positive(std::move(diagonal));
  }

  NewtonResult solve(NewtonLimits limits) {
    const auto has_time = [&] {
      return result_.work < limits.work && result_.steps < limits.steps &&
             Clock::now() < limits.deadline;
    };
    for (Index member = 0; member < block_.size() && has_time();) {
      for (; member < block_.size() && size() < factor_.size() + kBatch; ++member) {
        if (variables_.is_free(block_.positions[member])) basis_.push_back(candidate(member, true));
      }
      factor_candidates(false);
    }
    for (bool is_first = true; has_time(); is_first = false) {
      result_.converged = !(find_thresholds() > limits.gap);
      if (result_.converged) break;
      if (!is_first) admit_violators();
      prepare_steps();
      while (has_time() && !step()) {
      }
      if (!apply_moves() && !is_first) break;
    }
    return result_;
  }

 private:
  struct Basic {
    Index member;
    Index side;
    double diagonal;
    double low, high;  // between these, its slope has one formula
    double offset;     // that slope minus the gradient
    double applied;    // the β that `change` accounts for
  };

  struct Violator {
    double minus_excess;
    Index member;
    bool rises;
    auto operator<=>(const Violator&) const = default;
  };

  Index size() const { return std::ssize(basis_); }
  double gradient(Index member) const {
    return variables_.gradient[block_.positions[member]] + change_[member];
  }

  void count_work(double work) {
    result_.work += work + kOverhead;
    job_.check();
  }
  double triangle() const { return static_cast<double>(size() * size()) / 2; }

  Basic candidate(Index member, bool rises) const {
    const Index at = block_.positions[member];
    const double beta = variables_.beta[at];
    const bool is_free = variables_.is_free(at);
    return {.member = member,
            .side = variables_.side(at),
            .diagonal = std::abs(block_.row(member)[member]),
            .low = is_free || !rises ? variables_.fall_limit(at) : beta,
            .high = is_free || rises ? variables_.rise_limit(at) : beta,
            .offset = rises ? variables_.rise_offset[at] : variables_.fall_offset[at],
            .applied = beta};
  }

  // Keeps the candidates at the end of the basis: all of them, or only the independent ones.
  void factor_candidates(bool takes_all) {
    const Index old = factor_.size();
    const Index count = size() - old;
    const auto damping = [&](Index member) {
      return kDamping<Scalar> * (std::abs(block_.row(member)[member]) + typical_);
    };
    const auto entry = [&](Index down, Index across) {
      const Basic& a = basis_[down];
      const Basic& b = basis_[across];
      const double tie = sides_ > 0 && a.side == b.side ? typical_ : 0;
      return block_.row(a.member)[b.member] + tie + (down == across ? damping(a.member) : 0);
    };
    const auto accept = [&](Index offer, double pivot) {
      const double least = damping(basis_[old + offer].member);
      if (takes_all) return std::max(std::abs(pivot), least);
      return pivot > kIndependent * least ? pivot : 0;
    };
    const double each = triangle() / kBatchSpeedUp + 32 * static_cast<double>(size()) + kOverhead;
    count_work(triangle() + static_cast<double>(count) * each);
    Index end = old;
    for (const Index offer : factor_.append(count, entry, accept, job_)) {
      is_basic_[basis_[old + offer].member] = true;
      basis_[end++] = basis_[old + offer];
    }
    basis_.resize(end);
  }

  // Finds each side's threshold, and returns the gap.
  double find_thresholds() {
    std::array<Extremes, 2> extremes;
    std::array<double, 2> slopes = {};
    std::array<double, 2> counts = {};
    for (const Basic& basic : basis_) {
      slopes[basic.side] += gradient(basic.member) + basic.offset;
      ++counts[basic.side];
    }
    if (sides_ == 0) extremes[0] = {0, 0};
    for (Index member = 0; member < block_.size(); ++member) {
      const Index at = block_.positions[member];
      auto& [lowest_rise, highest_fall] = extremes[variables_.side(at)];
      lowest_rise = std::min(lowest_rise, variables_.rise(at) + change_[member]);
      highest_fall = std::max(highest_fall, variables_.fall(at) + change_[member]);
    }
    for (Index side = 0; side < sides_; ++side) {
      thresholds_[side] =
          counts[side] > 0 ? slopes[side] / counts[side] : extremes[side].threshold();
    }
    count_work(16.0 * static_cast<double>(block_.size()));
    return std::max(extremes[0].gap(), extremes[1].gap());
  }

  void admit_violators() {
    violators_.clear();
    for (Index member = 0; member < block_.size(); ++member) {
      const Index at = block_.positions[member];
      const double level = thresholds_[variables_.side(at)] - change_[member];
      const double rise = variables_.rise(at) - level;
      const double excess = std::max(-rise, variables_.fall(at) - level);
      if (excess > 0 && !is_basic_[member]) violators_.push_back({-excess, member, rise < 0});
    }
    const Index count = std::min(std::ssize(violators_), kLeastAdmitted + size() / 8);
    std::ranges::partial_sort(violators_, violators_.begin() + count);
    for (const Violator& violator : std::span(violators_).first(count)) {
      basis_.push_back(candidate(violator.member, violator.rises));
    }
    factor_candidates(true);
    count_work(24.0 * static_cast<double>(block_.size()));
  }

  // The columns are L⁻¹ of the downhill slopes, and of each side's indicator.
  void prepare_steps() {
    solved_.setZero(size(), 1 + sides_);
    for (Index index = 0; index < size(); ++index) {
      const Basic& basic = basis_[index];
      solved_(index, 0) = thresholds_[basic.side] - gradient(basic.member) - basic.offset;
      if (sides_ > 0) solved_(index, 1 + basic.side) = 1;
    }
    if (size() == 0) return;
    for (Index column = 0; column <= sides_; ++column) factor_.solve_lower(&solved_(0, column));
    count_work(static_cast<double>(1 + sides_) * triangle());
  }

  void find_direction() {
    std::array<Index, 2> counts = {};
    for (const Basic& basic : basis_) ++counts[basic.side];
    // Gram–Schmidt takes the sides out of the slopes, so that the step keeps their sums.
    auto columns = solved_.topRows(size());
    for (Index column = sides_; column > 0; --column) {
      if (counts[column - 1] == 0) continue;
      const auto side = columns.col(column);
      for (Index other = 0; other < column; ++other) {
        columns.col(other) -= side.dot(columns.col(other)) / side.squaredNorm() * side;
      }
    }
    direction_ = columns.col(0);
    factor_.solve_upper(direction_.data());
    if (sides_ == 0) return;
    // Rounding leaves a small error in those sums, which would add up over the steps. It is
    // subtracted from the variable with the smallest diagonal, since an outlier would magnify it.
    std::array<double, 2> sums = {};
    std::array<Index, 2> least = {-1, -1};
    for (Index index = 0; index < size(); ++index) {
      const Index side = basis_[index].side;
      sums[side] += direction_[index];
      if (least[side] < 0 || basis_[index].diagonal < basis_[least[side]].diagonal)
        least[side] = index;
    }
    for (Index side = 0; side < sides_; ++side) {
      if (least[side] >= 0) direction_[least[side]] -= sums[side];
    }
  }

  // Returns whether it took a full step. If not, the variable that blocked it has left the basis.
  bool step() {
    if (size() == 0) return true;
    find_direction();
    if (!direction_.allFinite()) return true;
    double length = 1;
    Index blocked = -1;
    const auto limit = [&](Index index) {
      return direction_[index] > 0 ? basis_[index].high : basis_[index].low;
    };
    for (Index index = 0; index < size(); ++index) {
      const double room = limit(index) - variables_.beta[block_.positions[basis_[index].member]];
      if (std::abs(room) >= length * std::abs(direction_[index])) continue;
      length = std::abs(room / direction_[index]);
      blocked = index;
    }
    for (Index index = 0; index < size(); ++index) {
      const Basic& basic = basis_[index];
      const Index at = block_.positions[basic.member];
      const double moved = variables_.beta[at] + length * direction_[index];
      variables_.set_beta(
          at, index == blocked ? limit(index) : std::clamp(moved, basic.low, basic.high));
    }
    ++result_.steps;
    count_work(3 * triangle() + 40.0 * static_cast<double>(size()));
    if (blocked < 0) return true;
    solved_.col(0) *= 1 - length;
    factor_.remove(blocked, solved_);
    is_basic_[basis_[blocked].member] = false;
    left_.push_back(basis_[blocked]);
    basis_.erase(basis_.begin() + blocked);
    return false;
  }

  // Brings `change` up to date, and says whether anything moved.
  bool apply_moves() {
    bool any = false;
    for (auto* group : {&basis_, &left_}) {
      for (Basic& basic : *group) {
        const double beta = variables_.beta[block_.positions[basic.member]];
        const double move = beta - std::exchange(basic.applied, beta);
        if (move != 0) block_.add_row(basic.member, move, change_.data());
        any = any || move != 0;
      }
    }
    count_work(static_cast<double>((size() + std::ssize(left_)) * block_.size()));
    left_.clear();
    return any;
  }

  WorkingBlock<Scalar> block_;
  Variables& variables_;
  std::span<double> change_;
  const Job& job_;
  Index sides_;         // the number of sides that have a fixed sum
  double typical_ = 0;  // ρ: the median of the diagonal
  std::array<double, 2> thresholds_ = {};
  std::vector<Basic> basis_;
  std::vector<Basic> left_;
  std::vector<char> is_basic_;
  std::vector<Violator> violators_;
  CholeskyFactor factor_;
  Eigen::VectorXd direction_;
  Eigen::MatrixXd solved_;
  NewtonResult result_;
};

}  // namespace

template <class Scalar>
NewtonResult solve_by_newton(WorkingBlock<Scalar> block, std::span<double> change,
                             NewtonLimits limits, const Job& job) {
  return NewtonSolver<Scalar>(block, change, job).solve(limits);
}

template NewtonResult solve_by_newton(WorkingBlock<float>, std::span<double>, NewtonLimits,
                                      const Job&);
template NewtonResult solve_by_newton(WorkingBlock<double>, std::span<double>, NewtonLimits,
                                      const Job&);

}  // namespace mercer
