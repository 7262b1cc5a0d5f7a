#pragma once

#include "gram/gram.h"
#include "kernel/program.h"
#include "points/points.h"

namespace mercer {

// The same rows, as they are in each of a program's spaces.
using Side = std::vector<std::shared_ptr<const Points>>;

// The matrix of a native kernel between two sets of rows, which share a frame in each space.
std::shared_ptr<Gram> computed_gram(std::shared_ptr<const Program> program, Side rows,
                                    Side columns);

}  // namespace mercer
