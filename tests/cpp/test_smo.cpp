// The dual solver, on problems whose solutions are known in closed form.
#include <cmath>

#include "gram/supplied.h"
#include "samples.h"
#include "svm/tasks.h"

namespace mercer {
namespace {

// An SVM on points of a line, with the kernel k(x, z) = x·z. Its function is f(x) = w·x + b.
struct LineSvm {
  std::vector<double> x;
  std::vector<double> y;
  double cost = 1;                // C
  std::optional<double> epsilon;  // it is a classifier without one

  DualSolution solve(Caching caching = Caching::automatic, Index max_steps = 100'000) const {
    const Index size = std::ssize(x);
    std::vector<double> matrix(size * size);
    for (Index at = 0; at < size * size; ++at) matrix[at] = x[at / size] * x[at % size];
    const Submatrix whole = Submatrix::whole(
        stored_gram(Strided<const double>{matrix.data(), size, 1}, size, size, nullptr));

    std::vector<double> linear, lower, upper;
    for (const double target : y) {
      linear.push_back(-target);
      lower.push_back(epsilon || target < 0 ? -cost : 0);
      upper.push_back(epsilon || target > 0 ? cost : 0);
    }
    DualProblem problem;
    problem.rows = whole.rows;
    problem.linear = linear;
    problem.lower = lower;
    problem.upper = upper;
    problem.epsilon = epsilon.value_or(0);
    problem.sum = 0;

    std::vector<Stage> stages(1);
    stages[0].tolerance = 1e-9;
    const Task task = {0, &problem, &stages};
    const SolverSettings settings = {
        .max_steps = max_steps, .cache_bytes = 1 << 20, .caching = caching};
    Progress progress = 0;
    return solve_duals({&whole, 1}, {&task, 1}, settings, {&progress, 1}, job_with(2)).at(0).at(0);
  }
};

void check_solution(const DualSolution& solution, const std::vector<double>& beta, double intercept,
                    double objective) {
  const auto near = [](double value) { return doctest::Approx(value).epsilon(1e-7); };
  CHECK(solution.stop == Stop::converged);
  REQUIRE(solution.values.size() == beta.size());
  for (Index row = 0; row < std::ssize(beta); ++row) CHECK(solution.values[row] == near(beta[row]));
  CHECK(solution.intercept == near(intercept));
  CHECK(solution.objective == near(objective));
}

TEST_CASE("the margin rests on the nearest point of each class") {
  // f(1) = −1 and f(3) = 1 give w = 1 and b = −2. The objective is ½w² − Σ|β|.
  const LineSvm svm = {{0, 1, 3, 5}, {-1, -1, 1, 1}, 10, {}};
  check_solution(svm.solve(), {0, -0.5, 0.5, 0}, -2, -0.5);
}

TEST_CASE("a small C puts the nearest points at their bounds") {
  // The outer points are then on the margin: w = 2/5 and b = −1. Since w = 2C + 5α, α = 0.04.
  const LineSvm svm = {{0, 1, 3, 5}, {-1, -1, 1, 1}, 0.1, {}};
  check_solution(svm.solve(), {-0.04, -0.1, 0.1, 0.04}, -1, 0.08 - 0.28);
}

TEST_CASE("regression finds the flattest line within epsilon") {
  // f(0) = 1 + ε and f(2) = 5 − ε give w = 1.5. The objective is ½w² − y·β + εΣ|β|.
  const LineSvm svm = {{0, 1, 2}, {1, 3, 5}, 10, 0.5};
  check_solution(svm.solve(), {-0.75, 0, 0.75}, 1.5, 1.125 - 3 + 0.75);
}

TEST_CASE("a problem of several working sets has the same solution with and without the cache") {
  // The classes are 1, 0.99, 0.98, ... and 3, 3.01, 3.02, ..., with the nearest points last.
  LineSvm svm = {{}, {}, 10, {}};
  for (int step = 599; step >= 0; --step) {
    svm.x.insert(svm.x.end(), {1 - 0.01 * step, 3 + 0.01 * step});
    svm.y.insert(svm.y.end(), {-1, 1});
  }
  std::vector<double> beta(svm.x.size() - 2);
  beta.insert(beta.end(), {-0.5, 0.5});
  const DualSolution cached = svm.solve(Caching::always);
  check_solution(cached, beta, -2, -0.5);
  CHECK(cached.values == svm.solve(Caching::never).values);
}

TEST_CASE("the solver says why it stopped early") {
  CHECK(LineSvm{{0, 1, 3, 5}, {-1, -1, 1, 1}, 0.1, {}}.solve(Caching::never, 1).stop ==
        Stop::step_limit);
  CHECK(LineSvm{{0, 1, 2}, {1, -1, 1}, kInfinity, {}}.solve().stop == Stop::unbounded);
}

}  // namespace
}  // namespace mercer
