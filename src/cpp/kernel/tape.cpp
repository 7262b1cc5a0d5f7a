#include "kernel/tape.h"

#include "kernel/operations.h"

namespace mercer {

Tape::Tape(const Program& program)
    : program_(program),
      values_(std::ssize(program.instructions()) * kLength),
      slopes_(std::ssize(program.instructions()) * kLength) {
  std::vector<Index> stack;
  for (const Instruction& instruction : program.instructions()) {
    Step step;
    Index operands = 1;
    if (const Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      operands = 0;
      step.leaf = std::ssize(leaf_steps_);
      step.measure = program.measure_index(leaf->measure);
      leaf_steps_.push_back(std::ssize(steps_));
    } else if (const Operation* operation = std::get_if<Operation>(&instruction)) {
      operands = operand_count(*operation);
    }
    for (; operands > 0; stack.pop_back()) step.operands[--operands] = stack.back();
    stack.push_back(std::ssize(steps_));
    steps_.push_back(step);
  }
}

void Tape::run(std::span<const double* const> metrics, const double* weights, Index count,
               std::span<ParameterSlopes> sums) {
  const auto& instructions = program_.instructions();
  const auto metric_of = [&](const Step& step) {
    return step.measure < std::ssize(metrics) ? metrics[step.measure] : zeros_.data();
  };
  for (Index at = 0; at < std::ssize(steps_); ++at) {
    const auto [first, second, third] = steps_[at].operands;
    if (const Leaf* leaf = std::get_if<Leaf>(&instructions[at])) {
      leaf->profile->apply(leaf->parameters, metric_of(steps_[at]), count, values(at));
    } else if (const Power* power = std::get_if<Power>(&instructions[at])) {
      std::copy_n(values(first), count, values(at));
      raise_to_power(power->exponent, count, values(at));
    } else {
      operate(std::get<Operation>(instructions[at]), values(first), values(second), values(third),
              count, values(at));
    }
  }

  // Only one step reads each value, so a slope is set once and never summed.
  std::copy_n(weights, count, slopes(std::ssize(steps_) - 1));
  for (Index at = std::ssize(steps_) - 1; at >= 0; --at) {
    const Step& step = steps_[at];
    if (const Leaf* leaf = std::get_if<Leaf>(&instructions[at])) {
      leaf->profile->backward(leaf->parameters, metric_of(step), values(at), count, slopes(at),
                              sums[step.leaf]);
    } else if (const Power* power = std::get_if<Power>(&instructions[at])) {
      for (Index entry = 0; entry < count; entry += Doubles::kSize) {
        const Doubles slope = power_slope(Doubles::load(values(step.operands[0]) + entry),
                                          power->exponent, Doubles::load(values(at) + entry));
        weighted(Doubles::load(slopes(at) + entry), slope).store(slopes(step.operands[0]) + entry);
      }
    } else {
      backward(std::get<Operation>(instructions[at]), at, count);
    }
  }
}

void Tape::backward(Operation operation, Index step, Index count) {
  const auto [first, second, third] = steps_[step].operands;
  double* const all_slopes = slopes_.data();
  const double* const all_values = values_.data();
  for (Index entry = 0; entry < count; entry += Doubles::kSize) {
    const auto value = [=](Index of) { return Doubles::load(all_values + of * kLength + entry); };
    const Doubles weight = Doubles::load(all_slopes + step * kLength + entry);
    const auto pass_on = [=](Index to, Doubles slope) {
      weighted(weight, slope).store(all_slopes + to * kLength + entry);
    };
    if (operation == Operation::add) {
      pass_on(first, Doubles::all(1));
      pass_on(second, Doubles::all(1));
    } else if (operation == Operation::multiply) {
      pass_on(first, value(second));
      pass_on(second, value(first));
    } else {
      const Doubles half = Doubles::all(-0.5) * value(step);
      pass_on(first, ratio(Doubles::all(1), sqrt(value(second)) * sqrt(value(third))));
      pass_on(second, ratio(half, value(second)));
      pass_on(third, ratio(half, value(third)));
    }
  }
}

}  // namespace mercer
