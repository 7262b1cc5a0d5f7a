// A band that keeps the global alignment kernel positive definite, for series of any lengths.
//
// Time runs from 0 to 1 in every series. Each point has a window, which is a parabola around its
// own time and is band + 1 of its own steps wide. Two points are matched with a weight ω, the
// cosine between their windows as functions on [0, 1]. So ω is a positive definite kernel, and it
// is zero for points more than `band` steps apart. The windows of a series cover all its time, so
// some alignment always has weight.
//
// A band with a hard edge has neither property, and on unequal lengths it gives values above 1.
#pragma once

#include "kernel/sequences/lanes.h"

namespace mercer {

// The windows of the points on one side of some pairs.
class Windows {
 public:
  Windows(const SequenceLanes& series, Index band) : lengths_(series.lengths) {
    const double steps = static_cast<double>(band) + 1;
    LaneValues lengths;
    for (Index lane = 0; lane < Doubles::kSize; ++lane) {
      const double length = lengths[lane] = static_cast<double>(lengths_[lane]);
      // Past half of the length the window widens faster, and at the whole length it is flat.
      const double reference = std::clamp(2 * (length - steps), 0.0, length);
      radii_[lane] = reference > 0 ? steps / (2 * reference) : kInfinity;
    }
    const Doubles radius = Doubles::load(radii_.data());
    const Doubles length = Doubles::load(lengths.data());
    const Doubles one = Doubles::all(1);
    steepness_ = one / radius;
    for (Index at = 0; at < series.longest; ++at) {
      const Doubles place = min(Doubles::all(static_cast<double>(at)), length - one);
      const Doubles centre = (place + Doubles::all(0.5)) / length;
      windows_.push_back(
          {centre, max(centre - radius, Doubles::zero()), min(centre + radius, one), one});
      windows_.back().inverse_norm = one / sqrt(weight(at, *this, at));
    }
  }

  // Returns ω between one of these points and one of the other side's.
  Doubles weight(Index at, const Windows& other, Index other_at) const {
    const Window& a = windows_[at];
    const Window& b = other.windows_[other_at];
    const Doubles start = max(a.start, b.start);
    const Doubles length = max(min(a.end, b.end) - start, Doubles::zero());
    Doubles sum = Doubles::zero();
#pragma GCC unroll 3
    for (const auto [node, share] : kQuadrature) {
      const Doubles time = multiply_add(Doubles::all(node), length, start);
      sum = multiply_add(Doubles::all(share), height(a, time) * other.height(b, time), sum);
    }
    return (sum * length) * (a.inverse_norm * b.inverse_norm);
  }

  // Returns a range of the other side's points, outside which ω with this point is zero.
  std::pair<Index, Index> reach(Index at, const Windows& other) const {
    const LaneValues centres = lanes_of(windows_[at].centre);
    Index begin = std::ssize(other.windows_);
    Index end = 0;
    for (Index lane = 0; lane < Doubles::kSize; ++lane) {
      if (at >= lengths_[lane]) continue;
      const double radius = radii_[lane] + other.radii_[lane];
      const auto place = [length = static_cast<double>(other.lengths_[lane])](double time) {
        return std::clamp(time, 0.0, 1.0) * length;
      };
      begin = std::min(begin, static_cast<Index>(place(centres[lane] - radius)));
      end = std::max(end, static_cast<Index>(std::ceil(place(centres[lane] + radius))));
    }
    return {begin, end};
  }

 private:
  struct Window {
    Doubles centre;
    Doubles start;
    Doubles end;
    Doubles inverse_norm;
  };

  // The nodes and weights of Gauss's rule on [0, 1], which is exact for a product of two parabolas.
  static constexpr std::array<std::array<double, 2>, 3> kQuadrature = {
      {{0.1127016653792583, 5.0 / 18}, {0.5, 8.0 / 18}, {0.8872983346207417, 5.0 / 18}}};

  Doubles height(const Window& window, Doubles time) const {
    const Doubles offset = (time - window.centre) * steepness_;
    return multiply_add(-offset, offset, Doubles::all(1));
  }

  std::array<Index, Doubles::kSize> lengths_;
  LaneValues radii_ = {};
  Doubles steepness_ = Doubles::zero();
  std::vector<Window> windows_;
};

}  // namespace mercer
