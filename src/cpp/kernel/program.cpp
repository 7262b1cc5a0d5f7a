#include "kernel/program.h"

#include <algorithm>
#include <utility>

#include "kernel/operations.h"

namespace mercer {
namespace {

// A power multiplies the relative error of its base.
constexpr double kMaxFloat32Exponent = 8;

bool is_constant(const LinearForm& form) {
  return std::ranges::all_of(form.factors, [](double factor) { return factor == 0; });
}

// Combines `right` into `left`, unless the result is not linear.
bool absorb(Operation operation, LinearForm& left, const LinearForm& right) {
  const bool adds = operation == Operation::add;
  if (operation == Operation::normalize || !(adds || is_constant(left) || is_constant(right))) {
    return false;
  }
  for (Index at = 0; at < std::ssize(left.factors); ++at) {
    double& factor = left.factors[at];
    factor = adds ? factor + right.factors[at]
                  : factor * right.constant + left.constant * right.factors[at];
  }
  left.constant = combine(operation, left.constant, right.constant);
  return true;
}

}  // namespace

Program::Program(std::vector<Instruction> instructions) : instructions_(std::move(instructions)) {
  Index height = 0;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      add_leaf(*leaf);
      depth_ = std::max(depth_, ++height);
    } else if (const Power* power = std::get_if<Power>(&instruction)) {
      takes_roots_ |= is_fraction(power->exponent);
      needs_float64_ |= is_fraction(power->exponent) || power->exponent > kMaxFloat32Exponent;
    } else {
      const Operation operation = std::get<Operation>(instruction);
      height -= operand_count(operation) - 1;
      takes_roots_ |= operation == Operation::normalize;
      needs_float64_ |= operation == Operation::normalize;
    }
    require(height >= 1, "An operation in the kernel program lacks an operand.");
  }
  require(height == 1, "A kernel program must leave exactly one value.");
}

void Program::add_leaf(const Leaf& leaf) {
  leaves_.push_back(leaf);
  const bool is_new = measure_index(leaf.measure) == std::ssize(measures_);
  if (is_new && leaf.measure.metric != Metric::none) measures_.push_back(leaf.measure);
  takes_roots_ |= leaf.bounds().takes_roots;
  needs_float64_ |= leaf.bounds().needs_float64;
}

std::optional<LinearForm> Program::linear_form() const {
  if (measures_.empty()) return std::nullopt;
  std::vector<LinearForm> stack;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      const Metric metric = leaf->measure.metric;
      const bool is_dot = metric == Metric::dot || metric == Metric::centred_dot;
      if (!leaf->bounds().is_affine) return std::nullopt;
      if (!is_dot && metric != Metric::none) return std::nullopt;
      stack.push_back({leaf->parameters.coef0, std::vector<double>(measures_.size())});
      if (is_dot) stack.back().factors[measure_index(leaf->measure)] = leaf->parameters.gamma;
    } else if (const Power* power = std::get_if<Power>(&instruction)) {
      if (power->exponent != 1) return std::nullopt;
    } else {
      const LinearForm right = std::move(stack.back());
      stack.pop_back();
      if (!absorb(std::get<Operation>(instruction), stack.back(), right)) return std::nullopt;
    }
  }
  return stack.back();
}

Index Program::measure_index(Measure measure) const {
  return std::ranges::find(measures_, measure) - measures_.begin();
}

template <class Scalar>
void Program::run(Scalar* tiles, Index tile_size, Index count) const {
  Index height = 0;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      Scalar* values = tiles + height++ * tile_size;
      const Scalar* metrics = values;
      if (leaf->measure.metric == Metric::none) {
        std::fill_n(values, count, Scalar{0});
      } else {
        metrics = tiles + measure_tile(measure_index(leaf->measure)) * tile_size;
      }
      leaf->profile->apply(leaf->parameters, metrics, count, values);
    } else if (const Power* power = std::get_if<Power>(&instruction)) {
      raise_to_power(power->exponent, count, tiles + (height - 1) * tile_size);
    } else {
      const Operation operation = std::get<Operation>(instruction);
      height -= operand_count(operation) - 1;
      Scalar* first = tiles + (height - 1) * tile_size;
      operate(operation, first, first + tile_size, first + 2 * tile_size, count, first);
    }
  }
}

template void Program::run(float*, Index, Index) const;
template void Program::run(double*, Index, Index) const;

double Program::bound(const std::function<double(Measure)>& largest) const {
  std::vector<double> stack;
  double highest = 0;
  for (const Instruction& instruction : instructions_) {
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      stack.push_back(leaf->bounds(largest(leaf->measure)).magnitude);
    } else if (const Power* power = std::get_if<Power>(&instruction)) {
      stack.back() = std::pow(stack.back(), power->exponent);
    } else if (std::get<Operation>(instruction) == Operation::normalize) {
      return kInfinity;
    } else {
      const double right = stack.back();
      stack.pop_back();
      stack.back() = combine(std::get<Operation>(instruction), stack.back(), right);
    }
    highest = std::max(highest, stack.back());
  }
  // An overflow along the way may not show in the result's bound.
  return highest < std::numeric_limits<float>::max() ? stack.back() : highest;
}

}  // namespace mercer
