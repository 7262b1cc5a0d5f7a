// Binds the loops that turn a classifier's decision values into votes and probabilities.
#include "bindings/common.h"
#include "loops/calibration.h"
#include "loops/votes.h"

namespace mercer {
namespace {

void require_pairs(const Array<double>& decisions, Index classes) {
  require(decisions.ndim() == 2 && classes > 0 && decisions.shape(1) == classes * (classes - 1) / 2,
          "There must be one decision for each pair of classes.");
}

py::tuple tally(const Array<double>& decisions, Index classes) {
  require_pairs(decisions, classes);
  const Index rows = decisions.shape(0);
  Array<double> votes({rows, classes});
  Array<double> margins({rows, classes});
  tally_votes(decisions.data(), rows, classes, votes.mutable_data(), margins.mutable_data());
  return py::make_tuple(votes, margins);
}

std::pair<double, double> sigmoid(const Array<double>& decisions,
                                  const Array<double>& signed_weights) {
  require(decisions.size() > 0 && decisions.size() == signed_weights.size(),
          "Each decision needs a weight.");
  const ReleasedGil released;
  const auto [slope, offset] = fit_sigmoid(as_span(decisions), as_span(signed_weights));
  return {slope, offset};
}

Array<double> couple(const Array<double>& decisions, const Array<double>& slopes,
                     const Array<double>& offsets, Index classes, int threads) {
  require_pairs(decisions, classes);
  const Index rows = decisions.shape(0);
  const Index pairs = decisions.shape(1);
  require(slopes.size() == pairs && offsets.size() == pairs, "Each pair needs a sigmoid.");
  std::vector<Sigmoid> sigmoids(pairs);
  for (Index pair = 0; pair < pairs; ++pair) {
    sigmoids[pair] = {slopes.data()[pair], offsets.data()[pair]};
  }
  Array<double> result({rows, classes});
  double* probabilities = result.mutable_data();
  const double* values = decisions.data();
  const Index step = ceil_div(4096, pairs + 1);
  without_gil(threads, [&](const Job& job) {
    job.parallel_for(ceil_div(rows, step), [&](Index task, int) {
      Coupling coupling(sigmoids, classes);
      for (Index row = task * step; row < std::min(rows, (task + 1) * step); ++row) {
        coupling(values + row * pairs, probabilities + row * classes);
      }
    });
  });
  return result;
}

}  // namespace

void bind_decisions(py::module_& module) {
  module.def("tally_votes", &tally);
  module.def("fit_sigmoid", &sigmoid);
  module.def("couple", &couple);
}

}  // namespace mercer
