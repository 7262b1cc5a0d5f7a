// Binds dense linear algebra. It works on NumPy's arrays in any layout, without copying them.
#include "bindings/common.h"
#include "linalg/triangular.h"

namespace mercer {
namespace {

template <class Scalar>
MatrixView<Scalar> view_of(const py::array& array) {
  require(array.dtype().equal(py::dtype::of<Scalar>()) && array.ndim() == 2,
          "The matrices must have two dimensions, and be all float32 or all float64.");
  require((array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0,
          "A matrix is not aligned in memory.");
  return {static_cast<Scalar*>(const_cast<void*>(array.data())), array.shape(0), array.shape(1),
          array.strides(0) / kBytes<Scalar>, array.strides(1) / kBytes<Scalar>};
}

template <class Scalar>
MatrixView<Scalar> output_view_of(const py::array& array) {
  require(array.writeable(), "The matrix that takes the result is read-only.");
  return view_of<Scalar>(array);
}

template <class Scalar>
MatrixView<Scalar> square(MatrixView<Scalar> view) {
  require(view.rows == view.columns, "The matrix must be square.");
  return view;
}

// Calls action(a zero of the array's type).
template <class Action>
auto in_precision_of(const py::array& array, Action action) {
  return array.itemsize() == sizeof(float) ? action(0.0F) : action(0.0);
}

void add_dense_product(const py::array& sums, const py::array& left, const py::array& right,
                       double scale, bool lower, int threads) {
  in_precision_of(sums, [&]<class Scalar>(Scalar) {
    const auto C = output_view_of<Scalar>(sums);
    const auto A = view_of<Scalar>(left);
    const auto B = view_of<Scalar>(right);
    require(A.rows == C.rows && A.columns == B.rows && B.columns == C.columns,
            "The shapes of the matrices do not fit their product.");
    without_gil(threads, [&](const Job& job) {
      add_matrix_product(C, A, B, static_cast<Scalar>(scale),
                         lower ? Triangle::lower : Triangle::both, job);
    });
  });
}

void solve_in_place(const py::array& triangle, const py::array& right, bool upper, int threads) {
  in_precision_of(right, [&]<class Scalar>(Scalar) {
    const auto T = square(view_of<Scalar>(triangle));
    const auto B = output_view_of<Scalar>(right);
    require(B.rows == T.rows, "The right-hand side does not fit the triangular matrix.");
    without_gil(threads, [&](const Job& job) {
      solve_triangular(T, B, upper ? Triangle::upper : Triangle::lower, job);
    });
  });
}

bool factorise(const py::array& matrix, int threads) {
  return in_precision_of(matrix, [&]<class Scalar>(Scalar) {
    const auto A = square(output_view_of<Scalar>(matrix));
    return without_gil(threads, [&](const Job& job) { return cholesky(A, job); });
  });
}

template <bool kWholeMatrix>
void invert(const py::array& factor, int threads) {
  in_precision_of(factor, [&]<class Scalar>(Scalar) {
    const auto L = square(output_view_of<Scalar>(factor));
    without_gil(threads, [&](const Job& job) {
      kWholeMatrix ? invert_cholesky(L, job) : invert_lower(L, job);
    });
  });
}

// Returns the rank, and the order of the rows.
py::tuple factorise_with_pivots(const py::array& matrix, double floor, int threads) {
  const auto A = square(output_view_of<double>(matrix));
  std::vector<Index> order = all_indices(A.rows);
  const Index rank =
      without_gil(threads, [&](const Job& job) { return pivoted_cholesky(A, floor, order, job); });
  return py::make_tuple(rank, as_array<Index>(order));
}

}  // namespace

void bind_linalg(py::module_& module) {
  module.def("add_product", &add_dense_product);
  module.def("solve_triangular", &solve_in_place);
  module.def("cholesky", &factorise);
  module.def("invert_lower", &invert<false>);
  module.def("invert_cholesky", &invert<true>);
  module.def("pivoted_cholesky", &factorise_with_pivots);
}

}  // namespace mercer
