// Reverse-mode differentiation of a program, on a short run of entries at a time.
#pragma once

#include <array>

#include "base/buffer.h"
#include "kernel/program.h"

namespace mercer {

// A tape keeps each instruction's values and slopes. One thread uses it for many runs.
class Tape {
 public:
  // The most entries in a run. The tape of a usual program then stays in L1.
  static constexpr Index kLength = 256;

  explicit Tape(const Program& program);

  // Differentiates Σ weights · k over `count` entries, which are whole packets. metrics[m] holds
  // the values of the program's measure m. It adds the slopes by each leaf's parameters to `sums`.
  void run(std::span<const double* const> metrics, const double* weights, Index count,
           std::span<ParameterSlopes> sums);

  // Returns the last run's slopes by the metric of a leaf.
  const double* metric_slopes(Index leaf) const { return &slopes_[leaf_steps_[leaf] * kLength]; }

 private:
  struct Step {
    std::array<Index, 3> operands = {};  // the steps that it reads
    Index leaf = 0;
    Index measure = 0;  // one past the last for a constant
  };

  double* values(Index step) { return &values_[step * kLength]; }
  double* slopes(Index step) { return &slopes_[step * kLength]; }
  void backward(Operation operation, Index step, Index count);

  const Program& program_;
  std::vector<Step> steps_;
  std::vector<Index> leaf_steps_;
  Buffer<double> values_;
  Buffer<double> slopes_;
  std::array<double, kLength> zeros_ = {};
};

}  // namespace mercer
