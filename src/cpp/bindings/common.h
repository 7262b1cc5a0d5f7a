// What the binding files share.
//
// The bindings only convert and check arguments. Every shape and index is checked before use, here
// or in the core. They are compiled once for all variants, so they must not include simd/.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "bindings/gil.h"

namespace mercer {

namespace py = pybind11;

template <class Value>
using Array = py::array_t<Value, py::array::c_style | py::array::forcecast>;

template <class Value>
std::span<const Value> as_span(const Array<Value>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class Value>
Array<Value> as_array(std::span<const Value> values) {
  return Array<Value>(std::ssize(values), values.data());
}

// Returns the given indices, which must be below `count`, or all indices if none are given.
inline std::vector<Index> selection(const std::optional<Array<Index>>& indices, Index count) {
  if (!indices) return all_indices(count);
  require_within(as_span(*indices), count);
  return {indices->data(), indices->data() + indices->size()};
}

template <class Value>
Value by_name(std::string_view name,
              std::initializer_list<std::pair<std::string_view, Value>> choices) {
  for (const auto& [known, value] : choices) {
    if (known == name) return value;
  }
  throw std::invalid_argument("Unknown choice: " + std::string(name));
}

void bind_kernels(py::module_& module);
void bind_points(py::module_& module);
void bind_gram(py::module_& module);
void bind_reductions(py::module_& module);
void bind_spatial(py::module_& module);
void bind_solvers(py::module_& module);
void bind_linalg(py::module_& module);
void bind_features(py::module_& module);
void bind_decisions(py::module_& module);
void bind_shapley(py::module_& module);

}  // namespace mercer
