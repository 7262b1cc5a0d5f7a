// This file solves the stages of one problem, each in the cheapest precision that is enough.
//
// Automatic precision descends on float32 kernel values and then recomputes in float64 the
// gradient of every variable that is near enough to the threshold for the difference to matter.
// If the true gap is still too wide, the descent goes on from the corrected gradient: its steps
// are now small, and so are their errors. If that does not converge, float64 takes over.
//
// A narrow kernel's problem moves onto a near Gram. It is then solved region by region, and its
// check recomputes every gradient.
#include "svm/path.h"

#include <deque>

#include "svm/feasibility.h"
#include "svm/float64_check.h"
#include "svm/regional_descent.h"
#include "svm/skipping.h"

namespace mercer {
namespace {

// A descent that will be checked aims a little below the tolerance, so that its rounding errors
// seldom make a second check necessary.
constexpr double kCheckedTarget = 0.9;
constexpr int kMaxChecks = 4;

// If every check finds a gap that the descent did not see, the checks' own rounding errors are as
// large as the tolerance. A gap of up to this many tolerances then counts as converged.
constexpr double kRoundingSlack = 3;

// A gradient error below this fraction of the tolerance is ignored.
constexpr double kNegligibleError = 1e-3;

// A gap below this fraction of the threshold is as small as float64 allows.
constexpr double kRoundingGap = 1e-13;

// A `scores_only` stage is solved to this fraction of the spread of Kβ. Its scores are used only in
// statistics whose own noise is larger than that.
constexpr double kScoreAccuracy = 0.2;

// A product on a near Gram may leave out this share of the tolerance. The second share is for the
// regions, whose gradient is computed afresh afterwards.
constexpr double kSkippedShare = 1e-4;
constexpr double kCheckedSkippedShare = 1e-2;

// A snapshot is the state at the end of a stage, indexed by variable id.
struct Snapshot {
  std::vector<double> beta;
  std::vector<double> gradient;
  double epsilon = 0;
  Rounding rounding;
  bool from_float32 = false;
};

class PathSolver {
 public:
  PathSolver(const Sources& plain, const DualProblem& problem, const SolverSettings& settings,
             Progress& progress, const Job& job)
      : skipping_(plain, problem, job),
        problem_(problem),
        settings_(settings),
        state_{settings_, job, progress, Variables(problem, plain.matrix->rows), problem.gap_unit},
        variables_(state_.variables) {
    start_descent(plain.single != nullptr);
  }

  std::vector<DualSolution> solve(const Path& path) {
    std::vector<DualSolution> solutions;
    std::vector<Snapshot> snapshots(path.size());
    for (Index index = 0; index < std::ssize(path); ++index) {
      Stage stage = path[index];
      if (stage.parent && *stage.parent != index - 1) restore(snapshots[*stage.parent]);
      if (stage.scores_only)
        stage.tolerance = std::max(stage.tolerance, kScoreAccuracy * score_spread());
      state_.begin_stage(index);
      begin_stage(stage, index == 0);
      const Stop stop = descend(stage);
      if (stop == Stop::unbounded) {
        solutions.resize(path.size(), {.values = {}, .stop = stop, .effort = state_.effort});
        break;
      }
      solutions.push_back(solution(stage, stop));
      for (Index later = index + 2; later < std::ssize(path); ++later) {
        if (path[later].parent == index && snapshots[index].beta.empty()) {
          snapshots[index] = snapshot();
        }
      }
    }
    state_.progress = static_cast<double>(path.size());
    return solutions;
  }

 private:
  const Sources& sources() const { return skipping_.sources(); }
  double gap_unit() { return state_.gap_unit(variables_.extremes()); }

  void start_descent(bool is_single) {
    single_.reset();
    exact_.reset();
    if (is_single) {
      single_ =
          std::make_unique<Descent<float>>(*sources().single, state_, sources().exact != nullptr);
    } else {
      exact_ = std::make_unique<Descent<double>>(*sources().exact, state_);
    }
  }

