// The global alignment kernel of Cuturi (2011), as a logarithm and before it is normalised.
//
// M[i, j] sums the weights of all the alignments of x[..i] with z[..j]:
//
//   M[i, j] = (M[i − 1, j] + M[i, j − 1] + M[i − 1, j − 1]) · κ / (2 − κ),
//   κ = ω · exp(−‖xᵢ − zⱼ‖² / (2σ²)),
//
// where ω is 1 unless there is a band. The cells of one row may differ by a factor far beyond the
// range of float64, so `Alignment` gives each cell an exponent of its own. Most pairs do not need
// that, and `align_in_range` is faster for them.
#include "kernel/sequences/band.h"
#include "simd/elementary.h"

namespace mercer {
namespace {

// The values in `align_in_range` start at the first number, and are never below the second, because
// subnormal numbers are slow. Above the third, a result is too large for that floor to matter.
constexpr double kHighestInRange = 0x1p1000;
constexpr double kLowestInRange = 0x1p-20;
constexpr double kLeastAccurate = 0x1p100;

// In one step a mantissa changes by a factor between 1/3 and 9. It is brought back to [1, 2) after
// this many rows and columns, which is exact.
constexpr Index kAlignmentRun = 32;

// A term whose exponent is this far below another's adds nothing, whatever their mantissas are.
constexpr double kNegligibleShift = -500;

// With this cap on one step's exponent, the sum along any alignment is an exact integer.
constexpr double kLowestStep = -0x1p35;

// This exponent stands for zero.
constexpr double kNoAlignment = -1e30;

// The Gaussians of the distances between the two sides' points.
struct Gaussians {
  Gaussians(const SequenceLanes& x, const SequenceLanes& z, double sigma)
      : down(x.values.data()),
        across(z.values.data()),
        channels(x.channels),
        unit(Doubles::all(std::sqrt(std::numbers::log2e / 2) / sigma)) {}

  Doubles log2(Index row, Index column) const {
    const Doubles* a = down + row * channels;
    const Doubles* b = across + column * channels;
    const auto subtract_square = [&](Index channel, Doubles from) {
      const Doubles gap = (a[channel] - b[channel]) * unit;
      return multiply_add(-gap, gap, from);
    };
    Doubles power = subtract_square(0, Doubles::zero());
    for (Index channel = 1; channel < channels; ++channel) power = subtract_square(channel, power);
    return power;
  }

  const Doubles* down;
  const Doubles* across;
  Index channels;
  Doubles unit;
};

// Returns log(M) without a band, or NaN where it is too small for plain float64.
//
// The cells hold M[i, j] · c^(i + j). For c = √2 − 1, the three steps weigh c + c + c² = 1, so no
// cell exceeds the first, and no error grows on its way to the last.
template <bool kOneChannel>
[[gnu::flatten]] LaneValues align_in_range(double sigma, const SequenceLanes& x,
                                           const SequenceLanes& z, CellCounter& counter) {
  constexpr double kStep = std::numbers::sqrt2 - 1;
  Gaussians gaussians(x, z, sigma);
  if constexpr (kOneChannel) gaussians.channels = 1;  // so the loop over the channels is dropped
  const Index width = z.longest;
  std::vector<Doubles> cells(width);
  // Each κ is computed a row before it is used, so that the division does not wait for it.
  std::vector<Doubles> kappas(width);
  const auto kappa_at = [&](Index row, Index column) {
    return exp2_of_negative(gaussians.log2(row, column));
  };
  for (Index column = 0; column < width; ++column) kappas[column] = kappa_at(0, column);
  LaneValues results = {};
  for (Index row = 0; row < x.longest; ++row) {
    Doubles diagonal = Doubles::all(row == 0 ? kHighestInRange : 0);
    Doubles left = Doubles::zero();
    Doubles* above = cells.data();
    Doubles* ahead = kappas.data();
    const Index next_row = std::min(row + 1, x.longest - 1);
    for (Index column = 0; column < width; ++column) {
      const Doubles kappa = std::exchange(ahead[column], kappa_at(next_row, column));
      const Doubles factor =
          kappa / multiply_add(Doubles::all(-1 / kStep), kappa, Doubles::all(2 / kStep));
      const Doubles up = above[column];
      const Doubles sum = multiply_add(Doubles::all(kStep), diagonal, up + left);
      left = above[column] = multiply_add(sum, factor, Doubles::all(kLowestInRange));
      diagonal = up;
    }
    for (Index lane = 0; lane < Doubles::kSize; ++lane) {
      if (x.lengths[lane] != row + 1) continue;
      const double last = lanes_of(cells[z.lengths[lane] - 1])[lane];
      const auto steps = static_cast<double>(x.lengths[lane] + z.lengths[lane]);
      results[lane] = last < kLeastAccurate
                          ? std::numeric_limits<double>::quiet_NaN()
                          : std::log(last / kHighestInRange) - steps * std::log(kStep);
    }
    counter.add(width * x.channels);
  }
  return results;
}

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
      : x_(x), z_(z), gaussians_(x, z, comparison.scale), cells_(z.longest + 1) {
    cells_[0].exponent = Doubles::zero();
    if constexpr (kBanded) windows_ = {Windows(x, comparison.size), Windows(z, comparison.size)};
  }

  LaneValues run(CellCounter& counter) {
    LaneValues results = {};
    Index end = 0;  // it never falls, so the cells beyond it have never been written
    for (Index row = 0; row < x_.longest; ++row) {
      std::pair<Index, Index> reach = {0, z_.longest};
      if constexpr (kBanded) reach = windows_[0].reach(row, windows_[1]);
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
    const Doubles power = max(gaussians_.log2(row, column), Doubles::all(kLowestStep));
    Cell cell;
    cell.exponent = rint(power);
    const Doubles rest = power - cell.exponent;
    cell.mantissa = multiply_add(rest, exp2_slope(rest), Doubles::all(1));
    if constexpr (kBanded) {
      const Doubles weight = windows_[0].weight(row, windows_[1], column);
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
  Gaussians gaussians_;
  std::vector<Cell> cells_;  // one row of M, after a column for the empty prefix
  std::array<Cell, kAlignmentRun> factors_;
  std::vector<Windows> windows_;  // of x and of z, if there is a band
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
  if (wanted == Wanted::slopes) return align<true>(comparison, first, second, counter);
  if (comparison.size >= 0) return align<false>(comparison, first, second, counter);
  const auto in_range = first.channels == 1 ? align_in_range<true> : align_in_range<false>;
  LaneValues results = in_range(comparison.scale, first, second, counter);
  if (std::ranges::none_of(results, [](double each) { return std::isnan(each); })) return results;
  // The other lanes keep their results, so that no pair's bits depend on its neighbours.
  const LaneValues extended = align<false>(comparison, first, second, counter);
  for (Index lane = 0; lane < Doubles::kSize; ++lane) {
    if (std::isnan(results[lane])) results[lane] = extended[lane];
  }
  return results;
}

}  // namespace mercer
