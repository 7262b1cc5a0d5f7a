#include "kernel/sequences/comparison.h"

#include <algorithm>

#include "kernel/sequences/lanes.h"

namespace mercer {
namespace {

// The costs of one cell of each dynamic program, and of one letter of a weighted degree.
constexpr double kSubsequenceLevelCost = 6;
constexpr double kAlignmentCellCost = 50;
constexpr double kLetterCost = 8;

constexpr Index kWordBits = 64;

// Lengths are in one class if they differ by less than about a sixth.
constexpr double kClassesPerDoubling = 4;

// Returns a bit for each of `count` places, at most 64, where the letters are equal.
std::uint64_t equal_letters(const double* first, const double* second, Index count) {
  std::uint64_t differing = 0;
  Index at = 0;
  for (; at + Doubles::kSize <= count; at += Doubles::kSize) {
    const Doubles gap = Doubles::load(first + at) - Doubles::load(second + at);
    differing |= std::uint64_t{(-abs(gap)).negative_lanes()} << at;
  }
  for (; at < count; ++at) differing |= static_cast<std::uint64_t>(first[at] != second[at]) << at;
  return ~differing & (~std::uint64_t{0} >> (kWordBits - count));
}

// Equal substrings of k letters weigh degree − k + 1, and the weights are scaled to add up to 1.
double weighted_degree(Index degree, Sequence first, Sequence second) {
  const Index length = std::min(first.length, second.length);
  Index total = 0;
  Index run = 0;  // the number of equal letters just before `start`
  for (Index start = 0; start < length; start += kWordBits) {
    const std::uint64_t equal = equal_letters(first.values + start, second.values + start,
                                              std::min(kWordBits, length - start));
    std::uint64_t ends = equal;  // the places where equal substrings of k letters end
    for (Index k = 1; k <= degree && ends != 0; ++k) {
      total += (degree - k + 1) * std::popcount(ends);
      ends = equal & (ends << 1 | static_cast<std::uint64_t>(run >= k));
    }
    const Index last_run = std::countl_one(equal);
    run = last_run == kWordBits ? run + last_run : last_run;
  }
  return static_cast<double>(2 * total) / static_cast<double>(degree * (degree + 1));
}

// A pair, with its longer sequence first, and its place in the caller's list.
struct PlacedPair {
  SequencePair pair;
  Index place;
  Index length_class;
};

// A packet takes as long as its longest sequences, so pairs of like lengths are put together.
std::vector<PlacedPair> by_lengths(std::span<const SequencePair> pairs) {
  std::vector<PlacedPair> placed;
  placed.reserve(pairs.size());
  for (auto [first, second] : pairs) {
    if (first.length < second.length) std::swap(first, second);
    const double doublings = std::log2(static_cast<double>(first.length + 1));
    placed.push_back(
        {{first, second}, std::ssize(placed), static_cast<Index>(kClassesPerDoubling * doublings)});
  }
  std::ranges::sort(placed, {}, [](const PlacedPair& each) {
    return std::pair(each.length_class, each.pair.second.length);
  });
  return placed;
}

// If there are fewer pairs than lanes, the last one is repeated.
void fill_lanes(std::span<const PlacedPair> group, Sequence SequencePair::* side, double padding,
                SequenceLanes& lanes) {
  std::array<Sequence, Doubles::kSize> sequences;
  for (Index lane = 0; lane < Doubles::kSize; ++lane) {
    sequences[lane] = group[std::min<Index>(lane, std::ssize(group) - 1)].pair.*side;
    lanes.lengths[lane] = sequences[lane].length;
  }
  lanes.longest = std::ranges::max(lanes.lengths);
  lanes.channels = sequences[0].channels;
  lanes.values.resize(lanes.longest * lanes.channels);
  for (Index at = 0; at < std::ssize(lanes.values); ++at) {
    LaneValues values;
    for (Index lane = 0; lane < Doubles::kSize; ++lane) {
      const Sequence& own = sequences[lane];
      values[lane] = at < own.length * own.channels ? own.values[at] : padding;
    }
    lanes.values[at] = Doubles::load(values.data());
  }
}

}  // namespace

std::vector<double> compare(Comparison comparison, std::span<const SequencePair> pairs,
                            Wanted wanted, const Job& job) {
  std::vector<double> results(pairs.size());
  CellCounter counter(job);
  if (comparison.method == Method::weighted_degree) {
    if (wanted == Wanted::slopes) return results;  // it has no scale
    std::ranges::transform(pairs, results.begin(), [&](const SequencePair& pair) {
      counter.add(pair.first.length);
      return weighted_degree(comparison.size, pair.first, pair.second);
    });
    return results;
  }
  const auto run = comparison.method == Method::alignment ? align_series : count_subsequences;
  const std::vector<PlacedPair> placed = by_lengths(pairs);
  SequenceLanes first;
  SequenceLanes second;
  for (Index start = 0; start < std::ssize(placed); start += Doubles::kSize) {
    const Index count = std::min<Index>(Doubles::kSize, std::ssize(placed) - start);
    const auto group = std::span(placed).subspan(start, count);
    fill_lanes(group, &SequencePair::first, -1, first);
    fill_lanes(group, &SequencePair::second, -2, second);
    const LaneValues values = run(comparison, first, second, wanted, counter);
    for (Index lane = 0; lane < count; ++lane) results[group[lane].place] = values[lane];
  }
  return results;
}

double comparison_cost(Comparison comparison, double first_length, double second_length,
                       Index channels) {
  const auto [shorter, longer] = std::minmax(first_length, second_length);
  const auto size = static_cast<double>(comparison.size);
  if (comparison.method == Method::weighted_degree) return kLetterCost * shorter;
  if (comparison.method == Method::subsequence) {
    return kSubsequenceLevelCost * size * shorter * longer;
  }
  const double width = size < 0 ? shorter : std::min(shorter, 2 * size + 1);
  return (kAlignmentCellCost + 3 * static_cast<double>(channels)) * width * longer;
}

}  // namespace mercer
