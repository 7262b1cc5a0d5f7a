#include "svm/variables.h"

#include <Eigen/Core>

namespace mercer {

Variables::Variables(const DualProblem& problem, Indices matrix_rows)
    : epsilon(problem.epsilon),
      has_sum(problem.sum.has_value()),
      has_norm(problem.norm.has_value()),
      id(all_indices(std::ssize(problem.rows))),
      position(id),
      row(take(matrix_rows, problem.rows)),
      linear(problem.linear.begin(), problem.linear.end()),
      lower(problem.lower.begin(), problem.lower.end()),
      upper(problem.upper.begin(), problem.upper.end()),
      beta(id.size()),
      gradient(linear),
      rise_offset(id.size()),
      fall_offset(id.size()) {
  set_epsilon(epsilon);
}

void Variables::set_epsilon(double value) {
  epsilon = value;
  for (Index at = 0; at < size(); ++at) set_beta(at, beta[at]);
}

std::array<Extremes, 2> Variables::extremes_by_side(Index count) const {
  std::array<Extremes, 2> sides;
  for (Index at = 0; at < count; ++at) {
    auto& [lowest_rise, highest_fall] = sides[side(at)];
    if (rise(at) < lowest_rise) lowest_rise = rise(at);
    if (fall(at) > highest_fall) highest_fall = fall(at);
  }
  return sides;
}

Extremes Variables::extremes(Index count) {
  if (has_norm) {
    const auto [positive, negative] = extremes_by_side(count);
    const auto is_empty = [](Extremes of_side) {
      return std::isinf(of_side.lowest_rise) && std::isinf(of_side.highest_fall);
    };
    if (!is_empty(positive) && !is_empty(negative)) {
      set_epsilon(epsilon + (negative.threshold() - positive.threshold()) / 2);
    }
  }
  const auto head = [count](const std::vector<double>& values) {
    return Eigen::Map<const Eigen::ArrayXd>(values.data(), count);
  };
  const double lowest_rise = (head(gradient) + head(rise_offset)).minCoeff();
  const double highest_fall = (head(gradient) + head(fall_offset)).maxCoeff();
  if (has_sum) return {lowest_rise, highest_fall};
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

// Free variables all have the threshold as their slope, so their mean is the best estimate.
double Variables::threshold(Index of_side) const {
  if (!has_sum) return 0;
  double free_slopes = 0;
  double free_count = 0;
  for (Index at = 0; at < size(); ++at) {
    if (!is_free(at) || side(at) != of_side) continue;
    free_slopes += rise(at);
    ++free_count;
  }
  return free_count > 0 ? free_slopes / free_count : extremes_by_side(size())[of_side].threshold();
}

double Variables::objective() const {
  const double per_norm = has_norm ? 0 : epsilon;
  double sum = 0;
  for (Index at = 0; at < size(); ++at) {
    sum += beta[at] * (gradient[at] + linear[at]) / 2 + per_norm * std::abs(beta[at]);
  }
  return sum;
}

}  // namespace mercer
