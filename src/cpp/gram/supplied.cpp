#include "gram/supplied.h"

#include <algorithm>
#include <utility>

#include "base/buffer.h"
#include "simd/block_sizes.h"

namespace mercer {
namespace {

constexpr SourceTraits kStoredTraits = {.tile = {.rows = kSumGroupRows, .columns = 256},
                                        .entry_cost = kProfileCost};

// The cost of a callback is unknown, so it is assumed to be high.
constexpr SourceTraits kCallbackTraits = {
    .tile = {.rows = 43 * kSumGroupRows, .columns = 1024}, .entry_cost = 1e4, .calls_back = true};

class SuppliedReader final : public TileReader<double> {
 public:
  SuppliedReader(const BlockFunction& function, TileShape shape)
      : function_(function), tile_(shape.rows * shape.columns) {
    std::fill_n(tile_.data(), shape.rows * shape.columns, 0.0);
  }

  void set_columns(Indices columns) override { columns_ = columns; }

  const double* read(Indices rows) override {
    function_(rows, columns_, {tile_.data(), tile_stride<double>(std::ssize(columns_)), 1});
    return tile_.data();
  }

 private:
  const BlockFunction& function_;
  Buffer<double> tile_;
  Indices columns_;
};

class SuppliedGram final : public Gram, public Source<double> {
 public:
  SuppliedGram(BlockFunction function, Index rows, Index columns, SourceTraits traits)
      : function_(std::make_shared<BlockFunction>(std::move(function))),
        rows_(rows),
        columns_(columns),
        traits_(traits) {}

  Index rows() const override { return rows_; }
  Index columns() const override { return columns_; }

  std::shared_ptr<Gram> transposed() const override {
    const auto flipped = [function = function_](Indices across, Indices down, Strided<double> to) {
      (*function)(down, across, to.transposed());
    };
    return std::make_shared<SuppliedGram>(flipped, columns_, rows_, traits_);
  }

  std::unique_ptr<Source<double>> float64_source(const Job&) const override {
    return std::make_unique<SuppliedGram>(*this);
  }

  SourceTraits traits() const override { return traits_; }

  std::unique_ptr<TileReader<double>> reader(TileShape shape, const Job&) const override {
    return std::make_unique<SuppliedReader>(*function_, shape);
  }

 private:
  std::shared_ptr<const BlockFunction> function_;
  Index rows_;
  Index columns_;
  SourceTraits traits_;
};

}  // namespace

std::shared_ptr<Gram> stored_gram(StoredMatrix matrix, Index rows, Index columns,
                                  std::shared_ptr<void> owner) {
  auto gather = [matrix, kept = std::move(owner)](Indices down, Indices across,
                                                  Strided<double> block) {
    std::visit(
        [=](auto stored) {
          for (Index row = 0; row < std::ssize(down); ++row) {
            for (Index column = 0; column < std::ssize(across); ++column) {
              block(row, column) = stored(down[row], across[column]);
            }
          }
        },
        matrix);
  };
  return std::make_shared<SuppliedGram>(std::move(gather), rows, columns, kStoredTraits);
}

std::shared_ptr<Gram> callback_gram(BlockFunction function, Index rows, Index columns) {
  return std::make_shared<SuppliedGram>(std::move(function), rows, columns, kCallbackTraits);
}

}  // namespace mercer
