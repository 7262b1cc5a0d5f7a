// Turns a classifier's decision values into probabilities.
#pragma once

#include "base/types.h"

namespace mercer {

// P(positive | f) = 1 / (1 + exp(slope · f + offset)), as in Platt (1999).
struct Sigmoid {
  double slope = 0;
  double offset = 0;
};

// Returns the most likely sigmoid that does not fall as f grows. A row's weight has the sign of
// its label.
Sigmoid fit_sigmoid(std::span<const double> decisions, std::span<const double> signed_weights);

// Turns one row of one-vs-one decisions, in the order of votes.h, into a probability for each
// class, by the second method of Wu, Lin and Weng (2004).
class Coupling {
 public:
  Coupling(std::span<const Sigmoid> sigmoids, Index classes)
      : sigmoids_(sigmoids), classes_(classes), matrix_(classes * classes), slopes_(classes) {}

  void operator()(const double* decisions, double* probabilities);

 private:
  void fill_matrix(const double* decisions);

  std::span<const Sigmoid> sigmoids_;
  Index classes_;
  std::vector<double> matrix_;
  std::vector<double> slopes_;
};

}  // namespace mercer
