// Descent region by region, for a kernel that is narrow beside the data.
//
// Far variables hardly interact, so the worst violators of the whole problem make a poor working
// set. A sweep instead cuts the variables that may move into compact regions, and solves each in
// turn, or several at once if they are far apart. Each sweep cuts in other places.
//
// A fixed sum would tie all the regions together. So every region works against one threshold, and
// each sweep corrects that threshold until the sum is right. What is still missing at the end is
// spread over the free variables.
#pragma once

#include "gram/submatrix.h"
#include "svm/state.h"

namespace mercer {

// Returns whether the problem has finite bounds, and no fixed norm.
bool suits_regions(const Variables& variables);

// Brings the gap within about `tolerance`, unless a limit is reached or progress ends. It leaves β
// feasible and every gradient current, so that ordinary rounds can finish. `source` is that of
// `near`, to whose Gram the variables' rows refer. Returns whether rounding errors hide any further
// progress.
template <class Scalar>
bool descend_by_regions(const Submatrix& near, const Source<Scalar>& source,
                        const DualProblem& problem, SolverState& state, double tolerance);

}  // namespace mercer
