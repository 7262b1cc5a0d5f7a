// An envelope is an upper bound on |k(x, z)| for all x in one box and all z in another.
//
// It is the kernel's own program with two changes. A leaf that falls with a distance gets the least
// distance between the boxes, and any other leaf becomes its largest size. Sums, products and
// powers of such bounds are bounds again.
//
// The boxes are on a few features, called axes. The other features can only add to a distance.
#pragma once

#include <optional>

#include "gram/computed.h"
#include "spatial/order.h"

namespace mercer {

// Box j spans low[axis · stride + j] to high[axis · stride + j]. The stride is whole packets, or 1.
struct Boxes {
  const float* low;
  const float* high;
  Index stride;
  Index count;

  Boxes only(Index box) const { return {low + box, high + box, stride, 1}; }
};

class Envelope {
 public:
  // Returns nothing if no leaf falls. The axes are the features that vary most in these columns.
  static std::optional<Envelope> of(const ComputedGram& gram, Indices columns, const Job& job);

  Index axis_count() const { return std::ssize(axes_); }

  // The axes are in units of the kernel's width.
  Coordinates coordinates(const Side& side, Indices points, const Job& job) const;

  // Returns the bound between `box` and each of `others`, which stays in `workspace`. If `around`
  // is one box that holds all the others, it saves some work.
  std::span<double> bounds(Boxes box, Boxes others, const Boxes* around,
                           std::vector<double>& workspace) const;

  // Returns the bound for boxes that touch.
  double largest() const;

 private:
  struct Axis {
    Index measure;  // in `program_`
    Index feature;
    double centre;
    double factor;
  };

  Envelope(Program program, std::vector<Axis> axes)
      : program_(std::move(program)), axes_(std::move(axes)) {}

  Program program_;
  std::vector<Axis> axes_;  // sorted by measure, and then by feature
};

}  // namespace mercer
