// The inner loop of the kernel perceptron.
#pragma once

#include "base/types.h"

namespace mercer {

// Visits some rows in turn, for one function. Where a row's margin is not positive, the function
// gains step · (k(row, ·) + bias). A row of weight w counts as w consecutive copies, so it takes up
// to w such steps. `block` is the rows' kernel matrix, and `values` holds the function's value at
// each row. `counts` receives the number of steps that each row took.
void perceptron_visit(const double* block, std::span<const double> weights, const double* steps,
                      double bias, double* values, double* counts);

}  // namespace mercer
