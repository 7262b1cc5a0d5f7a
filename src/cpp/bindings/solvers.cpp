#include "bindings/common.h"
#include "gram/submatrix.h"
#include "solvers/copies.h"
#include "solvers/smo.h"
#include "solvers/votes.h"

namespace mercer {
namespace {

// (rows, linear, lower, upper, epsilon, balanced)
using ProblemFields =
    std::tuple<Array<Index>, Array<double>, Array<double>, Array<double>, double, bool>;

SolverSettings read_settings(const py::object& settings) {
  const auto field = [&]<class Value>(const char* name, const Value&) {
    return settings.attr(name).cast<Value>();
  };
  constexpr double kForEver = 1e9;
  const std::chrono::duration<double> seconds(std::min(field("seconds", 0.0), kForEver));
  return {
      .tolerance = field("tolerance", 0.0),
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
  constexpr std::array kStopNames = {"converged", "step_limit", "time_limit", "rounding"};
  return py::make_tuple(as_array<double>(solution.coef), solution.intercept, solution.objective,
                        solution.gap, kStopNames.at(static_cast<int>(solution.stop)),
                        solution.effort.steps, solution.effort.entries_computed,
                        solution.effort.entries_from_cache);
}

py::list solve(const Submatrix& matrix, const std::vector<ProblemFields>& fields,
               const py::object& settings, const py::object& on_progress, int threads) {
  require(matrix.rows == matrix.columns, "A dual problem needs a square matrix.");
  std::vector<std::vector<Index>> gram_rows;
  std::vector<DualProblem> problems;
  for (const auto& [rows, linear, lower, upper, epsilon, balanced] : fields) {
    require_within(as_span(rows), std::ssize(matrix.rows));
    gram_rows.push_back(take(matrix.rows, as_span(rows)));
    problems.push_back(
        {gram_rows.back(), as_span(linear), as_span(lower), as_span(upper), epsilon, balanced});
  }
  const SolverSettings solver_settings = read_settings(settings);
  std::vector<Progress> progress(problems.size());
  const auto report = [&] {
    if (on_progress.is_none()) return;
    on_progress(std::accumulate(progress.begin(), progress.end(), 0.0) /
                static_cast<double>(progress.size()));
  };
  std::vector<DualSolution> solutions = without_gil(
      threads,
      [&](const Job& job) {
        return solve_duals(*matrix.gram, problems, solver_settings, progress, job);
      },
      report);
  py::list results;
  for (DualSolution& solution : solutions) {
    results.append(solution_fields(std::exchange(solution, {})));
  }
  return results;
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

py::tuple tally(const Array<double>& decisions, Index classes) {
  require(decisions.ndim() == 2 && classes > 0 && decisions.shape(1) == classes * (classes - 1) / 2,
          "There must be one decision for each pair of classes.");
  const Index rows = decisions.shape(0);
  Array<double> votes({rows, classes});
  Array<double> margins({rows, classes});
  for (auto* totals : {&votes, &margins}) std::fill_n(totals->mutable_data(), totals->size(), 0.0);
  for (Index row = 0; row < rows; ++row) {
    tally_votes(decisions.data(row), classes, votes.mutable_data(row), margins.mutable_data(row));
  }
  return py::make_tuple(votes, margins);
}

}  // namespace

void bind_solvers(py::module_& module) {
  module.def("solve_duals", &solve);
  module.def("spread_over_copies", &spread);
  module.def("tally_votes", &tally);
}

}  // namespace mercer
