#include "kernel/program.h"

#include <algorithm>
#include <utility>

namespace mercer {
namespace {

template <class Value>
Value combine(Operation operation, Value left, Value right) {
  return operation == Operation::add ? left + right : left * right;
}

}  // namespace

Program::Program(std::vector<Instruction> instructions) : instructions_(std::move(instructions)) {
  Index height = 0;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      leaves_.push_back(*leaf);
      const bool is_new = metric_index(leaf->metric) == std::ssize(metrics_);
      if (is_new && leaf->metric != Metric::none) metrics_.push_back(leaf->metric);
      depth_ = std::max(depth_, ++height);
    } else {
      require(--height >= 1, "An operation in the kernel program lacks an operand.");
    }
  }
  require(height == 1, "A kernel program must leave exactly one value.");
}

Index Program::metric_index(Metric metric) const {
  return std::ranges::find(metrics_, metric) - metrics_.begin();
}

template <class Scalar>
void Program::run(Scalar* tiles, Index tile_size, Index count) const {
  using P = Packet<Scalar>;
  Index height = 0;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      Scalar* values = tiles + height++ * tile_size;
      const Scalar* metrics = values;
      if (leaf->metric == Metric::none) {
        std::fill_n(values, count, Scalar{0});
      } else {
        metrics = tiles + metric_tile(metric_index(leaf->metric)) * tile_size;
      }
      apply_profile(*leaf, metrics, count, values);
    } else {
      const Operation operation = std::get<Operation>(instruction);
      const Scalar* right = tiles + --height * tile_size;
      Scalar* left = tiles + (height - 1) * tile_size;
      for (Index at = 0; at < count; at += P::kSize) {
        combine(operation, P::load(left + at), P::load(right + at)).store(left + at);
      }
    }
  }
}

template void Program::run(float*, Index, Index) const;
template void Program::run(double*, Index, Index) const;

double Program::bound(const std::function<double(Metric)>& largest_metric) const {
  std::vector<double> stack;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      stack.push_back(profile_bound(*leaf, largest_metric(leaf->metric)));
    } else {
      const double right = stack.back();
      stack.pop_back();
      stack.back() = combine(std::get<Operation>(instruction), stack.back(), right);
    }
  }
  return stack.back();
}

}  // namespace mercer
