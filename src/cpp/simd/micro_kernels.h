// The inner loops. Lanes run along a tile's columns, and each lane folds its terms one after
// another, so an entry does not depend on where in a tile it lands.
//
// `step(sum, a, b)` folds one feature of a row and of a packet of columns into their sums.
// `finish(column, sum)` receives each packet of sums while it is still in a register.
#pragma once

#include <algorithm>

#include "simd/block_sizes.h"

namespace mercer {

// Packs `width` dense points as panel[feature][point]. It reads and writes up to a packet of
// features beyond `features`.
template <class Scalar>
void pack_panel(const Scalar* const* points, Index width, Index features, Scalar* panel) {
  constexpr Index kSize = Packet<Scalar>::kSize;
  // Long rows come from memory, in more streams than the processor would follow by itself.
  constexpr Index kAhead = 256 / kBytes<Scalar>;
  for (Index point = 0; point < width; point += kSize) {
    for (Index feature = 0; feature < features; feature += kSize) {
      if (feature + kAhead < features) {
        for (Index at = 0; at < kSize; ++at)
          __builtin_prefetch(points[point + at] + feature + kAhead);
      }
      transpose_square(points + point, feature, panel + feature * width + point, width);
    }
  }
}

// Folds kRows dense rows, whose features are kStep apart, against one panel. Here `finish` takes
// the row as its first argument.
template <Index kRows, Index kPackets = kPanelPackets, Index kStep = 1, class Scalar, class Step,
          class Finish>
[[gnu::always_inline]] inline void fold_dense(const Scalar* const* rows, Index features,
                                              const Scalar* panel, Step step, Finish finish) {
  using P = Packet<Scalar>;
  std::array<P, kRows * kPackets> sums;
#pragma GCC unroll 32
  for (P& sum : sums) sum = P::zero();
#pragma GCC unroll 2
  for (Index feature = 0; feature < features; ++feature, panel += kPackets * P::kSize) {
    std::array<P, kPackets> columns;
#pragma GCC unroll 4
    for (Index packet = 0; packet < kPackets; ++packet) {
      columns[packet] = P::load(panel + packet * P::kSize);
    }
#pragma GCC unroll 32
    for (Index at = 0; at < kRows * kPackets; ++at) {
      const P value = P::all(rows[at / kPackets][feature * kStep]);
      sums[at] = step(sums[at], value, columns[at % kPackets]);
    }
  }
#pragma GCC unroll 32
  for (Index at = 0; at < kRows * kPackets; ++at) {
    finish(at / kPackets, at % kPackets * P::kSize, sums[at]);
  }
}

template <class Scalar>
struct Term {
  Scalar value;
  const Scalar* line;  // one value per column
};

template <Index kPackets, class Scalar, class Terms, class Step, class Finish>
[[gnu::always_inline]] inline void fold_packets(Index count, Terms terms, Index column, Step step,
                                                Finish finish) {
  using P = Packet<Scalar>;
  std::array<P, kPackets> sums;
#pragma GCC unroll 16
  for (Index packet = 0; packet < kPackets; ++packet) sums[packet] = P::zero();
  for (Index index = 0; index < count; ++index) {
    const Term<Scalar> term = terms(index);
    const P value = P::all(term.value);
#pragma GCC unroll 16
    for (Index packet = 0; packet < kPackets; ++packet) {
      sums[packet] = step(sums[packet], value, P::load(term.line + column + packet * P::kSize));
    }
  }
#pragma GCC unroll 16
  for (Index packet = 0; packet < kPackets; ++packet) {
    finish(column + packet * P::kSize, sums[packet]);
  }
}

// Folds one row, given as terms(0) ... terms(count − 1), against whole packets of columns.
// This is both a sparse row against a packed strip and a weighted sum of a tile's rows.
template <class Scalar, class Terms, class Step, class Finish>
[[gnu::always_inline]] inline void fold_terms(Index count, Terms terms, Index width, Step step,
                                              Finish finish) {
  Index column = 0;
  for (; column + kRowWidth<Scalar> <= width; column += kRowWidth<Scalar>) {
    fold_packets<kRowPackets, Scalar>(count, terms, column, step, finish);
  }
  for (; column + kPanelWidth<Scalar> <= width; column += kPanelWidth<Scalar>) {
    fold_packets<kPanelPackets, Scalar>(count, terms, column, step, finish);
  }
  for (; column < width; column += Packet<Scalar>::kSize) {
    fold_packets<1, Scalar>(count, terms, column, step, finish);
  }
}

struct AddProduct {
  template <class Scalar>
  Packet<Scalar> operator()(Packet<Scalar> sum, Packet<Scalar> a, Packet<Scalar> b) const {
    return multiply_add(a, b, sum);
  }
};

struct AddSquaredDifference {
  template <class P>
  P operator()(P sum, P a, P b) const {
    return multiply_add(a - b, a - b, sum);
  }
};

struct AddAbsoluteDifference {
  template <class P>
  P operator()(P sum, P a, P b) const {
    return sum + abs(a - b);
  }
};

// totals[lane] += packet[lane], in float64.
template <class Scalar>
[[gnu::always_inline]] inline void add_widened(Packet<Scalar> packet, double* totals) {
  using Wide = Packet<double>;
  using Halves [[gnu::vector_size(sizeof(Scalar) * Wide::kSize)]] = Scalar;
  constexpr Index kParts = Packet<Scalar>::kSize / Wide::kSize;
  const auto parts = std::bit_cast<std::array<std::array<Scalar, Wide::kSize>, kParts>>(packet);
#pragma GCC unroll 2
  for (Index part = 0; part < kParts; ++part, totals += Wide::kSize) {
    const Wide wide = {__builtin_convertvector(std::bit_cast<Halves>(parts[part]), Wide::Raw)};
    (Wide::load(totals) + wide).store(totals);
  }
}

}  // namespace mercer
