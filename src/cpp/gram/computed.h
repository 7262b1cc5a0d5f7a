#pragma once

#include "gram/gram.h"
#include "gram/points.h"
#include "kernel/program.h"

namespace mercer {

// The matrix of a native kernel between two sets of points that share a frame.
std::shared_ptr<Gram> computed_gram(std::shared_ptr<const Program> program,
                                    std::shared_ptr<const Points> rows,
                                    std::shared_ptr<const Points> columns);

}  // namespace mercer
