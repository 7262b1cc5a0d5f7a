// Binds the near Grams, whose products skip what is negligible.
#include "bindings/common.h"
#include "spatial/near_gram.h"
#include "spatial/saving.h"

namespace mercer {
namespace {

std::optional<Submatrix> near(const Submatrix& matrix, double negligible, int threads) {
  return without_gil(threads, [&](const Job& job) {
    const auto envelope = useful_envelope(matrix, negligible, job);
    return envelope ? std::optional(near_gram(matrix, envelope, job)) : std::nullopt;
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
