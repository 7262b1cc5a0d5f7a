// Binds the functions that read a Gram matrix. `single` asks for float32, which is used if the
// matrix has a float32 form.
#include "bindings/common.h"
#include "gram/submatrix.h"
#include "loops/perceptron.h"
#include "reductions/backward.h"
#include "reductions/nearest.h"
#include "reductions/product.h"
#include "reductions/shifted_products.h"
#include "reductions/store.h"

namespace mercer {
namespace {

// Calls fill(block, values, job) without the GIL, on a new array in the block's precision.
template <class Fill>
py::array filled(const Submatrix& matrix, const std::vector<Index>& shape, bool single, int threads,
                 Fill fill) {
  const auto run = [&]<class Scalar>(const Source<Scalar>& source) -> py::array {
    Array<Scalar> result(shape);
    Scalar* values = result.mutable_data();
    without_gil(threads, [&](const Job& job) {
      fill(Block<Scalar>{source, matrix.rows, matrix.columns}, values, job);
    });
    return result;
  };
  if (single) {
    const auto source =
        without_gil(threads, [&](const Job& job) { return matrix.gram->float32_source(job); });
    if (source) return run(*source);
  }
  return run(
      *without_gil(threads, [&](const Job& job) { return matrix.gram->float64_source(job); }));
}

py::array to_array(const Submatrix& matrix, bool lower_only, bool single, int threads) {
  const Index columns = std::ssize(matrix.columns);
  require(!lower_only || std::ssize(matrix.rows) == columns, "A triangle needs a square matrix.");
  const Part whole = matrix.is_symmetric() ? Part::symmetric : Part::all;
  return filled(matrix, {std::ssize(matrix.rows), columns}, single, threads,
                [&](auto block, auto* values, const Job& job) {
                  store(block, lower_only ? Part::lower : whole, values, columns, job);
                });
}

py::array diagonal(const Submatrix& matrix, bool single, int threads) {
  const Index size = std::min(std::ssize(matrix.rows), std::ssize(matrix.columns));
  return filled(matrix, {size}, single, threads, [](auto block, auto* values, const Job& job) {
    store_diagonal(block, values, job);
  });
}

py::array waves(const Submatrix& matrix, const Array<double>& phases, double scale, Index width,
                bool single, int threads) {
  require(phases.size() == std::ssize(matrix.columns) && phases.size() <= width &&
              width <= 2 * phases.size(),
          "Each frequency needs a phase, and one or two features.");
  return filled(matrix, {std::ssize(matrix.rows), width}, single, threads,
                [&](auto block, auto* values, const Job& job) {
                  store_waves(block, as_span(phases), scale, values, width, job);
                });
}

std::vector<RowGroup> row_groups(const Array<Index>& ends, const Array<Index>& outputs,
                                 const Array<double>& weights, Index output_count) {
  const Indices group_ends = as_span(ends);
  require(outputs.ndim() == 2 && outputs.shape(0) == ends.size() &&
              outputs.shape(1) == weights.shape(1) && !group_ends.empty() &&
              std::ranges::is_sorted(group_ends) && group_ends.back() == weights.shape(0),
          "The groups of rows do not fit the weights.");
  require_within(as_span(outputs), output_count);
  std::vector<RowGroup> groups;
  groups.reserve(group_ends.size());
  for (Index group = 0; group < ends.size(); ++group) {
    groups.push_back(
        {group_ends[group], as_span(outputs).subspan(group * outputs.shape(1), outputs.shape(1))});
  }
  return groups;
}

// Returns Kᵀ·W. It uses float32 if the matrix has a float32 form and |K| is at most
// `float32_magnitude`.
Array<double> weighted_sums(const Submatrix& matrix, const Array<double>& weights,
                            const Array<Index>& group_ends, const Array<Index>& group_outputs,
                            Index outputs, double float32_magnitude, int threads) {
  require(weights.ndim() == 2 && weights.shape(0) == std::ssize(matrix.rows),
          "Each row of the matrix needs one row of weights.");
  const std::vector<RowGroup> groups = row_groups(group_ends, group_outputs, weights, outputs);
  const Weights grouped = {weights.data(), weights.shape(1), groups, outputs};
  Array<double> result({std::ssize(matrix.columns), outputs});
  const std::span sums(result.mutable_data(), result.size());
  without_gil(threads, [&](const Job& job) {
    const auto add = [&]<class Scalar>(const Source<Scalar>& source) {
      add_product<Scalar>({source, matrix.rows, matrix.columns, matrix.is_symmetric()}, grouped,
                          sums.data(), job);
    };
    std::ranges::fill(sums, 0.0);
    const auto single = float32_magnitude > 0 ? matrix.gram->float32_source(job) : nullptr;
    if (single && single->traits().magnitude <= float32_magnitude) {
      add(*single);
    } else {
      add(*matrix.gram->float64_source(job));
    }
  });
  return result;
}

// Returns the members of Gradients in order, each as a list.
py::tuple gradients(const Submatrix& matrix, const Array<double>& weights, bool lower_only,
                    bool by_rows, int threads) {
  require(weights.ndim() == 2 && weights.shape(0) == std::ssize(matrix.rows) &&
              weights.shape(1) == std::ssize(matrix.columns),
          "Each entry of the matrix needs a weight.");
  require(!lower_only || weights.shape(0) == weights.shape(1), "A triangle needs a square matrix.");
  const Gradients result = without_gil(threads, [&](const Job& job) {
    return backward(matrix, weights.data(), {lower_only, by_rows}, job);
  });
  py::list parameters;
  for (const auto [gamma, coef0, degree] : result.parameters) {
    parameters.append(py::make_tuple(gamma, coef0, degree));
  }
  const auto arrays = [](const std::vector<std::vector<double>>& vectors) {
    py::list list;
    for (const auto& values : vectors) list.append(as_array<double>(values));
    return list;
  };
  return py::make_tuple(parameters, arrays(result.features), arrays(result.rows),
                        arrays(result.columns));
}

// Returns the lowest scores and their rows. Each array has the shape columns × count.
py::tuple lowest(const Submatrix& matrix, const Array<double>& offsets, double factor, Index count,
                 int threads) {
  require(offsets.size() == std::ssize(matrix.rows) && 0 < count && count <= offsets.size(),
          "Each row needs an offset, and there must be enough rows.");
  const Index columns = std::ssize(matrix.columns);
  std::vector<Candidate> found(columns * count);
  without_gil(threads, [&](const Job& job) {
    const auto source = matrix.gram->float64_source(job);
    find_lowest({*source, matrix.rows, matrix.columns}, as_span(offsets), factor, count,
                found.data(), job);
  });
  Array<double> scores({columns, count});
  Array<Index> rows({columns, count});
  std::ranges::transform(found, scores.mutable_data(), &Candidate::first);
  std::ranges::transform(found, rows.mutable_data(), &Candidate::second);
  return py::make_tuple(scores, rows);
}

using GramsWithOffsets = std::vector<std::pair<Submatrix, Array<double>>>;

// Returns the products, and for each side its row sums and its sums of squares. All are flat.
py::tuple products_by_shift(const std::array<GramsWithOffsets, 2>& given, Index shifts,
                            const py::function& progress, int threads) {
  const ShiftedProducts result = without_gil(threads, [&](const Job& job) {
    std::vector<std::unique_ptr<Source<double>>> sources;
    std::array<std::vector<OffsetPowers>, 2> sides;
    for (const int side : {0, 1}) {
      for (const auto& [matrix, offsets] : given[side]) {
        sources.push_back(matrix.gram->float64_source(job));
        sides[side].push_back({{*sources.back(), matrix.rows, matrix.columns}, as_span(offsets)});
      }
    }
    const auto report = [&](double share) { with_gil([&] { progress(share); }); };
    return shifted_products(sides, shifts, report, job);
  });
  const auto arrays = [](const OffDiagonalSums& sums) {
    return py::make_tuple(as_array<double>(sums.rows), as_array<double>(sums.squares));
  };
  return py::make_tuple(as_array<double>(result.products), arrays(result.sums[0]),
                        arrays(result.sums[1]));
}

// `steps`, `values` and the result have a line for each function.
Array<double> count_steps(const Array<double>& block, const Array<double>& steps,
                          const Array<double>& values, const Array<double>& weights, double bias) {
  const Index size = weights.size();
  require(steps.ndim() == 2 && steps.shape(1) == size && values.size() == steps.size() &&
              block.size() == size * size,
          "Each row of the block needs a weight, and a step and a value for each function.");
  std::vector<double> changing(values.data(), values.data() + values.size());
  Array<double> counts({steps.shape(0), size});
  double* first_count = counts.mutable_data();
  without_gil(1, [&](const Job& job) {
    for (Index first = 0; first < steps.size(); first += size) {
      job.check();
      perceptron_visit(block.data(), as_span(weights), steps.data() + first, bias, &changing[first],
                       first_count + first);
    }
  });
  return counts;
}

// Returns the cost in dense multiply-adds, or infinity if the matrix has no float32 form.
double float32_entry_cost(const Submatrix& matrix, int threads) {
  return without_gil(threads, [&](const Job& job) {
    const auto source = matrix.gram->float32_source(job);
    return source ? source->traits().entry_cost : kInfinity;
  });
}

}  // namespace

void bind_reductions(py::module_& module) {
  module.def("to_array", &to_array, py::arg("gram"), py::kw_only(), py::arg("lower_only") = false,
             py::arg("single"), py::arg("threads"));
  module.def("diagonal", &diagonal, py::arg("gram"), py::kw_only(), py::arg("single"),
             py::arg("threads"));
  module.def("backward", &gradients);
  module.def("lowest", &lowest);
  module.def("shifted_products", &products_by_shift);
  module.def("perceptron_visit", &count_steps);
  module.def("float32_entry_cost", &float32_entry_cost);
  module.def("waves", &waves, py::arg("gram"), py::arg("phases"), py::kw_only(), py::arg("scale"),
             py::arg("width"), py::arg("single"), py::arg("threads"));
  module.def("weighted_sums", &weighted_sums, py::arg("gram"), py::arg("weights"),
             py::arg("group_ends"), py::arg("group_outputs"), py::arg("outputs"),
             py::arg("float32_magnitude"), py::arg("threads"));
}

}  // namespace mercer
