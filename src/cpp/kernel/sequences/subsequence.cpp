// The subsequence kernel of Lodhi et al. (2002), without its constant factor λ^(2p).
//
// Aₙ[i, j] sums the common subsequences of n letters in the prefixes x[..i] and z[..j]. Each is
// weighted by λ for every letter that is skipped, from its start to the ends of the prefixes. With
// A₀ = 1, and Tₙ[i, j] = Aₙ₋₁[i − 1, j − 1] where xᵢ = zⱼ and 0 elsewhere,
//
//   Aₙ[i, j] = λ·(Aₙ[i − 1, j] + Aₙ[i, j − 1]) − λ²·Aₙ[i − 1, j − 1] + Tₙ[i, j],
//
// and the result is the sum of Tₚ over all cells. The term that is subtracted is never larger than
// the cell's value, so nothing cancels.
#include "kernel/sequences/lanes.h"

namespace mercer {
namespace {

// A value, and its slope by log(λ) if that is wanted.
template <bool kSlopes>
using Count = std::array<Doubles, kSlopes ? 2 : 1>;

// With kLength known, a cell's neighbours stay in registers. Zero stands for any length.
template <Index kLength, bool kSlopes>
[[gnu::flatten]] Doubles sum_subsequences(Comparison comparison, const SequenceLanes& x,
                                          const SequenceLanes& z, CellCounter& counter) {
  using Cell = Count<kSlopes>;
  using Levels = std::array<Cell, (kLength > 0 ? kLength : kMaxSubsequenceLength) - 1>;
  const Index levels = (kLength > 0 ? kLength : comparison.size) - 1;
  const Doubles decay = Doubles::all(comparison.scale);
  const Doubles overlap = -(decay * decay);
  const Index width = z.longest;
  const Doubles* letters = z.values.data();
  Cell one = {};
  one[0] = Doubles::all(1);

  std::vector<Cell> previous_row(width * levels);
  std::vector<Doubles> column_sums(width);
  Doubles by_rows = Doubles::zero();
  for (const Doubles letter : x.values) {
    Levels left = {};
    Levels diagonal = {};
    Doubles row_sum = Doubles::zero();
    Cell* above = previous_row.data();
    Doubles* sums = column_sums.data();
    for (Index column = 0; column < width; ++column, above += levels) {
      const Doubles is_match = letter == letters[column];
      Cell shorter = one;
#pragma GCC unroll 4
      for (Index level = 0; level < levels; ++level) {
        const Cell up = above[level];
        const Cell corner = diagonal[level];
        Cell& cell = left[level];
        const Doubles sides = up[0] + cell[0];
        cell[0] =
            multiply_add(decay, sides, multiply_add(overlap, corner[0], is_match & shorter[0]));
        if constexpr (kSlopes) {
          const Doubles rest =
              multiply_add(overlap, corner[1] + (corner[0] + corner[0]), is_match & shorter[1]);
          cell[1] = multiply_add(decay, (up[1] + cell[1]) + sides, rest);
        }
        above[level] = cell;
        diagonal[level] = up;
        shorter = corner;
      }
      const Doubles ending_here = is_match & shorter.back();
      row_sum = row_sum + ending_here;
      sums[column] = sums[column] + ending_here;
    }
    by_rows = by_rows + row_sum;
    counter.add(width * (levels + 1));
  }
  // Swapping the strings swaps these two orders of summation, so their mean keeps its bits.
  const Doubles by_columns =
      std::accumulate(column_sums.begin(), column_sums.end(), Doubles::zero());
  return Doubles::all(0.5) * (by_rows + by_columns);
}

template <bool kSlopes>
auto subsequence_loop(Index length) {
  switch (length) {
    case 1:
      return sum_subsequences<1, kSlopes>;
    case 2:
      return sum_subsequences<2, kSlopes>;
    case 3:
      return sum_subsequences<3, kSlopes>;
    case 4:
      return sum_subsequences<4, kSlopes>;
    case 5:
      return sum_subsequences<5, kSlopes>;
    default:
      return sum_subsequences<0, kSlopes>;
  }
}

}  // namespace

LaneValues count_subsequences(Comparison comparison, const SequenceLanes& first,
                              const SequenceLanes& second, Wanted wanted, CellCounter& counter) {
  const auto loop = wanted == Wanted::slopes ? subsequence_loop<true>(comparison.size)
                                             : subsequence_loop<false>(comparison.size);
  return lanes_of(loop(comparison, first, second, counter));
}

}  // namespace mercer
