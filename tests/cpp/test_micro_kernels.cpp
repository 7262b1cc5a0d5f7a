// The micro-kernels and the elementary functions, against scalar loops and the C library.
#include <cmath>

#include "samples.h"
#include "simd/elementary.h"
#include "simd/micro_kernels.h"

namespace mercer {
namespace {

template <class Scalar>
std::vector<const Scalar*> row_addresses(const std::vector<Scalar>& values, Index rows,
                                         Index stride) {
  std::vector<const Scalar*> addresses(rows);
  for (Index row = 0; row < rows; ++row) addresses[row] = &values[row * stride];
  return addresses;
}

// Returns the largest |function(x) − exact(x)| / max(|exact(x)|, floor) on a grid, in roundoffs.
template <class Scalar, class Function, class Exact>
double worst_error(double low, double high, double floor, Function function, Exact exact) {
  constexpr int kPoints = 2000;
  long double worst = 0;
  for (int point = 0; point <= kPoints; ++point) {
    const auto x = static_cast<Scalar>(low + (high - low) * point / kPoints);
    const long double expected = exact(static_cast<long double>(x));
    const long double error = std::abs(function(Packet<Scalar>::all(x)).first() - expected);
    if (std::isnan(error)) return kInfinity;
    worst = std::max(worst, error / std::max<long double>(std::abs(expected), floor));
  }
  return static_cast<double>(worst) / kRoundoff<Scalar>;
}

TEST_CASE_TEMPLATE("rows times a packed panel are their dot products", Scalar, float, double) {
  using P = Packet<Scalar>;
  constexpr Index kWidth = kPanelWidth<Scalar>;
  for (const Index features : {Index{1}, P::kSize - 1, P::kSize, P::kSize + 1, Index{37}}) {
    CAPTURE(features);
    const Index padded = round_up(features, P::kSize);
    const auto left = small_integers<Scalar>(kRegisterRows * features, 1);
    const auto right = small_integers<Scalar>(kWidth * padded, 2);
    const auto rows = row_addresses(left, kRegisterRows, features);
    const auto points = row_addresses(right, kWidth, padded);
    std::vector<Scalar> expected(kRegisterRows * kWidth);
    for (Index at = 0; at < kRegisterRows * kWidth; ++at) {
      const Scalar* row = rows[at / kWidth];
      expected[at] = std::inner_product(row, row + features, points[at % kWidth], Scalar{0});
    }

    std::vector<Scalar> panel(padded * kWidth);
    std::vector<Scalar> tile(expected.size(), Scalar{0.5});
    pack_panel(points.data(), kWidth, features, panel.data());
    fold_dense<kRegisterRows>(
        rows.data(), features, panel.data(), AddProduct{},
        [&](Index row, Index column, P sums) { sums.store(&tile[row * kWidth + column]); });
    CHECK(tile == expected);
  }
}

TEST_CASE_TEMPLATE("a weighted sum of lines covers every width of a tile", Scalar, float, double) {
  using P = Packet<Scalar>;
  constexpr Index kTerms = 5;
  const auto weights = small_integers<Scalar>(kTerms, 3);
  for (const Index columns : {Index{1}, P::kSize + 1, kRowWidth<Scalar>, kRowWidth<Scalar> + 1}) {
    CAPTURE(columns);
    const Index width = tile_stride<Scalar>(columns);
    const auto lines = small_integers<Scalar>(kTerms * width, 4);
    std::vector<Scalar> expected(width);
    for (Index at = 0; at < kTerms * width; ++at) {
      expected[at % width] += weights[at / width] * lines[at];
    }

    std::vector<Scalar> sums(width, Scalar{0.5});
    fold_terms<Scalar>(
        kTerms, [&](Index term) { return Term<Scalar>{weights[term], &lines[term * width]}; },
        width, AddProduct{}, [&](Index column, P values) { values.store(&sums[column]); });
    CHECK(sums == expected);
  }
}

TEST_CASE_TEMPLATE("each lane is added to its own total in float64", Scalar, float, double) {
  constexpr double kBeyondFloat32 = 1e12;
  const auto lanes = small_integers<Scalar>(Packet<Scalar>::kSize, 5);
  std::vector<double> totals(lanes.size(), kBeyondFloat32);
  add_widened(Packet<Scalar>::load(lanes.data()), totals.data());
  for (Index lane = 0; lane < std::ssize(lanes); ++lane) {
    CHECK(totals[lane] == kBeyondFloat32 + lanes[lane]);
  }
}

TEST_CASE_TEMPLATE("the elementary functions are right to a few roundoffs", Scalar, float, double) {
  using P = Packet<Scalar>;
  using Long = long double;
  // libc++'s π has only a double's digits, so the whole turns go first.
  static constexpr auto angle = [](Long turns) {
    return 2 * std::numbers::pi_v<Long> * (turns - std::rint(turns));
  };
  constexpr double kRelative = 1e-300;
  CHECK(worst_error<Scalar>(
            -90, 0, kRelative, [](P x) { return exp2_of_negative(x); },
            [](Long x) { return std::exp2(x); }) < 4);
  CHECK(worst_error<Scalar>(
            -25, 25, kRelative, [](P x) { return tanh(x); }, [](Long x) { return std::tanh(x); }) <
        16);
  CHECK(worst_error<Scalar>(
            0, 1e-3, kRelative, [](P x) { return log1p(x); },
            [](Long x) { return std::log1p(x); }) < 8);
  CHECK(worst_error<Scalar>(
            -7, 7, 1, [](P x) { return cos_sin_of_turns(x).cos; },
            [](Long x) { return std::cos(angle(x)); }) < 16);
  CHECK(worst_error<Scalar>(
            -7, 7, 1, [](P x) { return cos_sin_of_turns(x).sin; },
            [](Long x) { return std::sin(angle(x)); }) < 16);
  CHECK(exp2_of_negative(P::all(-2000)).first() == 0);
}

}  // namespace
}  // namespace mercer
