// The formulas that compare two strings, or two time series.
//
// A result depends on its own pair alone, and has the same bits if the two sides are swapped.
#pragma once

#include "base/threads.h"

namespace mercer {

// A sequence has `length` points of `channels` values each. A string's points are its code points.
struct Sequence {
  const double* values;
  Index length;
  Index channels;
};

struct SequencePair {
  Sequence first;
  Sequence second;
};

enum class Method : std::uint8_t {
  subsequence,      // Σ decay^(letters skipped), over the common subsequences of some length
  weighted_degree,  // a weighted count of the substrings that are equal at the same place
  alignment,        // the logarithm of a sum over all the alignments of two series
};

// The number of a string's subsequences of this length cannot overflow.
inline constexpr Index kMaxSubsequenceLength = 32;

struct Comparison {
  Method method;
  Index size;    // the subsequences' length, the degree, or the band, which is negative if unused
  double scale;  // the decay, or sigma

  bool operator==(const Comparison&) const = default;
};

enum class Wanted : std::uint8_t {
  values,
  slopes,  // the derivatives of the values with respect to log(scale)
};

// Returns a result for each pair. It runs on the calling thread.
std::vector<double> compare(Comparison comparison, std::span<const SequencePair> pairs,
                            Wanted wanted, const Job& job);

// Returns the rough cost of one pair of these sizes, in dense multiply-adds.
double comparison_cost(Comparison comparison, double first_length, double second_length,
                       Index channels);

}  // namespace mercer
