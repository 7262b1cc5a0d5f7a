#include "reductions/symmetric_product.h"

#include <algorithm>

#include "gram/sweep.h"
#include "simd/micro_kernels.h"

namespace mercer {
namespace {

// A large square spends less of its time on packing. But a round needs many squares to share out,
// so their side is doubled only in a matrix of at least kManySquares on a side.
constexpr Index kSquareSide = 512;
constexpr Index kManySquares = 128;

// With more outputs than this, the sums take far longer than the tiles, so they need their own
// checks for Ctrl-C.
constexpr Index kManyOutputs = 64;

// The weights and the sums, with one line for each output.
template <class Scalar>
class OutputLines {
 public:
  OutputLines(const double* weights, Index size, Index outputs)
      : size_(size),
        outputs_(outputs),
        // The extra packet keeps the lines out of one cache set.
        stride_(round_up(size, kRowWidth<Scalar>) + Packet<Scalar>::kSize),
        weights_(outputs * stride_),
        sums_(outputs * stride_) {
    for_each_entry(
        [&](Index outer, Index inner) { weights_[inner] = static_cast<Scalar>(weights[outer]); });
  }

  void add_to(double* sums) const {
    for_each_entry([&](Index outer, Index inner) { sums[outer] += sums_[inner]; });
  }

  // `top` and `left` place the tile in the matrix. A mirrored tile has only whole runs of kRowWidth
  // columns, because the last square, which may be short, is never to the left of another.
  [[gnu::flatten]] void add(const Tile<Scalar>& tile, Index top, Index left, bool is_mirrored) {
    for (Index line = 0; line < outputs_ * stride_; line += stride_) {
      add_to_columns(tile, &weights_[line + top], &sums_[line + left]);
      if (is_mirrored) add_to_rows(tile, &weights_[line + left], &sums_[line + top]);
    }
  }

 private:
  using P = Packet<Scalar>;

  template <class Visit>
  void for_each_entry(Visit visit) const {
    for (Index row = 0; row < size_; ++row) {
      for (Index output = 0; output < outputs_; ++output) {
        visit(row * outputs_ + output, output * stride_ + row);
      }
    }
  }

  static void add_to_columns(const Tile<Scalar>& tile, const Scalar* weights, double* sums) {
    const Index stride = tile.stride();
    for (Index first = 0; first < tile.rows; first += kSumGroupRows) {
      const Scalar* values = tile.row(first);
      fold_terms<Scalar>(
          std::min(kSumGroupRows, tile.rows - first),
          [=](Index at) { return Term<Scalar>{weights[first + at], values + at * stride}; }, stride,
          AddProduct{}, [sums](Index column, P group) { add_widened(group, sums + column); });
    }
  }

  // Each run of kRowWidth columns is summed on its own, so the tile's width changes no sum.
  static void add_to_rows(const Tile<Scalar>& tile, const Scalar* weights, double* sums) {
    const Index stride = tile.stride();
    for (Index first = 0; first < stride; first += kRowWidth<Scalar>) {
      std::array<P, kRowPackets> factors;
      for (Index at = 0; at < kRowPackets; ++at) {
        factors[at] = P::load(weights + first + at * P::kSize);
      }
      const Scalar* values = tile.values + first;
      for (Index row = 0; row < tile.rows; ++row, values += stride) {
        P run = factors[0] * P::load(values);
#pragma GCC unroll 8
        for (Index at = 1; at < kRowPackets; ++at) {
          run = multiply_add(factors[at], P::load(values + at * P::kSize), run);
        }
        sums[row] += run.sum();
      }
    }
  }

  Index size_;
  Index outputs_;
  Index stride_;
  std::vector<Scalar> weights_;
  std::vector<double> sums_;
};

}  // namespace

template <class Scalar>
bool suits_symmetric_product(Block<Scalar> block) {
  return block.is_symmetric && std::ssize(block.rows) >= 4 * kSquareSide &&
         block.source.linear() == nullptr && !block.source.traits().calls_back;
}

template <class Scalar>
void add_symmetric_product(Block<Scalar> block, const double* weights, Index outputs, double* sums,
                           const Job& job) {
  const Index size = std::ssize(block.rows);
  const Index side = kSquareSide * (size < kManySquares * kSquareSide ? 1 : 2);
  const Index count = ceil_div(size, side);
  OutputLines<Scalar> lines(weights, size, outputs);
  const Job alone = job.serial();
  const auto add_square = [&](Index top, Index left) {
    const auto from = [&](Index first) {
      return block.rows.subspan(first, std::min(side, size - first));
    };
    sweep<Scalar>({block.source, from(top), from(left)}, Cover::whole_columns, alone,
                  [&](const Tile<Scalar>& tile) {
                    if (outputs > kManyOutputs) alone.check();
                    lines.add(tile, top + tile.first_row, left + tile.first_column, top != left);
                  });
  };
  job.with_team([&](const Job& team) {
    for (Index round = 0; round < count; ++round) {
      team.parallel_for(count, [&](Index down, int) {
        const Index across = (round + count - down) % count;
        if (across <= down) add_square(down * side, across * side);
      });
    }
  });
  lines.add_to(sums);
}

template bool suits_symmetric_product(Block<float>);
template bool suits_symmetric_product(Block<double>);
template void add_symmetric_product(Block<float>, const double*, Index, double*, const Job&);
template void add_symmetric_product(Block<double>, const double*, Index, double*, const Job&);

}  // namespace mercer
