// The global alignment kernel of Cuturi (2011), as a logarithm and before it is normalised.
//
// M[i, j] sums the weights of all the alignments of x[..i] with z[..j]:
//
//   M[i, j] = (M[i − 1, j] + M[i, j − 1] + M[i − 1, j − 1]) · κ / (2 − κ),
//   κ = ω · exp(−‖xᵢ − zⱼ‖² / (2σ²)),
//
// where ω is 1 unless there is a band. The cells of one row may differ by a factor far beyond the
// range of float64, so each cell has an exponent of its own. That is much faster than logarithms.
#include <optional>

#include "kernel/sequences/band.h"
#include "simd/elementary.h"

namespace mercer {
namespace {

// In one step a mantissa changes by a factor between 1/3 and 9. It is brought back to [1, 2) after
// this many rows and columns, which is exact.
constexpr Index kAlignmentRun = 32;

// A term whose exponent is this far below another's adds nothing, whatever their mantissas are.
constexpr double kNegligibleShift = -500;

// With this cap on one step's exponent, the sum along any alignment is an exact integer.
constexpr double kLowestStep = -0x1p35;

// This exponent stands for zero.
constexpr double kNoAlignment = -1e30;

// The number mantissa · 2^exponent.
struct Extended {
  Doubles mantissa = Doubles::all(1);
  Doubles exponent = Doubles::all(kNoAlignment);

  void normalize() {
    const Doubles shift = mantissa.exponent();
    *this = {mantissa.times_power_of_two(-shift), exponent + shift};
  }

  Doubles in_units_of(Doubles larger_exponent) const {
    return mantissa.times_power_of_two(
        max(exponent - larger_exponent, Doubles::all(kNegligibleShift)));
  }
};

// This also holds the slope of the number's logarithm by log(σ).
struct SlopedExtended : Extended {
  Doubles slope = Doubles::zero();
};

template <bool kSlopes, bool kBanded>
class Alignment {
  using Cell = std::conditional_t<kSlopes, SlopedExtended, Extended>;

 public:
  Alignment(Comparison comparison, const SequenceLanes& x, const SequenceLanes& z)
      : x_(x),
        z_(z),
        // With this factor on the differences, their squares add up to −log₂ of the Gaussian.
        unit_(Doubles::all(std::sqrt(std::numbers::log2e / 2) / comparison.scale)),
        cells_(z.longest + 1) {
    cells_[0].exponent = Doubles::zero();
    if constexpr (kBanded) windows_ = {{{x, comparison.size}, {z, comparison.size}}};
  }

  LaneValues run(CellCounter& counter) {
    LaneValues results = {};
    Index end = 0;  // it never falls, so the cells beyond it have never been written
    for (Index row = 0; row < x_.longest; ++row) {
      std::pair<Index, Index> reach = {0, z_.longest};
      if constexpr (kBanded) reach = windows_->first.reach(row, windows_->second);
      end = std::max(end, reach.second);
      advance(row, reach.first, end);
      for (Index lane = 0; lane < Doubles::kSize; ++lane) {
        if (x_.lengths[lane] == row + 1) results[lane] = result(lane);
      }
      counter.add((end - reach.first) * x_.channels);
    }
    return results;
  }

 private:
  // Replaces the previous row of M by this one, which is zero outside [begin, end).
  [[gnu::flatten]] void advance(Index row, Index begin, Index end) {
    Cell* above = &cells_[begin];
    Cell diagonal = std::exchange(*above++, Cell());
    Cell left;
    for (Index start = begin, count = 0; start < end; start += count) {
      count = std::min(round_up(start + 1, kAlignmentRun), end) - start;
      // The factors do not depend on each other, so they are faster in a loop of their own.
      for (Index at = 0; at < count; ++at) factors_[at] = factor(row, start + at);
      left.normalize();
      diagonal.normalize();
      for (Index at = 0; at < count; ++at, ++above) {
        const Cell up = *above;
        left = *above = step(up, left, diagonal, factors_[at]);
        diagonal = up;
      }
    }
    if (row % kAlignmentRun != kAlignmentRun - 1) return;
    for (Index at = begin + 1; at <= end; ++at) cells_[at].normalize();
  }

  // Returns κ / (2 − κ).
  Cell factor(Index row, Index column) const {
    const Doubles* a = x_.point(row);
    const Doubles* b = z_.point(column);
    Doubles squares = Doubles::zero();
    for (Index channel = 0; channel < x_.channels; ++channel) {
      const Doubles gap = (a[channel] - b[channel]) * unit_;
      squares = multiply_add(gap, gap, squares);
    }
    const Doubles power = max(-squares, Doubles::all(kLowestStep));
    Cell cell;
    cell.exponent = rint(power);
    const Doubles rest = power - cell.exponent;
    cell.mantissa = multiply_add(rest, exp2_slope(rest), Doubles::all(1));
    if constexpr (kBanded) {
      const Doubles weight = windows_->first.weight(row, windows_->second, column);
      const Doubles is_inside = Doubles::zero() < weight;
      cell.mantissa = cell.mantissa * select(is_inside, weight, Doubles::all(1));
      cell.exponent = select(is_inside, cell.exponent, Doubles::all(kNoAlignment));
      cell.normalize();
    }
    const Doubles divisor = Doubles::all(2) - cell.in_units_of(Doubles::zero());
    cell.mantissa = cell.mantissa / divisor;
    if constexpr (kSlopes) cell.slope = Doubles::all(-4 * std::numbers::ln2) * power / divisor;
    return cell;
  }

  // `up` and `left` are added first, so that swapping the series changes no bit.
  static Cell step(const Cell& up, const Cell& left, const Cell& diagonal, const Cell& factor) {
    const Doubles largest = max(max(up.exponent, diagonal.exponent), left.exponent);
    const Doubles a = up.in_units_of(largest);
    const Doubles b = left.in_units_of(largest);
    const Doubles c = diagonal.in_units_of(largest);
    const Doubles sum = (a + b) + c;
    Cell cell;
    cell.mantissa = sum * factor.mantissa;
    cell.exponent = largest + factor.exponent;
    if constexpr (kSlopes) {
      cell.slope = ((a * up.slope + b * left.slope) + c * diagonal.slope) / sum + factor.slope;
    }
    return cell;
  }

  double result(Index lane) const {
    Cell last = cells_[z_.lengths[lane]];
    if constexpr (kSlopes) return lanes_of(last.slope)[lane];
    last.normalize();
    return std::log(lanes_of(last.mantissa)[lane]) +
           std::numbers::ln2 * lanes_of(last.exponent)[lane];
  }

  const SequenceLanes& x_;
  const SequenceLanes& z_;
  Doubles unit_;
  std::vector<Cell> cells_;  // one row of M, after a column for the empty prefix
  std::array<Cell, kAlignmentRun> factors_;
  std::optional<std::pair<Windows, Windows>> windows_;
};

template <bool kSlopes>
LaneValues align(Comparison comparison, const SequenceLanes& x, const SequenceLanes& z,
                 CellCounter& counter) {
  return comparison.size < 0 ? Alignment<kSlopes, false>(comparison, x, z).run(counter)
                             : Alignment<kSlopes, true>(comparison, x, z).run(counter);
}

}  // namespace

LaneValues align_series(Comparison comparison, const SequenceLanes& first,
                        const SequenceLanes& second, Wanted wanted, CellCounter& counter) {
  return wanted == Wanted::slopes ? align<true>(comparison, first, second, counter)
                                  : align<false>(comparison, first, second, counter);
}

}  // namespace mercer
