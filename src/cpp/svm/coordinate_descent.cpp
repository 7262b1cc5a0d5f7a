#include "svm/coordinate_descent.h"

namespace mercer {
namespace {

constexpr Index kSweepsPerRun = 16;
constexpr Index kStepsBetweenChecks = 1024;

// Calls visit(the point's stored values, the same features of `vector`).
template <class Scalar, class Vector, class Visit>
auto with_point(const View<Scalar>& view, Index point, Vector& vector, Visit visit) {
  using Values = Eigen::Map<const Eigen::VectorX<Scalar>>;
  if (view.row_starts.empty()) return visit(Values(view.dense_row(point), view.features), vector);
  const Index start = view.row_starts[point];
  const Index count = view.row_starts[point + 1] - start;
  const Eigen::Map<const Eigen::VectorX<FeatureIndex>> features(view.feature_indices.data() + start,
                                                                count);
  return visit(Values(view.values.data() + start, count), vector(features));
}

// Moves β by `distance` towards `limit`, and no further.
double towards(double beta, double limit, double distance) {
  return distance >= std::abs(limit - beta) ? limit : beta + std::copysign(distance, limit - beta);
}

}  // namespace

template <class Scalar>
bool CoordinateDescent<Scalar>::suits(const Source<Scalar>& source, const Variables& variables) {
  const LinearProduct<Scalar>* linear = source.linear();
  if (linear == nullptr || linear->terms().size() != 1) return false;
  const LinearTerm<Scalar>& term = linear->terms().front();
  const View<Scalar>& points = term.rows();
  return term.factor() > 0 && (variables.has_sum || linear->constant() == 0) &&
         (points.row_starts.empty() || points.features <= points.row_starts.back());
}

template <class Scalar>
// NOLINTNEXTLINE(bugprone-random-generator-seed): every fit must give the same result
CoordinateDescent<Scalar>::CoordinateDescent(const Source<Scalar>& source,
                                             const Variables& variables, const Job& job)
    : factor_(source.linear()->terms().front().factor()),
      points_(source.linear()->terms().front().rows()),
      start_(variables),
      job_(job),
      variables_(variables) {}

template <class Scalar>
double CoordinateDescent<Scalar>::gradient(Index at) const {
  const auto dot = [](const auto& point, const auto& part) -> double { return point.dot(part); };
  return variables_.gradient[at] + factor_ * with_point(points_, variables_.row[at], change_, dot);
}

template <class Scalar>
double CoordinateDescent<Scalar>::entry(Index a, Index b) const {
  a = variables_.row[a];
  b = variables_.row[b];
  if (points_.row_starts.empty()) {
    using Values = Eigen::Map<const Eigen::VectorX<Scalar>>;
    const Index count = points_.features;
    return factor_ * Values(points_.dense_row(a), count).dot(Values(points_.dense_row(b), count));
  }
  double sum = 0;
  const auto& starts = points_.row_starts;
  for (Index i = starts[a], j = starts[b]; i < starts[a + 1] && j < starts[b + 1];) {
    const FeatureIndex first = points_.feature_indices[i];
    const FeatureIndex second = points_.feature_indices[j];
    if (first == second) sum += double{points_.values[i]} * points_.values[j];
    i += first <= second ? 1 : 0;
    j += second <= first ? 1 : 0;
  }
  return factor_ * sum;
}

template <class Scalar>
void CoordinateDescent<Scalar>::move(Index at, double beta) {
  const auto weight = static_cast<Scalar>(beta - variables_.beta[at]);
  if (weight == 0) return;
  variables_.set_beta(at, beta);
  with_point(points_, variables_.row[at], change_,
             [weight](const auto& point, auto&& part) { part += weight * point; });
}

// Returns the widest gap that a step met.
template <class Scalar>
double CoordinateDescent<Scalar>::sweep(Index max_steps, Index& steps) {
  // The standard library's shuffle differs between platforms.
  for (Index count = std::ssize(order_); count > 1; --count) {
    std::swap(order_[count - 1], order_[static_cast<Index>(random_()) % count]);
  }
  const Variables& now = variables_;
  const auto diagonal = [&](Index at) { return factor_ * points_.squared_norms[now.row[at]]; };
  std::array<Index, 2> partners = {-1, -1};
  double widest = 0;
  for (const Index at : order_) {
    if (steps >= max_steps) break;
    if (steps % kStepsBetweenChecks == 0) job_.check();
    Index& partner = partners[now.side(at)];
    const bool is_paired = partner >= 0;
    if (is_paired || !now.has_sum) {
      const double slope = gradient(at) - (is_paired ? gradient(partner) : 0);
      const double rising =
          (is_paired ? now.fall_offset[partner] : 0) - now.rise_offset[at] - slope;
      const double falling =
          slope + now.fall_offset[at] - (is_paired ? now.rise_offset[partner] : 0);
      if (const double gap = std::max(rising, falling); gap > 0) {
        const bool rises = rising > falling;
        const double limit = rises ? now.rise_limit(at) : now.fall_limit(at);
        const double curvature =
            diagonal(at) + (is_paired ? diagonal(partner) - 2 * entry(at, partner) : 0);
        double distance = std::min(gap / std::max(curvature, 0.0), std::abs(limit - now.beta[at]));
        if (is_paired) {
          const double other = rises ? now.fall_limit(partner) : now.rise_limit(partner);
          distance = std::min(distance, std::abs(other - now.beta[partner]));
          if (std::isfinite(distance)) move(partner, towards(now.beta[partner], other, distance));
        }
        if (std::isfinite(distance)) move(at, towards(now.beta[at], limit, distance));
        widest = std::max(widest, gap);
        ++steps;
      }
    }
    if (now.has_sum && (!is_paired || now.is_free(at) || !now.is_free(partner))) partner = at;
  }
  return widest;
}

template <class Scalar>
double CoordinateDescent<Scalar>::objective_change() const {
  double sum = factor_ * change_.squaredNorm() / 2;
  for (const Index at : order_) {
    const double before = start_.beta[at];
    const double beta = variables_.beta[at];
    sum += start_.gradient[at] * (beta - before) +
           start_.epsilon * (std::abs(beta) - std::abs(before));
  }
  return sum;
}

// Returns the feasible β that continues the last sweep's change by this fraction.
template <class Scalar>
std::vector<double> CoordinateDescent<Scalar>::extrapolated(double share) const {
  const Variables& now = variables_;
  std::vector<double> beta = now.beta;
  for (Index side = 0; side < now.side_count(); ++side) {
    std::vector<Index> inside = order_;
    std::erase_if(inside, [&](Index at) { return !now.is_free(at) || now.side(at) != side; });
    double excess = 0;
    for (const Index at : inside) {
      beta[at] += share * (beta[at] - last_[now.id[at]]);
      excess += beta[at] - now.beta[at];
    }
    // Those that are clipped stay at their limits, and the rest make up the sum in equal parts.
    for (Index count = 0; count != std::ssize(inside);) {
      count = std::ssize(inside);
      const double shift = now.has_sum ? std::exchange(excess, 0) / static_cast<double>(count) : 0;
      std::erase_if(inside, [&](Index at) {
        const double wanted = beta[at] - shift;
        beta[at] = std::clamp(wanted, now.fall_limit(at), now.rise_limit(at));
        excess += beta[at] - wanted;
        return beta[at] != wanted;
      });
      if (inside.empty()) return now.beta;
    }
  }
  return beta;
}

template <class Scalar>
void CoordinateDescent<Scalar>::extrapolate() {
  if (last_.empty()) streak_ = 0;
  const std::vector<double> beta =
      streak_ > 0 ? extrapolated(streak_ / (streak_ + 3)) : variables_.beta;
  last_ = take<double>(variables_.beta, variables_.position);
  for (Index at = 0; at < std::ssize(order_); ++at) move(at, beta[at]);
}

template <class Scalar>
std::span<const double> CoordinateDescent<Scalar>::run(Index active, SweepLimits limits,
                                                       Index& steps) {
  variables_ = start_;
  change_.setZero(points_.features);
  order_ = all_indices(active);
  double level = 0;
  for (Index count = 0; count < kSweepsPerRun; ++count) {
    extrapolate();
    const double gap = sweep(limits.steps, steps);
    const double before = std::exchange(level, objective_change());
    streak_ = level < before ? streak_ + 1 : 0;
    if (gap <= limits.gap || steps >= limits.steps || Clock::now() >= limits.deadline) break;
  }
  // A run never raises the objective.
  return level < 0 ? variables_.beta : start_.beta;
}

template class CoordinateDescent<float>;
template class CoordinateDescent<double>;

}  // namespace mercer
