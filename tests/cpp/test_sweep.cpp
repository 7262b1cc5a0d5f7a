// The sweep and its reductions, on a stored matrix whose entries are known.
#include <atomic>
#include <cmath>
#include <thread>

#include "gram/supplied.h"
#include "gram/sweep.h"
#include "reductions/product.h"
#include "samples.h"

namespace mercer {
namespace {

// A stored matrix, read through indices that reverse its rows and its columns.
struct ReversedMatrix {
  ReversedMatrix(Index row_count, Index column_count)
      : rows(all_indices(row_count)),
        columns(all_indices(column_count)),
        values(small_integers<double>(row_count * column_count, 6)),
        gram(stored_gram(Strided<const double>{values.data(), column_count, 1}, row_count,
                         column_count, nullptr)),
        source(gram->float64_source(job_with(1))) {
    std::ranges::reverse(rows);
    std::ranges::reverse(columns);
  }

  Block<double> block() const { return {*source, rows, columns}; }
  double at(Index row, Index column) const {
    return values[rows[row] * std::ssize(columns) + columns[column]];
  }

  std::vector<Index> rows;
  std::vector<Index> columns;
  std::vector<double> values;
  std::shared_ptr<Gram> gram;
  std::unique_ptr<Source<double>> source;
};

// Checks that each entry for which is_needed(row, column) holds arrives once, with its value, and
// that no entry arrives twice.
void check_cover(Index rows, Index columns, Cover cover,
                 const std::function<bool(Index, Index)>& is_needed) {
  CAPTURE(rows);
  CAPTURE(columns);
  const ReversedMatrix matrix(rows, columns);
  for (const int threads : {1, 3}) {
    CAPTURE(threads);
    std::vector<std::atomic<int>> visits(rows * columns);
    std::atomic<Index> wrong_values = 0;
    sweep<double>(matrix.block(), cover, job_with(threads), [&](const Tile<double>& tile) {
      for (Index at = 0; at < tile.rows * tile.columns; ++at) {
        const Index row = tile.first_row + at / tile.columns;
        const Index column = tile.first_column + at % tile.columns;
        ++visits.at(row * columns + column);
        if (tile.row(at / tile.columns)[at % tile.columns] != matrix.at(row, column))
          ++wrong_values;
      }
    });
    Index wrong_visits = 0;
    for (Index at = 0; at < rows * columns; ++at) {
      if (visits[at] > 1 || (visits[at] == 0 && is_needed(at / columns, at % columns)))
        ++wrong_visits;
    }
    CHECK(wrong_values == 0);
    CHECK(wrong_visits == 0);
  }
}

// These are around the edges of a packet, a panel and a strip. The last starts threads.
constexpr std::array<Index, 6> kSweepSizes = {
    1, Packet<double>::kSize + 1, kPanelWidth<double>, 255, 257, 700};

TEST_CASE("a sweep visits each entry of its cover once") {
  const auto everything = [](Index, Index) { return true; };
  for (const Index size : kSweepSizes) {
    for (const Cover cover : {Cover::whole_columns, Cover::any_order}) {
      check_cover(size, 700, cover, everything);
      check_cover(13, size, cover, everything);
    }
    check_cover(size, size, Cover::lower, [](Index row, Index column) { return row >= column; });
    check_cover(size, size, Cover::diagonal, [](Index row, Index column) { return row == column; });
  }
  check_cover(12 * kBandRows + 100, 260, Cover::any_order, everything);  // in bands of whole rows
}

TEST_CASE("one thread sees a whole column, from the top down") {
  const ReversedMatrix matrix(900, 900);
  std::vector<std::vector<std::pair<Index, int>>> tiles_by_strip(900);
  sweep<double>(matrix.block(), Cover::whole_columns, job_with(3), [&](const Tile<double>& tile) {
    tiles_by_strip[tile.first_column].emplace_back(tile.first_row, tile.thread);
  });
  REQUIRE(tiles_by_strip[0].size() > 1);
  for (const auto& tiles : tiles_by_strip) {
    CHECK(std::ranges::is_sorted(tiles));
    CHECK(std::ranges::all_of(tiles, [&](auto tile) { return tile.second == tiles[0].second; }));
  }
}

TEST_CASE("only the calling thread runs a callback") {
  const auto caller = std::this_thread::get_id();
  std::atomic<Index> entries_here = 0;
  const auto gram = callback_gram(
      [&](Indices rows, Indices columns, Strided<double>) {
        if (std::this_thread::get_id() == caller)
          entries_here += std::ssize(rows) * std::ssize(columns);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));  // others have time to join
      },
      1500, 1500);
  const std::vector<Index> all = all_indices(1500);
  const Job job = job_with(3);
  sweep<double>({*gram->float64_source(job), all, all}, Cover::any_order, job, [](const auto&) {});
  CHECK(entries_here == 1500 * 1500);
}

TEST_CASE("a product is right, and has the same bits on any number of threads") {
  for (const Index columns : {1, 700}) {
    CAPTURE(columns);
    const Index rows = 500'000 / columns;
    const ReversedMatrix matrix(rows, columns);
    std::vector<double> weights(rows);
    for (Index row = 0; row < rows; ++row) weights[row] = std::sin(static_cast<double>(row));
    std::vector<double> serial(columns);
    std::vector<double> parallel(columns);
    add_product(matrix.block(), weights, serial.data(), job_with(1));
    add_product(matrix.block(), weights, parallel.data(), job_with(3));
    CHECK(serial == parallel);
    for (Index column = 0; column < columns; ++column) {
      long double expected = 0;
      for (Index row = 0; row < rows; ++row) expected += weights[row] * matrix.at(row, column);
      CHECK(std::abs(serial[column] - expected) < 1e-14 * static_cast<double>(rows));
    }
  }
}

}  // namespace
}  // namespace mercer
