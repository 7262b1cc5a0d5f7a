// A kernel expression as a flat postfix program, which runs once per tile.
#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "kernel/leaf.h"

namespace mercer {

enum class Operation : std::uint8_t {
  add,
  multiply,
  normalize,  // a / √(b · c) for operands a, b and c, or 0 where that divides by zero
};

struct Power {
  double exponent;
};

using Instruction = std::variant<Leaf, Operation, Power>;

// k(x, z) = constant + Σ factors[m] · (the dot product that is the program's measure m).
struct LinearForm {
  double constant = 0;
  std::vector<double> factors;
};

class Program {
 public:
  explicit Program(std::vector<Instruction> instructions);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<Leaf>& leaves() const { return leaves_; }

  // Lists each distinct measure once, so that leaves share its tile.
  const std::vector<Measure>& measures() const { return measures_; }
  Index measure_index(Measure measure) const;

  // Returns how many tiles `run` works in.
  Index tile_count() const { return is_lone_leaf() ? 1 : depth_ + std::ssize(measures_); }

  // Returns the tile that has to hold the values of measures()[index] when `run` starts.
  Index measure_tile(Index index) const { return is_lone_leaf() ? 0 : depth_ + index; }

  // Leaves `count` kernel values in the first tile. Tile t starts at tiles + t · tile_size.
  template <class Scalar>
  void run(Scalar* tiles, Index tile_size, Index count) const;

  // Returns an upper bound on |k|, from an upper bound on each measure.
  double bound(const std::function<double(Measure)>& largest) const;

  // Returns nothing unless the kernel is a LinearForm with at least one dot product.
  std::optional<LinearForm> linear_form() const;

  // Says whether it takes the root of a value that might be negative.
  bool takes_roots() const { return takes_roots_; }

  // Says whether it would magnify float32's rounding errors, or needs more than its range.
  bool needs_float64() const { return needs_float64_; }

 private:
  bool is_lone_leaf() const { return instructions_.size() == 1; }
  void add_leaf(const Leaf& leaf);

  std::vector<Instruction> instructions_;
  std::vector<Leaf> leaves_;
  std::vector<Measure> measures_;
  Index depth_ = 0;
  bool takes_roots_ = false;
  bool needs_float64_ = false;
};

}  // namespace mercer
