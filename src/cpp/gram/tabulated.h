#pragma once

#include "base/buffer.h"
#include "gram/store.h"
#include "gram/submatrix.h"

namespace mercer {

// A square source whose values were all computed beforehand. They keep their bits.
template <class Scalar>
class Tabulated final : public Source<Scalar> {
 public:
  Tabulated(const Source<Scalar>& source, const Submatrix& matrix, const Job& job)
      : size_(std::ssize(matrix.rows)),
        magnitude_(source.traits().magnitude),
        place_(matrix.gram->rows()),
        values_(size_ * size_) {
    for (Index at = 0; at < size_; ++at) place_[matrix.rows[at]] = at;
    store<Scalar>({source, matrix.rows, matrix.rows}, Part::symmetric, values_.data(), size_, job);
  }

  SourceTraits traits() const override {
    return {.tile = {.rows = kSumGroupRows, .columns = 256},
            .entry_cost = kProfileCost,
            .magnitude = magnitude_};
  }

  std::unique_ptr<TileReader<Scalar>> reader(TileShape shape) const override {
    return std::make_unique<Reader>(*this, shape);
  }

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
        const Scalar* line = &table_.values_[table_.place_[row] * table_.size_];
        Scalar* const end = to + stride;
        for (const Index column : columns_) *to++ = line[column];
        to = std::fill_n(to, end - to, Scalar{0});
      }
      return tile_.data();
    }

   private:
    const Tabulated& table_;
    Buffer<Scalar> tile_;
    std::vector<Index> columns_;
  };

  Index size_;
  double magnitude_;
  std::vector<Index> place_;  // of each of the Gram's rows in the table
  Buffer<Scalar> values_;
};

}  // namespace mercer
