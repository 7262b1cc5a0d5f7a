// Binds dense linear algebra. It works on NumPy's arrays in any layout, without copying them.
#include "bindings/common.h"
#include "gram/submatrix.h"
#include "linalg/triangular.h"
#include "reductions/inverse_factor.h"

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

// Calls action(a zero of the sums' type, a zero of the stored array's). Only float64 sums may have
// an array of another type.
template <class Action>
void in_precisions_of(const py::array& sums, const py::array& stored, Action action) {
  if (sums.itemsize() == sizeof(float)) return action(0.0F, 0.0F);
  in_precision_of(stored, [&](auto zero) { action(0.0, zero); });
}

void add_dense_product(const py::array& sums, const py::array& left, const py::array& right,
                       double scale, bool lower, int threads) {
  in_precisions_of(sums, left, [&]<class Scalar, class Stored>(Scalar, Stored) {
    const auto C = output_view_of<Scalar>(sums);
    const auto A = view_of<Stored>(left);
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

// Each line of `layout` holds a block's first place in `columns`, its width, its height, and its
// first place in `entries`.
std::vector<SparseBlock> sparse_blocks(const Array<Index>& layout, const Array<Index>& columns,
                                       const py::array& entries, Index order) {
  require(layout.ndim() == 2 && layout.shape(1) == 4 && (entries.flags() & py::array::c_style) != 0,
          "A block needs four numbers, and its entries must be contiguous.");
  std::vector<SparseBlock> blocks;
  for (Index at = 0; at < layout.shape(0); ++at) {
    const Indices line = as_span(layout).subspan(4 * at, 4);
    const auto [first, width, height, offset] = std::array{line[0], line[1], line[2], line[3]};
    require(first >= 0 && offset >= 0 && 0 < height && height <= width &&
                width <= columns.size() - first && width * height <= entries.size() - offset,
            "A block lies outside its arrays.");
    blocks.push_back({as_span(columns).subspan(first, width), height, offset});
    require_within(blocks.back().columns, order);
  }
  return blocks;
}

void add_block_product(const py::array& sums, const Array<Index>& layout,
                       const Array<Index>& columns, const py::array& entries, bool transposed,
                       const py::array& right, int threads) {
  in_precisions_of(sums, entries, [&]<class Scalar, class Stored>(Scalar, Stored) {
    const auto C = output_view_of<Scalar>(sums);
    const auto V = view_of<Scalar>(right);
    require(C.rows == V.rows && C.columns == V.columns, "The sums must have the shape of V.");
    const auto blocks = sparse_blocks(layout, columns, entries, V.rows);
    Stored* values = view_of<Stored>(entries).data;
    without_gil(threads,
                [&](const Job& job) { add_sparse_product(C, blocks, values, transposed, V, job); });
  });
}

void fill_inverse_factor(const Submatrix& matrix, const py::array& low_rank,
                         const Array<double>& ridge, const Array<Index>& layout,
                         const Array<Index>& columns, const py::array& entries, int threads) {
  in_precision_of(entries, [&]<class Stored>(Stored) {
    const auto F = view_of<Stored>(low_rank);
    require(F.rows == ridge.size() && F.rows == std::ssize(matrix.rows) &&
                F.rows == std::ssize(matrix.columns),
            "The matrix must be square, with a ridge and a row of the factor for each row.");
    const auto blocks = sparse_blocks(layout, columns, entries, F.rows);
    Stored* values = output_view_of<Stored>(entries).data;
    without_gil(threads, [&](const Job& job) {
      const auto source = matrix.gram->float64_source(job);
      store_inverse_factor({*source, matrix.rows, matrix.columns}, F, as_span(ridge), blocks,
                           values, job);
    });
  });
}

}  // namespace

void bind_linalg(py::module_& module) {
  module.def("add_product", &add_dense_product);
  module.def("add_sparse_product", &add_block_product);
  module.def("store_inverse_factor", &fill_inverse_factor);
  module.def("solve_triangular", &solve_in_place);
  module.def("cholesky", &factorise);
  module.def("invert_lower", &invert<false>);
  module.def("invert_cholesky", &invert<true>);
  module.def("pivoted_cholesky", &factorise_with_pivots);
}

}  // namespace mercer
