#include "loops/transforms.h"

#include <Eigen/Core>

namespace mercer {
namespace {

constexpr Index kOperationsPerTask = Index{1} << 18;
constexpr Index kLeastProjectedRows = 32;  // they share a band of the matrix while it is in cache
constexpr Index kOperationsPerWarp = 16;

// Calls visit(first, end) for runs of at least `least` rows. An entry takes `cost` operations.
template <class Visit>
void for_each_run(const Input& input, Index cost, Index least, const Job& job, Visit visit) {
  const Index entries =
      input.is_csr() ? input.row_starts[input.rows] / (input.rows + 1) : input.features;
  const Index step = std::max(kOperationsPerTask / (entries + 1) / cost, least);
  job.parallel_for(ceil_div(input.rows, step), [&](Index task, int) {
    visit(task * step, std::min((task + 1) * step, input.rows));
  });
}

// Writes the columns from `left` on, in bands whose sums stay in registers.
template <Index kBand>
void project_bands(const Input& input, Index first, Index end, const double* matrix, Index width,
                   Index left, double* result) {
  using Band = Eigen::Array<double, kBand, 1>;
  for (; left + kBand <= width; left += kBand) {
    for (Index row = first; row < end; ++row) {
      Band sums = Band::Zero();
      input.for_each_entry(row, [&](Index feature, double value) {
        sums += value * Eigen::Map<const Band>(matrix + feature * width + left);
      });
      Eigen::Map<Band>(result + row * width + left) = sums;
    }
  }
  if constexpr (kBand > 1) project_bands<kBand / 2>(input, first, end, matrix, width, left, result);
}

// Returns the last of `count` knots from `first` on that is at most x, or else the first. It has no
// branch that depends on x.
Index last_knot_below(const double* knots, Index first, Index count, double x) {
  for (; count > 1; count -= count / 2) first += knots[first + count / 2] <= x ? count / 2 : 0;
  return first;
}

}  // namespace

void project_rows(const Input& input, const double* matrix, Index width, double* result,
                  const Job& job) {
  for_each_run(input, width, kLeastProjectedRows, job, [&](Index first, Index end) {
    project_bands<32>(input, first, end, matrix, width, 0, result);
  });
}

double Warp::value(Index feature, double x) const {
  const Index first = starts[feature];
  const Index last = starts[feature + 1] - 1;
  x = std::min(std::max(x, knots[first]), knots[last]);
  const Index at = last_knot_below(knots, first, last + 1 - first, x);
  const Index next = std::min(at + 1, last);
  // At the last knot, this divides zero by the smallest normal number.
  const double gap = std::max(knots[next] - knots[at], std::numeric_limits<double>::min());
  const double share = (x - knots[at]) / gap;
  // Rounding must not carry a value past the next knot's.
  return std::min(values[at] + share * (values[next] - values[at]), values[next]);
}

double Warp::slope(Index feature, double x) const {
  const Index first = starts[feature];
  const Index last = starts[feature + 1] - 1;
  const auto after = [&](Index at) {
    if (at < first || at == last) return 0.0;
    return (values[at + 1] - values[at]) / (knots[at + 1] - knots[at]);
  };
  if (x < knots[first]) return 0;
  const Index at = last_knot_below(knots, first, last + 1 - first, x);
  return x > knots[at] ? after(at) : (after(at - 1) + after(at)) / 2;
}

void warp_rows(const Input& input, const Warp& warp, bool slopes, double* result, const Job& job) {
  for_each_run(input, kOperationsPerWarp, 1, job, [&](Index first, Index end) {
    double* next = result + (input.is_csr() ? input.row_starts[first] : first * input.features);
    for (Index row = first; row < end; ++row) {
      input.for_each_entry(row, [&](Index feature, double x) {
        *next++ = slopes ? warp.slope(feature, x) : warp.value(feature, x);
      });
    }
  });
}

}  // namespace mercer
