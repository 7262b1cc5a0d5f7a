#include "solvers/variables.h"

#include <Eigen/Core>

namespace mercer {

Variables::Variables(const DualProblem& problem)
    : epsilon(problem.epsilon),
      balanced(problem.balanced),
      id(all_indices(std::ssize(problem.rows))),
      position(id),
      row(problem.rows.begin(), problem.rows.end()),
      linear(problem.linear.begin(), problem.linear.end()),
      lower(problem.lower.begin(), problem.lower.end()),
      upper(problem.upper.begin(), problem.upper.end()),
      beta(id.size()),
      gradient(linear),
      rise_offset(id.size()),
      fall_offset(id.size()) {
  for (Index at = 0; at < size(); ++at) set_beta(at, 0);
}

Extremes Variables::extremes(Index count) const {
  const auto head = [count](const std::vector<double>& values) {
    return Eigen::Map<const Eigen::ArrayXd>(values.data(), count);
  };
  const double lowest_rise = (head(gradient) + head(rise_offset)).minCoeff();
  const double highest_fall = (head(gradient) + head(fall_offset)).maxCoeff();
  if (balanced) return {lowest_rise, highest_fall};
  return {std::min(lowest_rise, 0.0), std::max(highest_fall, 0.0)};
}

void Variables::swap(const Swaps& swaps) {
  for (const auto& [a, b] : swaps) {
    std::swap(position[id[a]], position[id[b]]);
    for (auto* values : {&id, &row}) std::swap((*values)[a], (*values)[b]);
    for (auto* values : {&linear, &lower, &upper, &beta, &gradient, &rise_offset, &fall_offset}) {
      std::swap((*values)[a], (*values)[b]);
    }
  }
}

double Variables::intercept() const {
  if (!balanced) return 0;
  double free_slopes = 0;
  double free_count = 0;
  for (Index at = 0; at < size(); ++at) {
    if (!is_free(at)) continue;
    free_slopes += rise(at);
    ++free_count;
  }
  if (free_count > 0) return -free_slopes / free_count;
  const auto [lowest_rise, highest_fall] = extremes(size());
  if (std::isinf(lowest_rise)) return std::isinf(highest_fall) ? 0 : -highest_fall;
  return std::isinf(highest_fall) ? -lowest_rise : -(lowest_rise + highest_fall) / 2;
}

double Variables::objective() const {
  double sum = 0;
  for (Index at = 0; at < size(); ++at) {
    sum += beta[at] * (gradient[at] + linear[at]) / 2 + epsilon * std::abs(beta[at]);
  }
  return sum;
}

}  // namespace mercer
