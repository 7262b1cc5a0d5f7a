// Reads a piece of a band of diagonals, K[rows[i], columns[i + d]], for a few offsets d.
//
// A sweep would read the rectangle around it, and would make a new TileReader for each piece. Here
// one reader serves all pieces, and each strip of columns meets only the rows that need it.
#pragma once

#include <algorithm>

#include "base/buffer.h"
#include "gram/gram.h"
#include "simd/block_sizes.h"

namespace mercer {

class Parallelogram {
 public:
  // These sizes fill whole strips.
  static constexpr Index kDiagonals = 64;
  static constexpr Index kColumns = 256;
  static constexpr Index kRows = kColumns - kDiagonals + 1;

  Parallelogram(const Source<double>& source, const Job& job)
      : shape_(choose_shape(source.traits())), reader_(source.reader(shape_, job)) {}

  // The diagonals are as many as there are columns from that of the last row on.
  void read(Indices rows, Indices columns, const Job& job) {
    const Index diagonals = std::ssize(columns) - std::ssize(rows) + 1;
    for (Index left = 0; left < std::ssize(columns); left += shape_.columns) {
      job.check();
      const Index width = std::min(shape_.columns, std::ssize(columns) - left);
      const Index top = std::max(Index{0}, left - diagonals + 1);
      const Index height = std::min(std::ssize(rows), left + width) - top;
      reader_->set_columns(columns.subspan(left, width));
      const double* tile = reader_->read(rows.subspan(top, height));
      for (Index at = top; at < top + height; ++at, tile += tile_stride<double>(width)) {
        copy_values(tile, width, row(at) + (left - at));
      }
    }
  }

  // Returns a row's value on each diagonal.
  double* row(Index at) { return &values_[kWidestStrip + at * kStride]; }

 private:
  // What a strip holds outside the band goes into the gaps between the rows.
  static constexpr Index kWidestStrip = 32;
  static constexpr Index kStride = kDiagonals + kWidestStrip;

  static TileShape choose_shape(const SourceTraits& traits) {
    const Index width =
        traits.is_pairwise ? Packet<double>::kSize : std::min(traits.tile.columns, kWidestStrip);
    return {.rows = round_up(width + kDiagonals - 1, kSumGroupRows), .columns = width};
  }

  TileShape shape_;
  std::unique_ptr<TileReader<double>> reader_;
  Buffer<double> values_{kWidestStrip + kRows * kStride};
};

}  // namespace mercer
