#include "loops/calibration.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace mercer {
namespace {

using Values = Eigen::Map<const Eigen::ArrayXd>;

constexpr int kMaxNewtonSteps = 100;

// These values are LIBSVM's, so that a model gives the same probabilities in both libraries.
constexpr double kMinProbability = 1e-7;
constexpr double kCouplingTolerance = 0.005;

double probability_of(Sigmoid sigmoid, double decision) {
  const double probability = 1 / (1 + std::exp(sigmoid.slope * decision + sigmoid.offset));
  return std::clamp(probability, kMinProbability, 1 - kMinProbability);
}

// The weighted cross-entropy of a sigmoid, with its gradient and Hessian in (slope, offset).
struct Loss {
  double value;
  Eigen::Vector2d gradient;
  Eigen::Vector3d hessian;  // its upper triangle

  Loss(const Eigen::Vector2d& at, const Eigen::ArrayXd& f, const Eigen::ArrayXd& targets,
       const Eigen::ArrayXd& weights) {
    const Eigen::ArrayXd z = at[0] * f + at[1];
    const Eigen::ArrayXd decay = (-z.abs().min(500.0)).exp();
    const Eigen::ArrayXd smaller = decay / (1 + decay);
    const Eigen::ArrayXd residuals = weights * (targets - (z > 0).select(smaller, 1 - smaller));
    const Eigen::ArrayXd curvatures = weights * smaller * (1 - smaller);
    value = (weights * ((1 + decay).log() + targets * z - z.min(0.0))).sum();
    gradient << (residuals * f).sum(), residuals.sum();
    hessian << (curvatures * f * f).sum() + 1e-12, (curvatures * f).sum(), curvatures.sum() + 1e-12;
  }

  Eigen::Vector2d newton_step() const {
    const double determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
    return Eigen::Vector2d(hessian[1] * gradient[1] - hessian[2] * gradient[0],
                           hessian[1] * gradient[0] - hessian[0] * gradient[1]) /
           determinant;
  }
};

}  // namespace

Sigmoid fit_sigmoid(std::span<const double> decisions, std::span<const double> signed_weights) {
  const Values raw(decisions.data(), std::ssize(decisions));
  const Values signs(signed_weights.data(), std::ssize(signed_weights));
  // Platt's targets allow for one unseen row of each label. Weights whose mean is below 1 cannot be
  // counts. They are scaled up, or those two rows would outweigh them.
  const Eigen::ArrayXd counts = signs / std::min(signs.abs().mean(), 1.0);
  const double positive_target = 1 - 1 / (counts.max(0.0).sum() + 2);
  const double negative_target = 1 / (2 - counts.min(0.0).sum());
  const Eigen::ArrayXd targets =
      negative_target + (positive_target - negative_target) * (signs > 0).cast<double>();
  const Eigen::ArrayXd weights = counts.abs() / counts.abs().sum();

  const double prior = (weights * targets).sum();
  const Sigmoid flat = {.slope = 0, .offset = std::log((1 - prior) / prior)};
  const double mean = (weights * raw).sum();
  const double deviation = std::sqrt((weights * (raw - mean).square()).sum());
  if (!(deviation > 1e-12 * std::abs(mean))) return flat;
  const Eigen::ArrayXd f = (raw - mean) / deviation;

  Eigen::Vector2d at(0, flat.offset);
  Loss loss(at, f, targets, weights);
  if (loss.gradient[0] <= 0) return flat;
  for (int step = 0; step < kMaxNewtonSteps; ++step) {
    const Eigen::Vector2d direction = loss.newton_step();
    const double expected_decrease = -loss.gradient.dot(direction);
    if (!(expected_decrease > 1e-12 * loss.value)) break;
    const Eigen::Vector2d start = at;
    for (int halvings = 0; halvings < 30; ++halvings) {
      const double length = std::ldexp(1.0, -halvings);
      const Loss trial(at + length * direction, f, targets, weights);
      if (!(trial.value <= loss.value - 1e-4 * length * expected_decrease)) continue;
      at += length * direction;
      loss = trial;
      break;
    }
    if (at == start) break;  // the next line search would fail in the same way
  }
  return {.slope = at[0] / deviation, .offset = at[1] - at[0] * mean / deviation};
}

// With rᵢⱼ = P(i | i or j), the probabilities minimise Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² = pᵀQp for Σp = 1.
void Coupling::fill_matrix(const double* decisions) {
  Eigen::Map<Eigen::MatrixXd> matrix(matrix_.data(), classes_, classes_);
  matrix.diagonal().setZero();
  const Sigmoid* sigmoid = sigmoids_.data();
  for (Index first = 0; first < classes_; ++first) {
    for (Index second = first + 1; second < classes_; ++second) {
      const double wins = probability_of(*sigmoid++, *decisions++);
      matrix(first, first) += (1 - wins) * (1 - wins);
      matrix(second, second) += wins * wins;
      matrix(first, second) = matrix(second, first) = -wins * (1 - wins);
    }
  }
}

void Coupling::operator()(const double* decisions, double* probabilities) {
  Eigen::Map<Eigen::VectorXd> p(probabilities, classes_);
  if (classes_ == 2) {
    p[0] = probability_of(sigmoids_[0], decisions[0]);
    p[1] = 1 - p[0];
    return;
  }
  fill_matrix(decisions);
  const Eigen::Map<Eigen::MatrixXd> matrix(matrix_.data(), classes_, classes_);
  Eigen::Map<Eigen::VectorXd> slopes(slopes_.data(), classes_);
  const double uniform = 1 / static_cast<double>(classes_);
  p.setConstant(uniform);
  // At the minimum, every slope (Qp)ᵢ equals pᵀQp. Each step makes that true of one class.
  for (Index round = 0; round < std::max<Index>(100, classes_); ++round) {
    slopes.setZero();
    for (Index each = 0; each < classes_; ++each) slopes += p[each] * matrix.col(each);
    double value = std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0);
    if ((slopes.array() - value).abs().maxCoeff() < kCouplingTolerance * uniform) return;
    for (Index each = 0; each < classes_; ++each) {
      const double step = (value - slopes[each]) / matrix(each, each);
      const double shrink = 1 / (1 + step);
      value = (value + step * (slopes[each] + value)) * shrink * shrink;
      slopes = (slopes + step * matrix.col(each)) * shrink;
      p[each] += step;
      p *= shrink;
    }
  }
}

}  // namespace mercer
