// SMO on a working set whose whole kernel block is in memory.
//
// A step raises the variable with the lowest rise and lowers the partner that promises the most,
// by the second-order rule of Fan, Chen and Lin (2005). Without a fixed sum it moves one
// variable. With a fixed norm, the two sides take turns. If these steps converge slowly,
// Newton's method takes over.
//
// Slopes are held as a fixed offset from the working set's threshold, plus their change since the
// start. Both are of the size of the gap, so float32 resolves them however small the gap is.
#pragma once

#include "base/buffer.h"
#include "simd/packet.h"
#include "svm/inner_newton.h"

namespace mercer {

// Each method stops at its own gap.
struct Targets {
  double pairs;
  double newton;
};

template <class Scalar>
class InnerSmo {
 public:
  InnerSmo(Clock::time_point deadline, const Job& job) : deadline_(deadline), job_(job) {}

  // Makes room for a working set of this size. The block may be lost.
  void reserve(Index size);

  // The caller writes K[positions, positions] here before `solve`.
  Scalar* block() { return block_.data(); }
  static Index stride(Index size);

  double diagonal(Index member) const { return diagonal_[member]; }

  // Changes β, but not the gradient, until the working set's gap is at its target. Returns the
  // number of steps.
  Index solve(Variables& variables, Indices positions, double threshold, Targets targets,
              Index max_steps);

 private:
  using P = Packet<Scalar>;

  // This replaces zero or negative curvature, where the best step is as long as the box allows.
  static constexpr double kMinCurvature = std::is_same_v<Scalar, float> ? 1e-24 : 1e-200;

  void load();
  void load_slopes(Index member);
  Index solve_in_pairs(double target, Index max_steps);
  Index solve_singly(double target, Index max_steps);
  NewtonResult try_newton(double target, Index max_steps);

  // Moves a variable by `distance` towards `limit`, and returns its signed change.
  Scalar move(Index member, double limit, double distance);

  const Scalar* row(Index member) const { return block_.data() + member * stride_; }

  Index capacity_ = 0;
  Buffer<Scalar> block_;
  Buffer<Scalar> diagonal_;
  Buffer<Scalar> rise_;  // a row for each side, in which the other side cannot move
  Buffer<Scalar> fall_;
  Buffer<Scalar> change_;
  Clock::time_point deadline_;
  const Job& job_;
  std::vector<double> start_;  // β before the first step
  double newton_cost_ = 0;     // the work that Newton's method is expected to take
  double slow_work_ = 0;       // the work of slow pair steps since Newton's last attempt
  Variables* variables_ = nullptr;
  Indices positions_;
  double threshold_ = 0;
  Index width_ = 0;
  Index stride_ = 0;
};

}  // namespace mercer
