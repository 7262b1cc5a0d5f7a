// Binds the Shapley values of products.
#include "loops/shapley.h"

#include "bindings/common.h"

namespace mercer {
namespace {

FactorArray as_factors(const Array<double>& array) {
  require(array.ndim() == 3 && array.size() > 0, "Factors need rows, players and products.");
  return {array.data(), array.shape(0), array.shape(1), array.shape(2)};
}

Array<double> shapley_sums(const Array<double>& rows, const Array<double>& background,
                           const Array<double>& nodes, const Array<double>& weights, int threads) {
  const FactorArray own = as_factors(rows);
  const FactorArray others = as_factors(background);
  require(own.players == others.players && own.products == others.products,
          "The rows' factors do not fit those of the background.");
  require(nodes.size() > 0 && nodes.size() == weights.size(), "Each node needs a weight.");
  const Quadrature rule = {as_span(nodes), as_span(weights)};
  Array<double> result({own.rows, own.players, own.products});
  double* sums = result.mutable_data();
  without_gil(threads, [&](const Job& job) { sum_shapley_values(own, others, rule, sums, job); });
  return result;
}

}  // namespace

void bind_shapley(py::module_& module) { module.def("shapley_sums", &shapley_sums); }

}  // namespace mercer
