// The row cache: what it stores, what it evicts, and how it follows a reordering.
#include "samples.h"
#include "svm/row_cache.h"

namespace mercer {
namespace {

// A row has two pages of 256 values, and the budget has room for three rows.
constexpr Index kCacheSize = 500;
constexpr Index kThreeRows = kBytes<double> * 256 * 2 * 3 + 1000;

double cache_entry(Index row, Index column) { return static_cast<double>(1000 * row + column); }

// Asks for the first `length` columns of some rows, as the solver does.
void request(RowCache<double>& cache, const std::vector<Index>& rows, Index length = kCacheSize) {
  cache.reserve(rows, 0, length, length);
  for (const Index row : rows) {
    if (!cache.is_growing(row)) continue;
    std::vector<double> values(length);
    for (Index column = 0; column < length; ++column) values[column] = cache_entry(row, column);
    cache.write(row, 0, length, values.data());
  }
  cache.commit(rows);
}

std::vector<Index> cached_rows(const RowCache<double>& cache) {
  std::vector<Index> rows = all_indices(kCacheSize);
  std::erase_if(rows, [&](Index row) { return cache.length(row) == 0; });
  return rows;
}

TEST_CASE("a cached row reads back across the edge of a page") {
  RowCache<double> cache(kCacheSize, kThreeRows);
  request(cache, {7, 9});
  std::vector<double> values(20);
  cache.read(7, 250, 20, values.data());
  for (Index at = 0; at < 20; ++at) CHECK(values[at] == cache_entry(7, 250 + at));
  CHECK(cache.value(9, kCacheSize - 1) == cache_entry(9, kCacheSize - 1));
}

TEST_CASE("a full cache makes room") {
  RowCache<double> cache(kCacheSize, kThreeRows);
  for (const Index row : {1, 2, 3, 1}) request(cache, {row});
  REQUIRE(cached_rows(cache) == std::vector<Index>{1, 2, 3});

  SUBCASE("by evicting the row that was used longest ago") {
    request(cache, {4});
    CHECK(cached_rows(cache) == std::vector<Index>{1, 3, 4});
  }
  SUBCASE("by evicting a demoted row before any other") {
    cache.demote(1);
    request(cache, {4});
    CHECK(cached_rows(cache) == std::vector<Index>{2, 3, 4});
  }
  SUBCASE("by dropping inactive columns before whole rows") {
    request(cache, {4}, 200);
    CHECK(cached_rows(cache) == std::vector<Index>{1, 2, 3, 4});
    CHECK(cache.length(2) == 200);
  }
  SUBCASE("but never evicts a row of the same request") {
    request(cache, {4, 5, 6, 7});
    CHECK(cached_rows(cache) == std::vector<Index>{4, 5, 6});
  }
  for (const Index row : cached_rows(cache)) CHECK(cache.value(row, 199) == cache_entry(row, 199));
}

TEST_CASE("a cache without memory holds nothing") {
  RowCache<double> cache(kCacheSize, 0);
  request(cache, {1});
  CHECK(cached_rows(cache).empty());
}

TEST_CASE("a swap moves rows and columns, and cuts a row that lacks the arriving column") {
  RowCache<double> cache(kCacheSize, kThreeRows);
  request(cache, {10});
  request(cache, {20}, 300);
  cache.swap({{10, 280}, {30, 400}}, job_with(1));

  REQUIRE(cached_rows(cache) == std::vector<Index>{20, 280});
  CHECK(cache.length(280) == kCacheSize);
  CHECK(cache.value(280, 30) == cache_entry(10, 400));
  CHECK(cache.value(280, 400) == cache_entry(10, 30));
  CHECK(cache.length(20) == 30);
  CHECK(cache.value(20, 10) == cache_entry(20, 280));

  request(cache, {1, 2, 3});  // this evicts both rows, from their new positions
  CHECK(cached_rows(cache) == std::vector<Index>{1, 2, 3});
}

}  // namespace
}  // namespace mercer
