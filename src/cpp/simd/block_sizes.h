// The sizes and costs that the micro-kernels, the Gram matrices and the sweep share. A tuned
// constant that only one algorithm uses is at the top of that algorithm's file.
//
// A sweep cuts the columns into strips, and each strip into tiles of a few rows. A strip's points
// are packed once, as panels, and stay in L2 while its tiles pass through L1. A micro-kernel
// holds kRegisterRows rows of one panel in registers.
#pragma once

#include "simd/packet.h"

namespace mercer {

// NEON has as many registers as AVX-512, so it has room for as many accumulators.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr bool kHas32Registers = true;
#else
inline constexpr bool kHas32Registers = false;
#endif

inline constexpr Index kRegisterRows = 6;
inline constexpr Index kPanelPackets = kHas32Registers ? 4 : 2;

// A kernel that works on one row at a time needs this many accumulators to hide FMA latency.
inline constexpr Index kRowPackets = 8;

template <class Scalar>
inline constexpr Index kPanelWidth = kPanelPackets * Packet<Scalar>::kSize;

template <class Scalar>
inline constexpr Index kRowWidth = kRowPackets * Packet<Scalar>::kSize;

// The distance between the rows of a tile. The lanes beyond `columns` hold nothing of use.
template <class Scalar>
constexpr Index tile_stride(Index columns) {
  // A single query gets one packet, because it would leave most of a panel unused.
  return round_up(columns,
                  columns <= Packet<Scalar>::kSize ? Packet<Scalar>::kSize : kPanelWidth<Scalar>);
}

inline constexpr Index kTileBytes = Index{12} << 10;
inline constexpr Index kStripBytes = Index{256} << 10;
inline constexpr Index kMaxStripPackets = 32;

// A sum group is this many rows. A sum adds one group in the tile's own precision, and then adds
// the result to a float64 total. Tiles hold whole groups, so their shape never changes a sum.
inline constexpr Index kSumGroupRows = 12;
static_assert(kSumGroupRows % kRegisterRows == 0);

// Rows with a smaller share of non-zeros are multiplied as sparse rows.
inline constexpr double kSparseDensity = 0.3;

// Beyond this many features, a sparse strip holds only the features that it uses.
inline constexpr Index kMaxDirectFeatures = 2048;

// A sparse strip of up to this many features is faster to wipe than to clear entry by entry.
inline constexpr Index kMaxWipedLines = 256;

// Costs are counted in dense multiply-adds. These are the costs of a profile, and of one non-zero
// in a sparse row.
inline constexpr double kProfileCost = 12;
inline constexpr double kSparseCost = 1.5;

// If an entry costs at most this much, a matrix is written in bands of kBandRows whole rows.
inline constexpr double kMaxBandedCost = 160;
inline constexpr Index kBandRows = 192;

// Work that costs less than this ends before a second thread would have started.
inline constexpr double kMinParallelCost = 4e5;

}  // namespace mercer
