#include "svm/regional_descent.h"

#include <ranges>

#include "reductions/product.h"
#include "spatial/near_gram.h"
#include "spatial/waves.h"
#include "svm/multiplier.h"
#include "svm/region.h"

namespace mercer {
namespace {

constexpr Index kRegionSize = 1023;  // and the reservoir
constexpr Index kRegionStepsPerVariable = 100;

// The reservoir's room is the sum of a region's bounds, which must not overflow.
constexpr double kLargestBound = 1e300;

// A region is solved until its gap is the first share of what it was, or the second share of the
// whole problem's.
constexpr double kOwnShare = 0.05;
constexpr double kWholeShare = 0.03;

// Regions are solved at once if the kernel between them is at most this share of its largest value.
// It is lowered whenever the gap grows, in case their steps are working against each other.
constexpr double kFirstCoupling = 0.05;

// Shrinking has levels. Each works on the variables whose slack is at most `margin` times the gap,
// until the gap has fallen to kLevelShare or for so many sweeps. Then it updates the others.
struct Level {
  double margin;
  Index sweeps;
};
constexpr std::array kLevels = {Level{1, 30}, Level{0.15, 4}};
constexpr double kLevelShare = 0.25;
constexpr double kMaxActiveShare = 0.7;  // a level that would keep more is left out
constexpr double kRegionMargin = 0.05;

// The descent gives up if the gap has not halved in this many sweeps.
constexpr Index kPatience = 500;

// A gap within this many rounding errors is only noise.
constexpr double kNoisyGap = 8;

// The compliance is estimated to about this share.
constexpr double kComplianceError = 0.01;
constexpr int kSpreadingPasses = 8;

// The changes in β that a gradient has yet to receive.
struct Moves {
  std::vector<Index> rows;
  std::vector<double> changes;

  void make(Variables& variables, Index at, double beta) {
    if (beta == variables.beta[at]) return;
    rows.push_back(variables.row[at]);
    changes.push_back(beta - variables.beta[at]);
    variables.set_beta(at, beta);
  }
};

template <class Scalar>
class RegionalDescent {
 public:
  RegionalDescent(const Submatrix& near, const Source<Scalar>& source, const DualProblem& problem,
                  SolverState& state, double gap)
      : near_(near),
        source_(source),
        problem_(problem),
        state_(state),
        multiplier_(state.variables.threshold(0), gap) {}

  // `all` holds every variable, in spatial order.
  bool run(Variables& all, double tolerance) {
    double best_gap = kInfinity;
    double last_gap = kInfinity;
    bool is_rounding = false;
    for (Index best_sweep = 0; sweeps_ - best_sweep < kPatience && !is_at_limit();) {
      const double gap = gap_of(all);
      const double threshold = multiplier_.threshold();
      const double wanted = tolerance * state_.gap_unit({threshold, threshold});
      target_ = std::max(wanted, rounding_error(all));
      if (is_within(gap, target_)) {
        is_rounding = !is_within(gap, wanted);
        break;
      }
      if (gap < best_gap / 2) std::tie(best_gap, best_sweep) = std::pair(gap, sweeps_);
      if (gap > std::exchange(last_gap, gap) && gap > 2 * best_gap) coupling_ /= 2;
      if (problem_.sum) compliance_.reset();
      descend(all, gap, state_.settings.shrinking ? std::span(kLevels) : std::span<const Level>());
    }
    if (problem_.sum) restore_sum(all);
    return is_rounding;
  }

 private:
  bool is_within(double gap, double target) const {
    return std::max(gap, multiplier_.doubt()) <= target;
  }

  // It stops early enough for the last updates of the gradient to end by the deadline.
  bool is_at_limit() const {
    return state_.effort.steps >= state_.settings.max_steps ||
           (sweeps_ > 0 && Clock::now() + 2 * longest_pass_ >= state_.settings.deadline);
  }

  // The gradient has errors from the kernel values, from β, and from its own rounding.
  double rounding_error(const Variables& all) const {
    const auto [lowest, highest] = std::ranges::minmax(all.beta);
    const double terms =
        kRoundoff<Scalar> * largest_change_ + kRoundoff<double> * std::max(-lowest, highest);
    return kNoisyGap *
           (terms * kernel_bound(near_) + kRoundoff<double> * std::abs(multiplier_.threshold()));
  }

