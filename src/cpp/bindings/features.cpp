// Binds the matrix products that streamed models take of each block of features.
#include "bindings/common.h"
#include "reductions/feature_blocks.h"

namespace mercer {
namespace {

// This array is changed in place, so pybind11 must not convert it to a copy.
using Output = py::array_t<double, py::array::c_style>;

bool has_shape(const py::array& array, Index rows, Index columns) {
  return array.ndim() == 2 && array.shape(0) == rows && array.shape(1) == columns;
}

void add_products(Output sums, const Array<double>& features, const Array<double>& extras,
                  const Array<double>& origin, const Array<double>& scales, double sign,
                  int threads) {
  const Index width = origin.size();
  require(has_shape(sums, width, width) && features.ndim() == 2 &&
              features.shape(0) == scales.size() &&
              has_shape(extras, scales.size(), width - features.shape(1)),
          "The features do not fit their sums.");
  const ScaledRows rows = {features.data(), extras.data(), features.shape(1), as_span(origin),
                           as_span(scales)};
  double* values = sums.mutable_data();
  without_gil(threads, [&](const Job& job) { add_outer_products(rows, sign, values, job); });
}

void times_upper(Output block, const Array<double>& upper, int threads) {
  require(block.ndim() == 2 && has_shape(upper, block.shape(1), block.shape(1)),
          "The features do not fit their triangular matrix.");
  double* values = block.mutable_data();
  without_gil(threads, [&](const Job& job) {
    multiply_by_upper(values, block.shape(0), upper.data(), block.shape(1), job);
  });
}

}  // namespace

void bind_features(py::module_& module) {
  module.def("add_outer_products", &add_products, py::arg("sums").noconvert(), py::arg("features"),
             py::arg("extras"), py::arg("origin"), py::arg("scales"), py::arg("sign"),
             py::arg("threads"));
  module.def("multiply_by_upper", &times_upper, py::arg("block").noconvert(), py::arg("upper"),
             py::arg("threads"));
}

}  // namespace mercer
