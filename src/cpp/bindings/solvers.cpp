// Binds the SVM solver. Python passes problems and stages as tuples, and gets solutions as arrays.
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

// Cuts a problem into those whose arrays it joins.
std::vector<DualProblem> split_problems(const DualProblem& joined, Indices ends,
                                        std::span<const double> norms) {
  require(!ends.empty() && ends.front() > 0 && std::ranges::is_sorted(ends) &&
              (norms.empty() || norms.size() == ends.size()),
          "The ends or the norms do not fit the problems.");
  std::vector<DualProblem> problems(ends.size(), joined);
  for (Index at = 0, begin = 0; at < std::ssize(ends); begin = ends[at++]) {
    const auto cut = [&](auto& values) {
      require(std::ssize(values) == ends.back(), "The ends do not fit the problems' arrays.");
      values = values.subspan(begin, ends[at] - begin);
    };
    DualProblem& problem = problems[at];
    cut(problem.rows);
    for (auto* values : {&problem.linear, &problem.lower, &problem.upper}) cut(*values);
    if (!problem.start.empty()) cut(problem.start);
    problem.norm = norms.empty() ? std::nullopt : std::optional(norms[at]);
  }
  return problems;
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

using Figures = std::array<double, 10>;

Figures figures_of(const DualSolution& solution) {
  const auto real = [](auto whole) { return static_cast<double>(static_cast<Index>(whole)); };
  const auto [steps, computed, cached] = solution.effort;
  return {solution.intercept, solution.epsilon,     solution.objective,  solution.gap,
          solution.gap_unit,  solution.lowest_rise, real(solution.stop), real(steps),
          real(computed),     real(cached)};
}

// Solves every problem on every matrix, along every path. Returns the joined values and the
// figures, which are both indexed by matrix and then by stage.
py::tuple solve(const std::vector<Submatrix>& matrices, const ProblemFields& joined,
                const Array<Index>& ends, const std::optional<Array<double>>& norms,
                const std::vector<std::vector<StageFields>>& path_fields,
                const py::object& settings, const py::object& on_progress, int threads) {
  const std::vector<DualProblem> problems =
      split_problems(read_problem(joined), as_span(ends), span_or_empty(norms));
  std::vector<Path> paths;
  std::ranges::transform(path_fields, std::back_inserter(paths), read_path);
  std::vector<Task> tasks;
  Index stages = 0;
  for (const Path& path : paths) stages += std::ssize(path);
  for (Index matrix = 0; matrix < std::ssize(matrices); ++matrix) {
    for (const DualProblem& problem : problems) {
      for (const Path& path : paths) tasks.push_back({matrix, &problem, &path});
    }
  }
  const SolverSettings solver_settings = read_settings(settings);
  std::vector<Progress> progress(tasks.size());
  const auto report = [&] {
    const auto total = static_cast<double>(std::ssize(matrices) * ends.size() * stages);
    on_progress(std::accumulate(progress.begin(), progress.end(), 0.0) / total);
  };
  auto solutions = without_gil(
      threads,
      [&](const Job& job) { return solve_duals(matrices, tasks, solver_settings, progress, job); },
      report);

  Array<double> values({std::ssize(matrices), stages, as_span(ends).back()});
  Array<double> figures({std::ssize(matrices), stages, ends.size(), std::ssize(Figures{})});
  auto of_task = solutions.begin();
  for (Index matrix = 0; matrix < std::ssize(matrices); ++matrix) {
    for (Index problem = 0; problem < ends.size(); ++problem) {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      const Index size = std::ssize(problems[problem].rows);
      for (Index stage = 0; stage < stages; ++of_task) {
        for (DualSolution& solution : std::exchange(*of_task, {})) {
          solution.values.resize(size);  // an unbounded problem has none
          std::ranges::copy(solution.values,
                            values.mutable_data(matrix, stage, ends.at(problem) - size));
          std::ranges::copy(figures_of(solution), figures.mutable_data(matrix, stage++, problem));
        }
      }
    }
  }
  return py::make_tuple(values, figures);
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