  double slack(const Variables& set, Index at) const {
    return set.slack(at, {multiplier_.threshold(), multiplier_.threshold()});
  }

  double gap_of(const Variables& set, const auto& positions) const {
    Extremes extremes = {multiplier_.threshold(), multiplier_.threshold()};
    for (const Index at : positions) {
      extremes.lowest_rise = std::min(extremes.lowest_rise, set.rise(at));
      extremes.highest_fall = std::max(extremes.highest_fall, set.fall(at));
    }
    require_no_overflow(extremes.gap());
    return extremes.gap();
  }

  double gap_of(const Variables& set) const {
    return gap_of(set, std::views::iota(Index{0}, set.size()));
  }

  void add_to(std::span<double> sums, const Moves& moves, Indices columns) {
    add_product<Scalar>({source_, moves.rows, columns}, moves.changes, sums.data(), state_.job);
  }

  // Takes at least one sweep, and leaves the whole set's gradient current.
  void descend(Variables& set, double gap, std::span<const Level> levels) {
    if (levels.empty()) return sweep(set, gap);
    const Level level = levels.front();
    const double margin = level.margin * std::max(gap, multiplier_.doubt());
    std::vector<Index> active;
    std::vector<Index> parked;
    for (Index at = 0; at < set.size(); ++at)
      (slack(set, at) <= margin ? active : parked).push_back(at);
    if (active.empty() ||
        static_cast<double>(active.size()) > kMaxActiveShare * static_cast<double>(set.size())) {
      return descend(set, gap, levels.subspan(1));
    }

    Variables part = subset_of(set, active);
    const double aim = std::max(target_, kLevelShare * gap);
    const double first_threshold = multiplier_.threshold();
    const Index last_sweep = sweeps_ + level.sweeps;
    do {
      descend(part, gap, levels.subspan(1));
      gap = gap_of(part);
    } while (sweeps_ < last_sweep && !is_within(gap, aim) && !is_at_limit() &&
             std::abs(multiplier_.threshold() - first_threshold) < margin);

    const auto start = Clock::now();
    Moves moves;
    for (Index at = 0; at < part.size(); ++at) {
      moves.make(set, active[at], part.beta[at]);
      set.gradient[active[at]] = part.gradient[at];
    }
    std::vector<double> sums(parked.size());
    add_to(sums, moves, take(set.row, parked));
    for (Index at = 0; at < std::ssize(parked); ++at) set.gradient[parked[at]] += sums[at];
    longest_pass_ = std::max(longest_pass_, Clock::now() - start);
  }

  void sweep(Variables& set, double gap) {
    const auto start = Clock::now();
    std::vector<Index> candidates = all_indices(set.size());
    std::erase_if(candidates, [&](Index at) { return slack(set, at) > kRegionMargin * gap; });
    const auto [regions, waves] = region_waves(near_, take(set.row, candidates), kRegionSize,
                                               coupling_, sweeps_ + 1, state_.job);
    for (const std::vector<Index>& wave : waves) {
      if (is_at_limit()) break;
      std::vector<std::vector<Index>> members;
      members.reserve(wave.size());
      for (const Index region : wave) members.push_back(take(candidates, regions.members(region)));
      solve_wave(set, members, std::max(target_ / 2, kWholeShare * gap));
    }
    ++sweeps_;
    gap = gap_of(set);
    state_.stage_progress.after_sweep(std::max(gap, multiplier_.doubt()), target_);
    if (problem_.sum) {
      if (!compliance_) compliance_ = sum_of(sum_direction(set));
      multiplier_.correct(excess_, *compliance_, gap);
    }
    longest_pass_ = std::max(longest_pass_, Clock::now() - start);
  }

  void solve_wave(Variables& set, std::vector<std::vector<Index>>& regions, double least_target) {
    std::erase_if(regions, [&](Indices region) { return gap_of(set, region) <= least_target; });
    const Index count = std::ssize(regions);
    const Index steps_left = state_.settings.max_steps - state_.effort.steps;
    const Job serial = state_.job.serial();
    std::vector<RegionResult> results(count);
    state_.job.parallel_for(count, [&](Index turn, int) {
      const Indices region = regions[turn];
      const Index steps = std::min(kRegionStepsPerVariable * std::ssize(region),
                                   (steps_left + count - 1 - turn) / count);
      const double target = std::max(least_target, kOwnShare * gap_of(set, region));
      results[turn] = solve_region(source_, set, region, multiplier_.threshold(), target, steps,
                                   state_.settings.deadline, serial);
    });

    Moves moves;
    for (Index turn = 0; turn < count; ++turn) {
      const auto& [moved, beta, steps] = results[turn];
      state_.effort.steps += steps;
      state_.effort.entries_computed += std::ssize(regions[turn]) * std::ssize(regions[turn]);
      for (Index index = 0; index < std::ssize(moved); ++index)
        moves.make(set, moved[index], beta[index]);
    }
    for (const double change : moves.changes) {
      excess_ += change;
      largest_change_ = std::max(largest_change_, std::abs(change));
    }
    add_to(set.gradient, moves, set.row);
  }

