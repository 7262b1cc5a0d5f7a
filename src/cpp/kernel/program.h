// A kernel expression as a flat postfix program, which runs once per tile.
#pragma once

#include <functional>
#include <variant>

#include "kernel/profiles.h"

namespace mercer {

enum class Operation : std::uint8_t { add, multiply };

using Instruction = std::variant<Leaf, Operation>;

class Program {
 public:
  explicit Program(std::vector<Instruction> instructions);

  const std::vector<Leaf>& leaves() const { return leaves_; }

  // Each distinct metric once, so that leaves share its tile.
  const std::vector<Metric>& metrics() const { return metrics_; }

  // How many tiles `run` works in.
  Index tile_count() const { return is_lone_leaf() ? 1 : depth_ + std::ssize(metrics_); }

  // The tile that has to hold the values of metrics()[index] when `run` starts.
  Index metric_tile(Index index) const { return is_lone_leaf() ? 0 : depth_ + index; }

  // Leaves `count` kernel values in the first tile. Tile t starts at tiles + t · tile_size.
  template <class Scalar>
  void run(Scalar* tiles, Index tile_size, Index count) const;

  // An upper bound on |k|, from an upper bound on each metric.
  double bound(const std::function<double(Metric)>& largest_metric) const;

 private:
  bool is_lone_leaf() const { return instructions_.size() == 1; }
  Index metric_index(Metric metric) const;

  std::vector<Instruction> instructions_;
  std::vector<Leaf> leaves_;
  std::vector<Metric> metrics_;
  Index depth_ = 0;
};

}  // namespace mercer
