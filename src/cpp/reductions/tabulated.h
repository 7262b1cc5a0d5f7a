// A symmetric source whose lower triangle is computed once and stored, for many problems to share.
#pragma once

#include "base/buffer.h"
#include "gram/submatrix.h"
#include "gram/sweep.h"

namespace mercer {

// Its values equal those of the original source, bit for bit.
template <class Scalar>
class Tabulated final : public Source<Scalar> {
 public:
  Tabulated(std::unique_ptr<Source<Scalar>> source, const Submatrix& matrix, const Job& job)
      : source_(std::move(source)),
        place_(matrix.gram->rows()),
        values_(entry_count(std::ssize(matrix.rows))) {
    for (Index at = 0; at < std::ssize(matrix.rows); ++at) place_[matrix.rows[at]] = at;
    sweep<Scalar>(
        {*source_, matrix.rows, matrix.rows}, Cover::lower, job, [&](const Tile<Scalar>& tile) {
          for (Index row = 0; row < tile.rows; ++row) {
            const Index down = tile.first_row + row;
            const Index count = std::min(tile.columns, down + 1 - tile.first_column);
            copy_values(tile.row(row), count, &values_[entry_count(down) + tile.first_column]);
          }
        });
  }

  static Index entry_count(Index rows) { return rows * (rows + 1) / 2; }

  SourceTraits traits() const override {
    return {.tile = {.rows = kSumGroupRows, .columns = 256},
            .entry_cost = kProfileCost,
            .magnitude = source_->traits().magnitude};
  }

  std::unique_ptr<TileReader<Scalar>> reader(TileShape shape, const Job&) const override {
    return std::make_unique<Reader>(*this, shape);
  }

  const LinearProduct<Scalar>* linear() const override { return source_->linear(); }

 private:
  class Reader final : public TileReader<Scalar> {
   public:
    Reader(const Tabulated& table, TileShape shape)
        : table_(table), tile_(shape.rows * shape.columns) {}

    void set_columns(Indices columns) override { columns_ = take(table_.place_, columns); }

    const Scalar* read(Indices rows) override {
      const Index stride = tile_stride<Scalar>(std::ssize(columns_));
      Scalar* to = tile_.data();
      for (const Index row : rows) {
        const Index down = table_.place_[row];
        Scalar* const end = to + stride;
        for (const Index across : columns_) {
          *to++ = table_.values_[entry_count(std::max(down, across)) + std::min(down, across)];
        }
        to = std::fill_n(to, end - to, Scalar{0});
      }
      return tile_.data();
    }

   private:
    const Tabulated& table_;
    Buffer<Scalar> tile_;
    std::vector<Index> columns_;
  };

  std::unique_ptr<Source<Scalar>> source_;
  std::vector<Index> place_;  // the position in the table of each row of the Gram
  Buffer<Scalar> values_;
};

}  // namespace mercer
