// This file chooses the precision of the tasks' kernel values, and assigns the tasks to threads.
#include "svm/tasks.h"

#include <ranges>

#include "reductions/tabulated.h"
#include "svm/kernel_rows.h"
#include "svm/path.h"

namespace mercer {
namespace {

// Every task computes at least about this many kernel rows, or all of them if it has fewer.
constexpr Index kMinComputedRows = 256;

void validate(const Submatrix& matrix, const DualProblem& problem, const Path& path) {
  const auto size = problem.rows.size();
  require(matrix.rows == matrix.columns, "A dual problem needs a square matrix.");
  require(size > 0 && problem.linear.size() == size && problem.lower.size() == size &&
              problem.upper.size() == size &&
              (problem.start.empty() || problem.start.size() == size),
          "A dual problem needs a row, a linear term and two bounds for each variable.");
  require_within(problem.rows, std::ssize(matrix.rows));
  for (Index index = 0; index < std::ssize(path); ++index) {
    const Stage& stage = path[index];
    require(stage.row_weights.empty() || stage.row_weights.size() == matrix.rows.size(),
            "A stage needs a weight for each row.");
    require(index == 0 ? !stage.parent : stage.parent >= 0 && stage.parent < index,
            "Each stage but the first starts from an earlier one.");
  }
}

// Returns whether each squared gradient is in float32's range. A problem without bounds needs
// float64, which alone can tell a narrow margin from no margin.
bool suits_float32(const DualProblem& problem, double magnitude) {
  const double largest_linear = std::ranges::max(
      problem.linear | std::views::transform([](double value) { return std::abs(value); }));
  const double mass = problem.norm.value_or(problem.sum.value_or(0));
  const double largest = largest_linear > 0 ? largest_linear : mass * magnitude;
  return 1e-8 < largest && largest < 1e12 && std::ranges::max(problem.upper) < kInfinity;
}

Sources choose_sources(const Submatrix& matrix, std::span<const Task> tasks, Precision precision,
                       const Job& job) {
  Sources sources = {.matrix = &matrix, .single = nullptr, .exact = nullptr};
  // A small problem is one block, which costs no more in float64 than its check would.
  const auto is_small = [](const Task& task) {
    return std::ssize(task.problem->rows) <= kMinComputedRows;
  };
  if (precision == Precision::automatic && std::ranges::all_of(tasks, is_small)) {
    precision = Precision::float64;
  }
  if (precision != Precision::float64) sources.single = matrix.gram->float32_source(job);
  for (const Task& task : tasks) {
    if (sources.single && !suits_float32(*task.problem, sources.single->traits().magnitude)) {
      sources.single.reset();
    }
  }
  if (precision != Precision::float32 || !sources.single) {
    sources.exact = matrix.gram->float64_source(job);
  }
  return sources;
}

// Many small tasks, such as the pairs of many classes, would each compute the same rows again.
// Where that is expensive and there is room, the matrix is computed once for all of them.
template <class Scalar>
void share_rows(std::unique_ptr<Source<Scalar>>& source, const Submatrix& matrix,
                std::span<const Task> tasks, SolverSettings& settings, const Job& job) {
  if (!source || tasks.size() == 1 || !should_cache<Scalar>(*source, settings)) return;
  const Index rows = std::ssize(matrix.rows);
  Index entries = 0;
  for (const Task& task : tasks) {
    const Index size = std::ssize(task.problem->rows);
    entries += size * std::min(size, kMinComputedRows);
  }
  const Index table = Tabulated<Scalar>::entry_count(rows);
  if (entries < 2 * table || table > settings.cache_bytes / kBytes<Scalar>) return;
  source = std::make_unique<Tabulated<Scalar>>(std::move(source), matrix, job);
  settings.cache_bytes -= table * kBytes<Scalar>;
}

}  // namespace

std::vector<std::vector<DualSolution>> solve_duals(std::span<const Submatrix> matrices,
                                                   std::span<const Task> tasks,
                                                   const SolverSettings& settings,
                                                   std::span<Progress> progress, const Job& job) {
  for (const Task& task : tasks) validate(matrices[task.matrix], *task.problem, *task.path);
  std::vector<Sources> sources;
  for (const Submatrix& matrix : matrices) {
    sources.push_back(choose_sources(matrix, tasks, settings.precision, job));
  }
  SpareChunks spare_chunks;
  SolverSettings rest = settings;
  rest.spare_chunks = tasks.size() > 1 ? &spare_chunks : nullptr;
  if (matrices.size() == 1) {
    share_rows(sources[0].single, matrices[0], tasks, rest, job);
    share_rows(sources[0].exact, matrices[0], tasks, rest, job);
  }
  const bool calls_back = std::ranges::any_of(
      sources, [](const Sources& each) { return each.exact && each.exact->traits().calls_back; });

  const auto size = [&](Index index) { return std::ssize(tasks[index].problem->rows); };
  std::vector<Index> order = all_indices(std::ssize(tasks));
  std::ranges::stable_sort(order, std::greater{}, size);
  std::vector<double> costs;
  costs.reserve(order.size());
  for (const Index index : order) costs.push_back(static_cast<double>(size(index) * size(index)));
  // The first tasks are the largest that can run together, so their shares fill the cache's memory.
  const Index at_once = std::min<Index>(calls_back ? 1 : job.threads(), std::ssize(tasks));
  const double together = std::accumulate(costs.begin(), costs.begin() + at_once, 0.0);

  std::vector<std::vector<DualSolution>> solutions(tasks.size());
  const auto solve = [&](Index turn, const Job& team) {
    const Index index = order[turn];
    const auto [matrix, problem, path] = tasks[index];
    SolverSettings own = rest;
    const double share = std::max(costs[turn], costs[at_once - 1]) / together;
    if (share < 1)
      own.cache_bytes = static_cast<Index>(share * static_cast<double>(rest.cache_bytes));
    solutions[index] = solve_path(sources[matrix], *problem, *path, own, progress[index], team);
  };
  if (calls_back || (tasks.size() == 1 && size(0) <= kMinComputedRows)) {
    for (Index turn = 0; turn < std::ssize(tasks); ++turn) solve(turn, job);
  } else {
    job.parallel_teams(costs, solve);
  }
  return solutions;
}

}  // namespace mercer
