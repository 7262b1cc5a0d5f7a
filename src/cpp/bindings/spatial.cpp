// Binds the near Grams, whose products skip what is negligible.
#include "bindings/common.h"
#include "spatial/near_gram.h"
#include "spatial/saving.h"

namespace mercer {
namespace {

// Returns the near Gram and its bytes, or nothing if it would not save time or not fit.
auto near(const Submatrix& matrix, double negligible, double max_bytes, int threads) {
  return without_gil(threads, [&](const Job& job) -> std::optional<std::pair<Submatrix, double>> {
    const auto envelope = useful_envelope(matrix, negligible, job);
    if (!envelope) return std::nullopt;
    const double bytes = near_bytes(matrix, *envelope);
    if (bytes > max_bytes) return std::nullopt;
    return std::pair(near_gram(matrix, envelope, job), bytes);
  });
}

// Returns the members of Partition.
py::tuple blocks_of_rows(const Submatrix& matrix, Index size, std::uint64_t seed, int threads) {
  require(size > 0, "A block needs at least one row.");
  const Partition partition = without_gil(threads, [&](const Job& job) {
    return neighbourhoods(matrix, matrix.rows, size, seed, job);
  });
  return py::make_tuple(as_array<Index>(partition.places), as_array<Index>(partition.ends));
}

}  // namespace

void bind_spatial(py::module_& module) {
  module.def("near_gram", &near);
  module.def("with_error", &with_error);
  module.def("kernel_bound", &kernel_bound);
  module.def("neighbourhoods", &blocks_of_rows);
}

}  // namespace mercer
