// Chooses the precision of each problem, and spreads the problems over the threads.
//
// Automatic precision descends on float32 kernel values and then recomputes in float64 the
// gradient of every variable that is near enough to the threshold for the difference to matter.
// If the true gap is still too wide, the descent goes on from the corrected gradient: its steps
// are now small, and so are their errors. Where that does not settle, float64 takes over.
#include "solvers/smo.h"

#include "solvers/float64_check.h"

namespace mercer {
namespace {

// The float32 descent aims a little low, so that its errors seldom cost a second check.
constexpr double kFloat32Aim = 0.9;
constexpr int kMaxFloat32Checks = 4;

// float32 is given up when its estimated gradient error is this many tolerances.
constexpr double kMaxFloat32Error = 10;

// Empty if float64 has to finish the problem.
std::optional<Stop> descend_checked(const Source<float>& single, const Source<double>& exact,
                                    SolverState& state) {
  const double tolerance = state.settings.tolerance;
  Descent<float> descent(single, state, kMaxFloat32Error * tolerance);
  for (int attempt = 0; attempt < kMaxFloat32Checks; ++attempt) {
    const Stop stop = descent.run(kFloat32Aim * tolerance);
    if (descent.lost_gradient()) break;
    const double gap = state.variables.extremes(state.variables.size()).gap();
    const bool at_limit = stop == Stop::step_limit || stop == Stop::time_limit;
    if (at_limit && gap > tolerance) return stop;
    Float64Check check(exact, state);
    if (check.true_gap(single.traits().magnitude) <= tolerance) {
      check.settle_objective();
      return Stop::converged;
    }
    if (at_limit) return stop;
  }
  return std::nullopt;
}

struct Sources {
  std::unique_ptr<Source<float>> single;
  std::unique_ptr<Source<double>> exact;
};

Stop descend(const Sources& sources, SolverState& state) {
  const double tolerance = state.settings.tolerance;
  if (!sources.exact) return Descent<float>(*sources.single, state).run(tolerance);
  if (sources.single) {
    if (const auto stop = descend_checked(*sources.single, *sources.exact, state)) return *stop;
    Float64Check(*sources.exact, state).recompute([](Index) { return true; });
  }
  return Descent<double>(*sources.exact, state).run(tolerance);
}

DualSolution solve(const Sources& sources, const DualProblem& problem,
                   const SolverSettings& settings, Progress& progress, const Job& job) {
  SolverState state = {settings, job, progress, Variables(problem)};
  const Stop stop = descend(sources, state);
  progress = 1;
  const Variables& variables = state.variables;
  require_no_overflow(variables.objective());
  std::vector<double> coef(variables.size());
  for (Index at = 0; at < variables.size(); ++at) coef[variables.id[at]] = variables.beta[at];
  return {.coef = std::move(coef),
          .intercept = variables.intercept(),
          .objective = variables.objective(),
          .gap = variables.extremes(variables.size()).gap(),
          .stop = stop,
          .effort = state.effort};
}

void validate(const Gram& gram, const DualProblem& problem) {
  const auto size = problem.rows.size();
  require(size > 0 && problem.linear.size() == size && problem.lower.size() == size &&
              problem.upper.size() == size,
          "A dual problem needs a row, a linear term and two bounds for each variable.");
  require_within(problem.rows, std::min(gram.rows(), gram.columns()));
}

// Whether each of float32's gradients, squared, is in its range.
bool suits_float32(const DualProblem& problem) {
  const double largest = std::ranges::max(
      problem.linear | std::views::transform([](double value) { return std::abs(value); }));
  return 1e-8 < largest && largest < 1e12;
}

}  // namespace

std::vector<DualSolution> solve_duals(const Gram& gram, std::span<const DualProblem> problems,
                                      const SolverSettings& settings, std::span<Progress> progress,
                                      const Job& job) {
  for (const DualProblem& problem : problems) validate(gram, problem);
  Sources sources;
  if (settings.precision != Precision::float64 && std::ranges::all_of(problems, suits_float32)) {
    sources.single = gram.float32_source(job);
  }
  if (settings.precision != Precision::float32 || !sources.single) {
    sources.exact = gram.float64_source(job);
  }

  const auto size = [&](Index index) { return static_cast<double>(problems[index].rows.size()); };
  std::vector<Index> order = all_indices(std::ssize(problems));
  std::ranges::stable_sort(order, std::greater{}, size);
  double remaining = 0;
  for (const Index index : order) remaining += size(index);

  // A problem that is a large share of what remains would leave threads idle, so it gets them all.
  std::vector<DualSolution> solutions(problems.size());
  Indices waiting = order;
  while (!waiting.empty() &&
         (gram.calls_back() || 2 * job.threads() * size(waiting.front()) > remaining)) {
    const Index index = waiting.front();
    solutions[index] = solve(sources, problems[index], settings, progress[index], job);
    remaining -= size(index);
    waiting = waiting.subspan(1);
  }
  SolverSettings shared = settings;
  shared.cache_bytes /= job.threads();
  job.parallel_for(std::ssize(waiting), [&](Index task, int) {
    const Index index = waiting[task];
    solutions[index] = solve(sources, problems[index], shared, progress[index], job.serial());
  });
  return solutions;
}

}  // namespace mercer