  void start_skipping(double tolerance) {
    skipping_.start(variables_, state_.job);
    settings_.caching = Caching::never;  // a cached row would hold mostly negligible entries
    start_descent(single_ && sources().single);
    allow_skipping(kSkippedShare * tolerance);
  }

  // The error is in the gap's unit.
  void allow_skipping(double error) {
    if (!skipping_.has_started()) return;
    skipped_ = error * gap_unit();
    skipping_.allow(skipped_);
  }

  Stop run_rounds(double tolerance) {
    return single_ ? single_->run(tolerance) : exact_->run(tolerance);
  }

  // Returns nothing if the problem takes so much work that skipping will pay.
  std::optional<Stop> run_trial(double tolerance) {
    const Index max_steps = settings_.max_steps;
    const Effort& effort = state_.effort;
    // Cached entries count too, or the result would depend on the cache.
    while (effort.entries_computed + effort.entries_from_cache < kTrialRows * variables_.size()) {
      settings_.max_steps = std::min(max_steps, 2 * effort.steps + kTrialRows);
      const Stop stop = run_rounds(tolerance);
      settings_.max_steps = max_steps;
      if (stop != Stop::step_limit || effort.steps >= max_steps) return stop;
    }
    return std::nullopt;
  }

  Stop run(double tolerance) {
    if (skipping_.can_start()) {
      if (const auto stop = run_trial(tolerance)) return *stop;
      start_skipping(tolerance);
    }
    bool is_rounding = false;
    if (skipping_.has_started() && suits_regions(variables_)) {
      allow_skipping((sources().exact ? kCheckedSkippedShare : kSkippedShare) * tolerance);
      const auto descend = [&](auto& descent, const auto& source) {
        const bool result =
            descend_by_regions(*sources().matrix, source, problem_, state_, tolerance);
        descent.forget_errors();
        return result;
      };
      is_rounding =
          single_ ? descend(*single_, *sources().single) : descend(*exact_, *sources().exact);
    }
    allow_skipping(kSkippedShare * tolerance);
    const Stop stop = is_rounding ? Stop::rounding : run_rounds(tolerance);
    allow_skipping(kSkippedShare * tolerance);
    return stop;
  }

  std::vector<double> by_id(const std::vector<double>& values) const {
    return take<double>(values, variables_.position);
  }

  // Returns the standard deviation of Kβ in the gap's unit, but at most 1.
  double score_spread() const {
    const auto all = [](const std::vector<double>& values) {
      return Eigen::Map<const Eigen::ArrayXd>(values.data(), std::ssize(values));
    };
    const Eigen::ArrayXd scores = all(variables_.gradient) - all(variables_.linear);
    const double spread = std::sqrt((scores - scores.mean()).square().mean());
    return spread > 0 ? std::min(spread / state_.gap_unit({}), 1.0) : 0;
  }

  Snapshot snapshot() const {
    return {by_id(variables_.beta), by_id(variables_.gradient), variables_.epsilon, state_.rounding,
            single_ != nullptr};
  }

  void restore(const Snapshot& snapshot) {
    variables_.beta = take<double>(snapshot.beta, variables_.id);
    variables_.gradient = take<double>(snapshot.gradient, variables_.id);
    variables_.epsilon = snapshot.epsilon;
    state_.rounding = snapshot.rounding;
    if (snapshot.from_float32 && exact_) Float64Check(*sources().exact, state_).recompute_all();
  }

  void move_to(std::span<const double> beta) {
    single_ ? single_->move_to(beta) : exact_->move_to(beta);
  }

