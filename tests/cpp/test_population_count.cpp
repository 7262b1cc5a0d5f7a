// Each form of the population count, against the standard library's.
#include <doctest/doctest.h>

#include "simd/population_count.h"

namespace mercer {
namespace {

TEST_CASE("every counter counts the bits that a row shares with each column") {
  constexpr Index kPlaces = 100;  // more words than a byte can count
  std::uint64_t state = 1;
  const auto draw = [&] { return static_cast<std::uint32_t>((state *= kGoldenRatio) >> 32); };
  for (const std::uint32_t always : {0U, ~0U}) {
    for (const Index width : {kBitLanes, 4 * kBitLanes, 9 * kBitLanes}) {
      std::vector<std::uint32_t> lines(kPlaces * width);
      for (std::uint32_t& word : lines) word = draw() | always;
      std::vector<BitWord> row;
      std::vector<std::int32_t> expected(width);
      for (std::int32_t place = 0; place < kPlaces; ++place) {
        if (place % 7 == 3) continue;
        row.push_back({draw() | always, place});
        for (Index column = 0; column < width; ++column) {
          expected[column] += std::popcount(row.back().bits & lines[place * width + column]);
        }
      }
      for (const SharedBitCounter count :
           {SharedBitCounter{count_by_bytes}, shared_bit_counter()}) {
        std::vector<std::int32_t> counts(width, -1);
        count(row, lines.data(), width, counts.data());
        CHECK(counts == expected);
        count({}, lines.data(), width, counts.data());
        CHECK(counts == std::vector<std::int32_t>(width));
      }
    }
  }
}

}  // namespace
}  // namespace mercer
