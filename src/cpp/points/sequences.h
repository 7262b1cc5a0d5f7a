// Rows that are strings or time series, with the formula that compares them.
#pragma once

#include "kernel/sequences/comparison.h"

namespace mercer {

// The sequences are laid end to end. Row i has the points from starts[i] to starts[i + 1].
class Sequences {
 public:
  Sequences(Comparison comparison, std::vector<double> values, std::vector<Index> starts,
            Index channels);

  Comparison comparison() const { return comparison_; }
  Index size() const { return std::ssize(starts_) - 1; }
  Index channels() const { return channels_; }
  double mean_length() const;

  Sequence operator[](Index row) const {
    return {values_.data() + starts_[row] * channels_, starts_[row + 1] - starts_[row], channels_};
  }

  // Returns the comparison of each of these rows with itself.
  std::vector<double> with_themselves(Indices rows, const Job& job) const;

 private:
  Comparison comparison_;
  std::vector<double> values_;
  std::vector<Index> starts_;
  Index channels_;
};

}  // namespace mercer