  void begin_stage(const Stage& stage, bool is_first) {
    for (Index at = 0; at < variables_.size(); ++at) {
      const Index id = variables_.id[at];
      const double factor =
          stage.scale * (stage.row_weights.empty() ? 1 : stage.row_weights[problem_.rows[id]]);
      variables_.lower[at] = factor == 0 ? 0 : factor * problem_.lower[id];
      variables_.upper[at] = factor == 0 ? 0 : factor * problem_.upper[id];
    }
    variables_.has_norm = variables_.has_norm && is_first;
    variables_.set_epsilon(stage.epsilon.value_or(variables_.epsilon));

    if (const double sum = problem_.sum.value_or(0); variables_.has_norm || sum != 0) {
      single_ ? single_->ensure_diagonal(sum) : exact_->ensure_diagonal(sum);
    }
    const bool has_guess = is_first && !problem_.start.empty();
    const std::vector<double> beta =
        feasible_near(has_guess ? take<double>(problem_.start, variables_.id) : variables_.beta,
                      variables_, problem_, state_.diagonal);
    if (skipping_.can_start() && beta.size() - std::ranges::count(beta, 0) > kTrialRows) {
      start_skipping(stage.tolerance);
    }
    move_to(beta);
    // Otherwise a warm start would spend its steps on the float32 errors of its first gradient.
    if (has_guess && single_ && sources().exact) {
      Float64Check check(*sources().exact, state_);
      if (check.error_bound(sources().single->traits().magnitude) > stage.tolerance)
        check.recompute_all();
    }
    if (!variables_.has_norm && problem_.sum.value_or(0) == 0) {
      state_.scale_beta(best_scale(variables_));
    }
  }

  Stop descend(const Stage& stage) {
    if (!sources().exact) {
      const Stop stop = run(stage.tolerance);
      if (!sources().exact) return stop;  // a near Gram may have needed float64
    }
    if (single_) {
      if (const auto stop = descend_checked(stage)) return *stop;
      start_descent(false);
      Float64Check(*sources().exact, state_).recompute_all();
    }
    return descend_exactly(stage);
  }

  // The errors of the gradient's updates add up. Where they could matter, the gradient is computed
  // afresh, and the descent goes on from it.
  Stop descend_exactly(const Stage& stage) {
    Stop stop = run(stage.tolerance);
    if (stop == Stop::unbounded || stage.scores_only) return stop;
    const double unit = gap_unit();
    const bool is_exact = exact_->largest_error() <= kNegligibleError * stage.tolerance * unit;
    if (is_exact && !skipping_.has_started()) return stop;

    for (int attempt = 1;; ++attempt) {
      Float64Check(*sources().exact, state_).recompute_all();
      exact_->forget_errors();
      if (is_within(stage.tolerance)) return Stop::converged;
      if (stop == Stop::step_limit || stop == Stop::time_limit) return stop;
      if (attempt == kMaxChecks) {
        return is_within(kRoundingSlack * stage.tolerance) ? Stop::converged : Stop::rounding;
      }
      stop = run(kCheckedTarget * stage.tolerance);
      if (stop == Stop::unbounded) return stop;
    }
  }

  // Returns nothing if float64 has to finish the stage.
  std::optional<Stop> descend_checked(const Stage& stage) {
    for (int attempt = 0; attempt < kMaxChecks; ++attempt) {
      const Stop stop = run(kCheckedTarget * stage.tolerance);
      if (!single_ || single_->lost_gradient()) break;
      if (stage.scores_only) return stop;
      const bool at_limit = stop == Stop::step_limit || stop == Stop::time_limit;
      if (at_limit && !is_within(stage.tolerance)) return stop;
      Float64Check check(*sources().exact, state_);
      const double unit = gap_unit();
      if (skipping_.has_started()) {
        check.recompute_all();
      } else {
        check.refine_gap(sources().single->traits().magnitude, stage.tolerance * unit);
      }
      if (is_within(stage.tolerance)) {
        if (!stage.parent) check.refine_objective();
        return Stop::converged;
      }
      if (at_limit) return stop;
    }
    return std::nullopt;
  }

  // Each end of the gap may lack the terms that two products have skipped: those of the check, and
  // of `snap_to_limits`.
  double proven_gap(Extremes extremes) const { return extremes.gap() + 4 * skipped_; }

