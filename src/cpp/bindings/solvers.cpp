// Binds the SVM solver. Python passes problems and stages as tuples, and gets solutions as tuples.
#include "bindings/common.h"
#include "gram/submatrix.h"
#include "loops/copies.h"
#include "svm/kernel_rows.h"
#include "svm/tasks.h"

namespace mercer {
namespace {

// These tuples hold the fields of DualProblem and of Stage, in order.
using ProblemFields = std::tuple<Array<Index>, Array<double>, Array<double>, Array<double>, double,
                                 std::optional<double>, std::optional<double>,
                                 std::optional<Array<double>>, std::string>;
using StageFields = std::tuple<double, std::optional<Index>, double, std::optional<Array<double>>,
                               std::optional<double>, bool>;

std::span<const double> span_or_empty(const std::optional<Array<double>>& array) {
  return array ? as_span(*array) : std::span<const double>();
}

DualProblem read_problem(const ProblemFields& fields) {
  const auto& [rows, linear, lower, upper, epsilon, sum, norm, start, unit] = fields;
  const auto gap_unit = by_name<GapUnit>(
      unit, {{"one", GapUnit::one}, {"margin", GapUnit::margin}, {"level", GapUnit::level}});
  return {as_span(rows), as_span(linear),      as_span(lower), as_span(upper), epsilon, sum,
          norm,          span_or_empty(start), gap_unit};
}

Path read_path(const std::vector<StageFields>& fields) {
  Path path;
  for (const auto& [tolerance, parent, scale, row_weights, epsilon, scores_only] : fields) {
    path.push_back({tolerance, parent, scale, span_or_empty(row_weights), epsilon, scores_only});
  }
  return path;
}

SolverSettings read_settings(const py::object& settings) {
  const auto field = [&]<class Value>(const char* name, const Value&) {
    return settings.attr(name).cast<Value>();
  };
  constexpr double kForEver = 1e9;
  const std::chrono::duration<double> seconds(std::min(field("seconds", 0.0), kForEver));
  return {
      .max_steps = field("max_steps", Index{}),
      .deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(seconds),
      .cache_bytes = field("cache_bytes", Index{}),
      .caching = by_name<Caching>(
          field("caching", std::string()),
          {{"auto", Caching::automatic}, {"always", Caching::always}, {"never", Caching::never}}),
      .precision =
          by_name<Precision>(field("precision", std::string()), {{"auto", Precision::automatic},
                                                                 {"float32", Precision::float32},
                                                                 {"float64", Precision::float64}}),
      .shrinking = field("shrinking", false)};
}

py::tuple solution_fields(const DualSolution& solution) {
  constexpr std::array kStopNames = {"converged", "step_limit", "time_limit", "rounding",
                                     "unbounded"};
  return py::make_tuple(as_array<double>(solution.values), solution.intercept, solution.epsilon,
                        solution.objective, solution.gap, solution.gap_unit, solution.lowest_rise,
                        kStopNames.at(static_cast<int>(solution.stop)), solution.effort.steps,
                        solution.effort.entries_computed, solution.effort.entries_from_cache);
}

// Solves every problem on every matrix, along every path. The solutions are listed by matrix, then
// by problem, path and stage.
py::list solve(const std::vector<Submatrix>& matrices,
               const std::vector<ProblemFields>& problem_fields,
               const std::vector<std::vector<StageFields>>& path_fields, const py::object& settings,
               const py::object& on_progress, int threads) {
  std::vector<DualProblem> problems;
  std::vector<Path> paths;
  std::ranges::transform(problem_fields, std::back_inserter(problems), read_problem);
  std::ranges::transform(path_fields, std::back_inserter(paths), read_path);
  std::vector<Task> tasks;
  double stages = 0;
  for (Index matrix = 0; matrix < std::ssize(matrices); ++matrix) {
    for (const DualProblem& problem : problems) {
      for (const Path& path : paths) {
        tasks.push_back({matrix, &problem, &path});
        stages += static_cast<double>(path.size());
      }
    }
  }
  const SolverSettings solver_settings = read_settings(settings);
  std::vector<Progress> progress(tasks.size());
  const auto report = [&] {
    on_progress(std::accumulate(progress.begin(), progress.end(), 0.0) / stages);
  };
  auto solutions = without_gil(
      threads,
      [&](const Job& job) { return solve_duals(matrices, tasks, solver_settings, progress, job); },
      report);
  py::list results;
  for (std::vector<DualSolution>& of_task : solutions) {
    for (const DualSolution& solution : std::exchange(of_task, {})) {
      results.append(solution_fields(solution));
    }
  }
  return results;
}

bool is_worth_caching(const Submatrix& matrix, int threads) {
  return without_gil(
      threads, [&](const Job& job) { return should_cache(*matrix.gram->float64_source(job), {}); });
}

// `coef` has a column for each merged row, and the result has one for each copy.
Array<double> spread(const Array<double>& coef, const Array<Index>& starts,
                     const Array<double>& bounds) {
  std::vector<Index> edges(starts.data(), starts.data() + starts.size());
  edges.push_back(bounds.size());
  require(coef.ndim() == 2 && coef.shape(1) == starts.size() && edges.front() == 0 &&
              std::ranges::is_sorted(edges),
          "The coefficients do not fit the groups of copies.");
  Array<double> shares({coef.shape(0), bounds.size()});
  const auto merged = coef.unchecked<2>();
  for (Index row = 0; row < coef.shape(0); ++row) {
    double* line = shares.mutable_data() + row * bounds.size();
    for (Index group = 0; group < starts.size(); ++group) {
      const Index first = edges[group];
      spread_over_copies(merged(row, group),
                         as_span(bounds).subspan(first, edges[group + 1] - first), line + first);
    }
  }
  return shares;
}

}  // namespace

void bind_solvers(py::module_& module) {
  module.def("solve_duals", &solve);
  module.def("spread_over_copies", &spread);
  module.def("is_worth_caching", &is_worth_caching);
}

}  // namespace mercer
