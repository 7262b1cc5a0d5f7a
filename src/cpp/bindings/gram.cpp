// Binds the three ways to make a Gram matrix. Python holds each as a Submatrix.
#include "bindings/common.h"
#include "gram/computed.h"
#include "gram/submatrix.h"
#include "gram/supplied.h"

namespace mercer {
namespace {

Submatrix computed(std::shared_ptr<Program> program,
                   const std::vector<std::shared_ptr<Points>>& rows,
                   const std::vector<std::shared_ptr<Points>>& columns) {
  require(program != nullptr, "A computed Gram matrix needs a program.");
  return Submatrix::whole(computed_gram(std::move(program), {rows.begin(), rows.end()},
                                        {columns.begin(), columns.end()}));
}

template <class Value>
Strided<const Value> strided(const py::array& matrix) {
  require(matrix.strides(0) % kBytes<Value> == 0 && matrix.strides(1) % kBytes<Value> == 0,
          "A stored matrix must be aligned.");
  return {static_cast<const Value*>(matrix.data()), matrix.strides(0) / kBytes<Value>,
          matrix.strides(1) / kBytes<Value>};
}

Submatrix stored(const py::array& matrix) {
  const bool single = py::isinstance<py::array_t<float>>(matrix);
  require(matrix.ndim() == 2 && (single || py::isinstance<py::array_t<double>>(matrix)),
          "A stored matrix must be a 2-D array of float32 or float64.");
  const StoredMatrix values =
      single ? StoredMatrix(strided<float>(matrix)) : StoredMatrix(strided<double>(matrix));
  return Submatrix::whole(stored_gram(values, matrix.shape(0), matrix.shape(1), hold(matrix)));
}

Submatrix callback(py::function function, Index row_count, Index column_count) {
  const auto call = [held = hold(std::move(function))](Indices rows, Indices columns,
                                                       Strided<double> block) {
    with_gil([&] {
      const Array<double> result = (*held)(as_array(rows), as_array(columns));
      require(result.ndim() == 2 && result.shape(0) == std::ssize(rows) &&
                  result.shape(1) == std::ssize(columns),
              "A kernel callback returned a block of the wrong shape.");
      const auto values = result.unchecked<2>();
      for (Index row = 0; row < std::ssize(rows); ++row) {
        for (Index column = 0; column < std::ssize(columns); ++column) {
          block(row, column) = values(row, column);
        }
      }
    });
  };
  return Submatrix::whole(callback_gram(call, row_count, column_count));
}

}  // namespace

void bind_gram(py::module_& module) {
  using Selection = std::optional<Array<Index>>;
  py::class_<Submatrix>(module, "Gram", py::module_local())
      .def_static("computed", &computed)
      .def_static("stored", &stored)
      .def_static("callback", &callback)
      .def_property_readonly("shape",
                             [](const Submatrix& matrix) {
                               return std::pair(matrix.rows.size(), matrix.columns.size());
                             })
      .def("transposed", &Submatrix::transposed)
      .def("subset", [](const Submatrix& matrix, const Selection& rows, const Selection& columns) {
        return matrix.subset(selection(rows, std::ssize(matrix.rows)),
                             selection(columns, std::ssize(matrix.columns)));
      });
}

}  // namespace mercer
