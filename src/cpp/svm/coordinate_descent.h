// Coordinate descent in feature space, for a linear kernel with more free variables than a working
// set holds.
//
// With w = Σβᵢxᵢ stored, a variable's gradient is one dot product. So a sweep over all variables
// costs about as much as one round's update of the gradient. With a fixed sum, each variable steps
// against the last free one of its side.
//
// These problems are badly conditioned, so the sweeps use Nesterov's momentum. After each sweep,
// the free variables move on by a growing fraction of their last change. The fraction restarts from
// zero whenever a sweep raises the objective.
#pragma once

#include <random>

#include "gram/linear.h"
#include "svm/variables.h"

namespace mercer {

struct SweepLimits {
  double gap;  // between the two variables of every step of a sweep
  Index steps;
  Clock::time_point deadline;
};

template <class Scalar>
class CoordinateDescent {
 public:
  // Returns whether the matrix is a multiple of x·z, with no more features than stored values.
  static bool suits(const Source<Scalar>& source, const Variables& variables);

  CoordinateDescent(const Source<Scalar>& source, const Variables& variables, const Job& job);

  // Sweeps a few times over the first `active` positions, from the present β, and counts the steps.
  // Returns the new β, by position.
  std::span<const double> run(Index active, SweepLimits limits, Index& steps);

  Index features() const { return points_.features; }

  // Forgets the momentum.
  void restart() { last_.clear(); }

 private:
  double sweep(Index max_steps, Index& steps);
  void extrapolate();
  std::vector<double> extrapolated(double share) const;
  double objective_change() const;
  double gradient(Index at) const;
  double entry(Index a, Index b) const;
  void move(Index at, double beta);

  const double factor_;
  const View<Scalar>& points_;
  const Variables& start_;  // where the run began
  const Job& job_;
  Variables variables_;            // where it is now, with the gradient of the start
  Eigen::VectorX<Scalar> change_;  // the change in w since the start
  std::vector<Index> order_;       // the active positions, shuffled
  std::minstd_rand random_;        // has a fixed seed
  std::vector<double> last_;       // β at the end of the last sweep, by id
  double streak_ = 0;              // sweeps since the momentum was zero
};

}  // namespace mercer
