// The gradient of Σ W ⊙ K by every parameter of a native kernel, and by its rows, in one pass.
//
// The matrix is cut into cells by its shape alone. Each cell sums its entries in a fixed order, and
// the cells are added in a fixed order. So the result has the same bits on any number of threads.
#pragma once

#include "gram/submatrix.h"
#include "kernel/leaf.h"

namespace mercer {

struct Gradients {
  // This has one entry for each leaf of the program, in order.
  std::vector<ParameterSlopes> parameters;

  // A metric is a sum of one term for each feature. For each leaf whose space has scales, this is
  // the slope by the logarithm of a factor on each term. A leaf on sequences has the slope by the
  // logarithm of their comparison's scale. For any other leaf it is empty.
  std::vector<std::vector<double>> features;

  // For each space, the slopes by its features before any scaling, in C order. There is one line
  // for each row, or column, of the matrix. They are empty unless `by_rows` is set.
  std::vector<std::vector<double>> rows;
  std::vector<std::vector<double>> columns;
};

struct BackwardOptions {
  bool lower_only = false;  // W is taken as zero above its diagonal, and is not read there
  bool by_rows = false;
};

// W has the matrix's shape, in C order. The matrix must come from `computed_gram`.
Gradients backward(const Submatrix& matrix, const double* weights, BackwardOptions options,
                   const Job& job);

}  // namespace mercer
