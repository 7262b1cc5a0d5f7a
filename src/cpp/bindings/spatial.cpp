// Binds the near Grams, whose products skip what is negligible.
#include "bindings/common.h"
#include "spatial/near_gram.h"
#include "spatial/useful_envelope.h"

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

}  // namespace

void bind_spatial(py::module_& module) {
  module.def("near_gram", &near);
  module.def("with_error", &with_error);
  module.def("kernel_bound", &kernel_bound);
}

}  // namespace mercer