  static double sum_of(const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

  // Returns a change in the free variables that raises all their gradients by about 1. Each one's
  // share is the inverse of its row's sum among them, which estimates K⁻¹1.
  std::vector<double> sum_direction(const Variables& set) {
    Moves ones;
    for (Index at = 0; at < set.size(); ++at) {
      if (set.is_free(at)) ones.rows.push_back(set.row[at]);
    }
    ones.changes.assign(ones.rows.size(), 1);
    std::vector<double> sums(ones.rows.size());
    double& error = source_.near()->error;
    const double usual_error = std::exchange(error, kComplianceError * kernel_bound(near_));
    add_to(sums, ones, ones.rows);
    error = usual_error;

    std::vector<double> direction(set.size());
    for (Index at = 0, next = 0; at < set.size(); ++at) {
      const double sum = set.is_free(at) ? sums[next++] : 0;
      direction[at] = sum > 0 ? 1 / sum : 0;
    }
    return direction;
  }

  // Moving along `sum_direction` changes the threshold, but hardly the gap.
  void restore_sum(Variables& all) {
    std::vector<double> direction = sum_direction(all);
    std::vector<double> beta = all.beta;
    for (int pass = 0; pass < kSpreadingPasses; ++pass) {
      const double shift = (problem_.sum.value_or(0) - sum_of(beta)) / sum_of(direction);
      if (!std::isfinite(shift)) break;
      for (Index at = 0; at < all.size(); ++at) {
        const double wanted = beta[at] + shift * direction[at];
        beta[at] = std::clamp(wanted, all.fall_limit(at), all.rise_limit(at));
        if (beta[at] != wanted) direction[at] = 0;
      }
    }
    beta = feasible_near(std::move(beta), all, problem_, {});
    Moves moves;
    for (Index at = 0; at < all.size(); ++at) moves.make(all, at, beta[at]);
    add_to(all.gradient, moves, all.row);
  }

  const Submatrix& near_;
  const Source<Scalar>& source_;
  const DualProblem& problem_;
  SolverState& state_;
  Multiplier multiplier_;
  std::optional<double> compliance_;
  double coupling_ = kFirstCoupling;
  double target_ = 0;
  double excess_ = 0;  // Σβ less its fixed value
  double largest_change_ = 0;
  Index sweeps_ = 0;
  Clock::duration longest_pass_ = {};
};

}  // namespace

bool suits_regions(const Variables& variables) {
  return !variables.has_norm && std::ranges::max(variables.upper) < kLargestBound &&
         std::ranges::min(variables.lower) > -kLargestBound;
}

template <class Scalar>
bool descend_by_regions(const Submatrix& near, const Source<Scalar>& source,
                        const DualProblem& problem, SolverState& state, double tolerance) {
  Variables& variables = state.variables;
  const Extremes extremes = variables.extremes();
  if (extremes.gap() <= tolerance * state.gap_unit(extremes)) return false;

  std::vector<Index> order(variables.size());
  for (Index at = 0; at < variables.size(); ++at) order[variables.row[at]] = at;
  Variables all = subset_of(variables, order);
  const bool is_rounding =
      RegionalDescent<Scalar>(near, source, problem, state, extremes.gap()).run(all, tolerance);
  for (Index at = 0; at < all.size(); ++at) {
    variables.set_beta(order[at], all.beta[at]);
    variables.gradient[order[at]] = all.gradient[at];
  }
  return is_rounding;
}

template bool descend_by_regions(const Submatrix&, const Source<float>&, const DualProblem&,
                                 SolverState&, double);
template bool descend_by_regions(const Submatrix&, const Source<double>&, const DualProblem&,
                                 SolverState&, double);

}  // namespace mercer
