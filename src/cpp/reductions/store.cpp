#include "reductions/store.h"

#include <algorithm>

#include "gram/sweep.h"
#include "simd/elementary.h"

namespace mercer {
namespace {

// Above this cost, an entry takes longer to compute than to copy across the diagonal.
constexpr double kMirrorCost = 48;

// With rows this long, one tile may fault in so many huge pages that Ctrl-C would be noticed late.
constexpr Index kLongRow = 4096;

// Copies the part of a tile that is below its strip's diagonal square to its mirror image.
template <class Scalar>
void store_mirrored(const Tile<Scalar>& tile, Scalar* matrix, Index stride) {
  constexpr Index kSize = Packet<Scalar>::kSize;
  Scalar* mirror = matrix + tile.first_column * stride + tile.first_row;
  Index first = std::max(Index{0}, tile.first_column + tile.columns - tile.first_row);
  // Only the last strip can end inside a packet, and nothing is below its square.
  for (; first + kSize <= tile.rows; first += kSize) {
    std::array<const Scalar*, kSize> rows;
    for (Index row = 0; row < kSize; ++row) rows[row] = tile.row(first + row);
    for (Index column = 0; column < tile.columns; column += kSize) {
      transpose_square(rows.data(), column, mirror + column * stride + first, stride);
    }
  }
  for (; first < tile.rows; ++first) {
    for (Index column = 0; column < tile.columns; ++column) {
      mirror[column * stride + first] = tile.row(first)[column];
    }
  }
}

}  // namespace

template <class Scalar>
void store(Block<Scalar> block, Part part, Scalar* matrix, Index stride, const Job& job) {
  const bool mirror = part == Part::symmetric && block.source.traits().entry_cost > kMirrorCost;
  const Cover cover = mirror || part == Part::lower ? Cover::lower : Cover::any_order;
  sweep<Scalar>(block, cover, job, [=, &job](const Tile<Scalar>& tile) {
    const bool opens_long_rows = tile.first_column == 0 && stride > kLongRow;
    for (Index row = 0; row < tile.rows; ++row) {
      if (opens_long_rows) job.check();
      copy_values(tile.row(row), tile.columns,
                  matrix + (tile.first_row + row) * stride + tile.first_column);
    }
    if (mirror) store_mirrored(tile, matrix, stride);
  });
}

template <class Scalar>
void store_diagonal(Block<Scalar> block, Scalar* diagonal, const Job& job) {
  sweep<Scalar>(block, Cover::diagonal, job, [=](const Tile<Scalar>& tile) {
    for (Index row = 0; row < tile.rows; ++row) {
      diagonal[tile.first_row + row] = tile.row(row)[tile.first_row + row - tile.first_column];
    }
  });
}

template <class Scalar>
void store_waves(Block<Scalar> block, std::span<const double> phases, double scale,
                 Scalar* features, Index width, const Job& job) {
  using P = Packet<Scalar>;
  const Index waves = std::ssize(block.columns);
  std::vector<Scalar> padded_phases(tile_stride<Scalar>(waves));
  std::ranges::copy(phases, padded_phases.begin());
  const auto put = [amplitude = P::all(static_cast<Scalar>(scale))](P wave, Scalar* to,
                                                                    Index room) {
    if (room <= 0) return;
    if (room >= P::kSize) return (wave * amplitude).store(to);
    std::array<Scalar, P::kSize> lanes;
    (wave * amplitude).store(lanes.data());
    std::copy_n(lanes.data(), room, to);
  };
  sweep<Scalar>(block, Cover::any_order, job, [&](const Tile<Scalar>& tile) {
    for (Index row = 0; row < tile.rows; ++row) {
      Scalar* line = features + (tile.first_row + row) * width;
      for (Index at = 0; at < tile.columns; at += P::kSize) {
        const Index wave = tile.first_column + at;
        const auto [cos, sin] =
            cos_sin_of_turns(P::load(tile.row(row) + at) + P::load(&padded_phases[wave]));
        put(cos, line + wave, waves - wave);
        put(sin, line + waves + wave, width - waves - wave);
      }
    }
  });
}

template void store(Block<float>, Part, float*, Index, const Job&);
template void store_diagonal(Block<float>, float*, const Job&);
template void store_waves(Block<float>, std::span<const double>, double, float*, Index, const Job&);
template void store(Block<double>, Part, double*, Index, const Job&);
template void store_diagonal(Block<double>, double*, const Job&);
template void store_waves(Block<double>, std::span<const double>, double, double*, Index,
                          const Job&);

}  // namespace mercer
