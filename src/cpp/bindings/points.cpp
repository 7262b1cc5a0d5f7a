// Binds the rows of data: the caller's arrays (Input), and the copies that kernels read (Points).
#include "points/points.h"

#include "bindings/common.h"
#include "loops/transforms.h"
#include "points/row_statistics.h"

namespace mercer {
namespace {

// An Input, with the arrays that it points into.
struct HeldInput {
  Input input;
  std::shared_ptr<py::object> arrays;
};

decltype(Input::values) values_of(const py::array& array) {
  if (py::isinstance<Array<std::uint8_t>>(array)) {
    return static_cast<const std::uint8_t*>(array.data());
  }
  if (py::isinstance<Array<float>>(array)) return static_cast<const float*>(array.data());
  require(py::isinstance<Array<double>>(array),
          "Values must be C-ordered float32, float64 or uint8.");
  return static_cast<const double*>(array.data());
}

void require_features(Index features) {
  require(0 < features && features <= std::numeric_limits<FeatureIndex>::max(),
          "Rows must have between 1 and 2,147,483,647 features.");
}

HeldInput dense_input(const py::array& values) {
  require(values.ndim() == 2, "Dense rows must be a 2-D array.");
  require_features(values.shape(1));
  return {{.rows = values.shape(0), .features = values.shape(1), .values = values_of(values)},
          hold(values)};
}

HeldInput csr_input(const py::array& values, const Array<FeatureIndex>& feature_indices,
                    const Array<Index>& row_starts, Index features) {
  require_features(features);
  const Indices starts = as_span(row_starts);
  const char* malformed = "The sparse matrix is malformed: its indices do not fit its shape.";
  require(!starts.empty() && starts.front() == 0 && std::ranges::is_sorted(starts) &&
              starts.back() <= std::min(values.size(), feature_indices.size()),
          malformed);
  const FeatureIndex* indices = feature_indices.data();
  for (Index row = 0; row + 1 < std::ssize(starts); ++row) {
    Index last = -1;
    for (Index at = starts[row]; at < starts[row + 1]; last = indices[at++]) {
      require(last < indices[at] && indices[at] < features, malformed);
    }
  }
  return {{.rows = std::ssize(starts) - 1,
           .features = features,
           .values = values_of(values),
           .row_starts = starts.data(),
           .feature_indices = indices},
          hold(py::make_tuple(values, feature_indices, row_starts))};
}

std::shared_ptr<Points> make_points(const HeldInput& held, const std::optional<Array<Index>>& rows,
                                    const Points* anchor, std::vector<double> scales,
                                    bool unit_rows) {
  require(anchor == nullptr || anchor->input().features == held.input.features,
          "Points that share a frame need the same number of features.");
  std::vector<Index> chosen = selection(rows, held.input.rows);
  const ReleasedGil released;
  return {new Points(held.input, std::move(chosen), anchor != nullptr ? anchor->frame() : nullptr,
                     {std::move(scales), unit_rows}),
          [arrays = held.arrays](const Points* points) { delete points; }};
}

// `values` has a row for each point, and a column for each channel.
std::shared_ptr<Points> sequence_points(const std::tuple<std::string, Index, double>& comparison,
                                        const Array<double>& values, const Array<Index>& starts,
                                        const std::optional<Array<Index>>& rows,
                                        const Points* anchor) {
  require(values.ndim() == 2, "The points of sequences must be a 2-D array.");
  const auto& [name, size, scale] = comparison;
  const auto method = by_name<Method>(name, {{"subsequence", Method::subsequence},
                                             {"weighted_degree", Method::weighted_degree},
                                             {"alignment", Method::alignment}});
  const auto sequences = std::make_shared<Sequences>(
      Comparison{method, size, scale}, std::vector(values.data(), values.data() + values.size()),
      std::vector(starts.data(), starts.data() + starts.size()), values.shape(1));
  require(anchor == nullptr || (anchor->sequences() != nullptr &&
                                anchor->sequences()->comparison() == sequences->comparison() &&
                                anchor->sequences()->channels() == sequences->channels()),
          "Sequences that share a frame need the same comparison and channels.");
  return std::make_shared<Points>(sequences, selection(rows, sequences->size()),
                                  anchor != nullptr ? anchor->frame() : nullptr);
}

Index channels(const Points& points) {
  require(points.sequences() != nullptr, "Only sequences have channels.");
  return points.sequences()->channels();
}

py::tuple centre_entries(const Points& points) {
  std::vector<Index> features;
  std::vector<double> values;
  for (const auto [feature, value] : points.frame()->centre) {
    features.push_back(feature);
    values.push_back(value);
  }
  return py::make_tuple(as_array<Index>(features), as_array<double>(values));
}

// Returns a dense array, or the three arrays of a CSR matrix. They keep their points alive.
py::object coordinates(const py::object& owner, bool centred, int threads) {
  const auto& points = owner.cast<const Points&>();
  const View<double>& view =
      *without_gil(threads, [&](const Job& job) { return &points.view<double>(centred, job); });
  if (!points.frame()->sparse) {
    return Array<double>({points.size(), view.features}, view.values.data(), owner);
  }
  const Index count = view.row_starts.back();
  return py::make_tuple(Array<double>(count, view.values.data(), owner),
                        Array<FeatureIndex>(count, view.feature_indices.data(), owner),
                        as_array<Index>(view.row_starts));
}

py::tuple equal_rows(const HeldInput& held, const Array<Index>& rows, const Array<double>& keys,
                     int threads) {
  const EqualRows groups = without_gil(threads, [&](const Job& job) {
    return group_equal_rows(held.input, as_span(rows), as_span(keys), job);
  });
  return py::make_tuple(as_array<Index>(groups.order), as_array<Index>(groups.starts));
}

py::tuple moments(const HeldInput& held, const Array<Index>& rows, const Array<double>& weights) {
  const FeatureMoments result = without_gil(1, [&](const Job& job) {
    return feature_moments(held.input, as_span(rows), as_span(weights), job);
  });
  return py::make_tuple(as_array<Index>(result.features), as_array<double>(result.means),
                        as_array<double>(result.variances));
}

Array<double> project(const HeldInput& held, const Array<double>& matrix, int threads) {
  require(matrix.ndim() == 2 && matrix.shape(0) == held.input.features && matrix.shape(1) > 0,
          "The matrix needs a row for each feature.");
  const Index width = matrix.shape(1);
  Array<double> result({held.input.rows, width});
  double* values = result.mutable_data();
  without_gil(threads,
              [&](const Job& job) { project_rows(held.input, matrix.data(), width, values, job); });
  return result;
}

Array<double> warp(const HeldInput& held, const Array<Index>& knot_starts,
                   const Array<double>& knots, const Array<double>& values, bool slopes,
                   int threads) {
  const Input& input = held.input;
  const Indices starts = as_span(knot_starts);
  require(std::ssize(starts) == input.features + 1 && starts.front() == 0 &&
              starts.back() == knots.size() && knots.size() == values.size() &&
              std::ranges::adjacent_find(starts, std::greater_equal{}) == starts.end(),
          "Each feature needs at least one knot, and each knot a value.");
  Array<double> result(input.is_csr() ? input.row_starts[input.rows] : input.rows * input.features);
  double* entries = result.mutable_data();
  without_gil(threads, [&](const Job& job) {
    warp_rows(input, {starts, knots.data(), values.data()}, slopes, entries, job);
  });
  return result;
}

}  // namespace

void bind_points(py::module_& module) {
  py::class_<HeldInput>(module, "Input", py::module_local())
      .def_static("dense", &dense_input)
      .def_static("csr", &csr_input)
      .def("equal_rows", &equal_rows)
      .def("moments", &moments)
      .def("project", &project)
      .def("warp", &warp);
  py::class_<Points, std::shared_ptr<Points>>(module, "Points", py::module_local())
      .def(py::init(&make_points))
      .def_static("of_sequences", &sequence_points)
      .def_property_readonly("channels", &channels)
      .def("centre_entries", &centre_entries)
      .def("coordinates", &coordinates);
}

}  // namespace mercer
