#include "svm/feasibility.h"

#include "svm/state.h"

namespace mercer {
namespace {

constexpr double kRounding = 8 * kRoundoff<double>;

// A row is an outlier if its k(x, x) is this many times the median.
constexpr double kOutlierDiagonal = 1e6;

// Brings the sum of one side to `wanted`. Variables move in the order of their gain: first those
// that can move towards zero, and only then away from it. An outlier comes last, since its
// rounding errors would swamp every gradient.
void shift_side(std::vector<double>& beta, const Variables& variables, Index side, double wanted,
                const std::vector<double>& diagonal) {
  std::vector<Index> members;
  double missing = wanted;
  double size = std::abs(wanted);
  for (const Index at : variables.position) {
    if (variables.side(at) != side) continue;
    members.push_back(at);
    missing -= beta[at];
    size += std::abs(beta[at]);
  }
  const double rounding = kRounding * size;
  if (std::abs(missing) <= rounding) return;

  const double direction = std::copysign(1.0, missing);
  const double outlier_limit = kOutlierDiagonal * median_of_positive(diagonal);
  const auto gain = [&](Index at) {
    const bool is_outlier = !diagonal.empty() && diagonal[variables.id[at]] > outlier_limit;
    return is_outlier ? -kInfinity : -direction * variables.gradient[at];
  };
  const auto move_towards = [&](auto limit_of) {
    if (direction * missing <= rounding) return;
    const auto room = [&](Index at) { return direction * (limit_of(at) - beta[at]); };
    std::vector<Index> movable = members;
    std::erase_if(movable, [&](Index at) { return room(at) <= 0; });
    std::ranges::stable_sort(movable, std::greater{}, gain);
    for (const Index at : movable) {
      if (direction * missing <= rounding) return;
      const bool arrives = room(at) <= direction * missing + rounding;
      const double moved = arrives ? limit_of(at) : beta[at] + missing;
      missing -= moved - std::exchange(beta[at], moved);
    }
  };
  move_towards([](Index) { return 0.0; });
  move_towards([&](Index at) { return direction > 0 ? variables.upper[at] : variables.lower[at]; });
}

double bound_ahead(const Variables& variables, Index at, double beta) {
  return beta > 0 ? variables.upper[at] : variables.lower[at];
}

// A value within rounding of its bound would only look free.
double clipped(const Variables& variables, Index at, double beta) {
  const double bound = bound_ahead(variables, at, beta);
  return std::abs(beta) >= (1 - kRounding) * std::abs(bound) ? bound : beta;
}

}  // namespace

std::vector<double> feasible_near(std::vector<double> guess, const Variables& variables,
                                  const DualProblem& problem, const std::vector<double>& diagonal) {
  for (Index at = 0; at < variables.size(); ++at) guess[at] = clipped(variables, at, guess[at]);
  const double sum = problem.sum.value_or(0);
  if (variables.has_norm) {
    const double norm = problem.norm.value_or(0);
    shift_side(guess, variables, 0, (sum + norm) / 2, diagonal);
    shift_side(guess, variables, 1, (sum - norm) / 2, diagonal);
  } else if (variables.has_sum) {
    shift_side(guess, variables, 0, sum, diagonal);
  }
  return guess;
}

double best_scale(const Variables& variables) {
  double curvature = 0;
  double slope = 0;
  double room = kInfinity;
  for (Index at = 0; at < variables.size(); ++at) {
    const double beta = variables.beta[at];
    if (beta == 0) continue;
    curvature += beta * (variables.gradient[at] - variables.linear[at]);
    slope += beta * variables.linear[at] + variables.epsilon * std::abs(beta);
    room = std::min(room, bound_ahead(variables, at, beta) / beta);
  }
  if (!(slope < 0)) return 1;
  const double best = curvature > 0 ? -slope / curvature : kInfinity;
  if (std::isinf(room)) return best > 2 ? std::min(best, 1e3) : 1;
  // Stopping short of the bounds would make every variable free.
  return best > (1 + room) / 2 ? room : 1;
}

void scale_beta(Variables& variables, double factor) {
  for (Index at = 0; at < variables.size(); ++at) {
    variables.set_beta(at, clipped(variables, at, factor * variables.beta[at]));
    const double linear = variables.linear[at];
    variables.gradient[at] = linear + factor * (variables.gradient[at] - linear);
  }
}

std::vector<double> snapped_to_limits(const Variables& variables) {
  std::vector<double> snapped = variables.beta;
  double largest = 0;
  for (const double beta : variables.beta) largest = std::max(largest, std::abs(beta));
  for (Index at = 0; at < variables.size(); ++at) {
    const double beta = variables.beta[at];
    if (beta == 0) continue;
    const double bound = bound_ahead(variables, at, beta);
    const double noise = 64 * kRounding * std::min(largest, std::abs(bound));
    if (std::abs(beta) <= noise) snapped[at] = 0;
    if (std::abs(bound - beta) <= noise) snapped[at] = bound;
  }
  return snapped;
}

}  // namespace mercer