  bool is_within(double tolerance) {
    const Extremes extremes = variables_.extremes();
    return proven_gap(extremes) <= tolerance * state_.gap_unit(extremes);
  }

  // A row with a huge k(x, x) needs a coefficient so small that it looks like a rounding error. So
  // the snap is undone if it widens the gap.
  void snap_to_limits(double tolerance) {
    const std::vector<double> snapped = snapped_to_limits(variables_);
    if (snapped == variables_.beta) return;
    const Extremes before = variables_.extremes();
    const double allowed = std::max(before.gap(), tolerance * state_.gap_unit(before));
    const Variables unsnapped = variables_;
    move_to(snapped);
    if (variables_.extremes().gap() > allowed) variables_ = unsnapped;
  }

  DualSolution solution(const Stage& stage, Stop stop) {
    snap_to_limits(stage.tolerance);
    const Extremes extremes = variables_.extremes();
    require_no_overflow(variables_.objective());
    state_.effort.entries_computed += skipping_.take_entries();
    // Large weights make the scores so large that their last digits exceed the tolerance.
    const bool is_exact = extremes.gap() <= kRoundingGap * std::abs(extremes.threshold());
    if (stop == Stop::rounding && state_.unit == GapUnit::level && is_exact) stop = Stop::converged;
    std::vector<double> values = by_id(stage.scores_only ? variables_.gradient : variables_.beta);
    if (stage.scores_only)
      std::ranges::transform(values, problem_.linear, values.begin(), std::minus{});
    const double first = variables_.threshold(0);
    const double last = variables_.has_norm ? variables_.threshold(1) : first;
    return {.values = std::move(values),
            .intercept = 0 - (first + last) / 2,
            .epsilon = variables_.epsilon + (last - first) / 2,
            .objective = variables_.objective(),
            .gap = proven_gap(extremes),
            .gap_unit = state_.gap_unit(extremes),
            .lowest_rise = extremes.lowest_rise,
            .stop = stop,
            .effort = state_.effort};
  }

  Skipping skipping_;
  const DualProblem& problem_;
  SolverSettings settings_;
  SolverState state_;
  Variables& variables_;
  double skipped_ = 0;                      // what a product may now leave out of a gradient
  std::unique_ptr<Descent<float>> single_;  // exactly one of these exists
  std::unique_ptr<Descent<double>> exact_;
};

// A variable that every stage holds out would only cost a column of the gradient.
std::vector<Index> used_variables(const DualProblem& problem, const Path& path) {
  std::vector<Index> used = all_indices(std::ssize(problem.rows));
  std::erase_if(used, [&](Index id) {
    return std::ranges::all_of(path, [&](const Stage& stage) {
      return !stage.scores_only && !stage.row_weights.empty() &&
             stage.row_weights[problem.rows[id]] == 0;
    });
  });
  return used;
}

}  // namespace

std::vector<DualSolution> solve_path(const Sources& sources, const DualProblem& problem,
                                     const Path& path, const SolverSettings& settings,
                                     Progress& progress, const Job& job) {
  const std::vector<Index> used = used_variables(problem, path);
  if (used.empty() || used.size() == problem.rows.size()) {
    return PathSolver(sources, problem, settings, progress, job).solve(path);
  }
  const std::vector<Index> rows = take(problem.rows, used);
  DualProblem part = problem;
  part.rows = rows;
  std::deque<std::vector<double>> arrays;
  for (auto* values : {&part.linear, &part.lower, &part.upper, &part.start}) {
    if (!values->empty()) *values = arrays.emplace_back(take<double>(*values, used));
  }
  auto solutions = PathSolver(sources, part, settings, progress, job).solve(path);
  for (DualSolution& solution : solutions) {
    const auto values = std::exchange(solution.values, std::vector<double>(problem.rows.size()));
    for (Index at = 0; at < std::ssize(values); ++at) solution.values[used[at]] = values[at];
  }
  return solutions;
}

}  // namespace mercer
