// The product of dense matrices, on which the factorisations are built.
//
// It replaces BLAS, whose threads would compete with ours and cannot be limited for a single call.
// Each entry adds its terms in one order, so the number of threads changes no bit.
#pragma once

#include "base/threads.h"
#include "linalg/matrix_view.h"

namespace mercer {

enum class Triangle : std::uint8_t { both, lower, upper };

// Adds scale · A·B to C, in one triangle or in both. C must share no entry with A or B. If C is
// float64, A may be float32.
template <class Scalar, class Left, class Right>
void add_matrix_product(MatrixView<Scalar> C, MatrixView<Left> A, MatrixView<Right> B,
                        std::type_identity_t<Scalar> scale, Triangle triangle, const Job& job);

// Returns the job, or a serial one if this much work would end before a second thread had started.
Job suited_to(double multiply_adds, const Job& job);

}  // namespace mercer
