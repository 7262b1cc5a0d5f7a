// Counts of the bits that rows have in common.
//
// Lanes run along a tile's columns, and each holds one 32-bit word of its column. A counter has a
// vector of `Words`. Its `count` gives partial counts, of which at most kMaxTerms may be added up,
// and its `total` turns such a sum into one number for each lane.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/bit_word.h"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

namespace mercer {

// This counts the bits of each byte, which any CPU can do quickly.
struct ByteCounter {
#ifdef __AVX2__
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
#else
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
#endif
  static constexpr Index kMaxTerms = 255 / 8;

  static Words count(Words words) {
#ifdef __AVX2__
    const auto look_up = [](Words halves) {
      const __m256i table = _mm256_broadcastsi128_si256(
          _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
      return std::bit_cast<Words>(
          _mm256_shuffle_epi8(table, std::bit_cast<__m256i>(halves & 0x0F0F0F0FU)));
    };
    return look_up(words) + look_up(words >> 4);
#elif defined(__ARM_NEON)
    return std::bit_cast<Words>(vcntq_u8(std::bit_cast<uint8x16_t>(words)));
#else
    words -= (words >> 1) & 0x55555555U;
    words = (words & 0x33333333U) + ((words >> 2) & 0x33333333U);
    return (words + (words >> 4)) & 0x0F0F0F0FU;
#endif
  }

  static Words total(Words bytes) {
    const Words pairs = (bytes & 0x00FF00FFU) + ((bytes >> 8) & 0x00FF00FFU);
    return (pairs & 0xFFFFU) + (pairs >> 16);
  }
};

template <class Counter, Index kVectors>
[[gnu::always_inline]] inline void count_in_vectors(std::span<const BitWord> row,
                                                    const std::uint32_t* lines, Index stride,
                                                    std::int32_t* counts) {
  using Words = Counter::Words;
  constexpr Index kLanes = sizeof(Words) / sizeof(std::uint32_t);
  Words totals[kVectors] = {};  // NOLINT: std::array would drop the vector's attribute
  for (Index first = 0; first < std::ssize(row); first += Counter::kMaxTerms) {
    Words sums[kVectors] = {};  // NOLINT
    for (const BitWord word :
         row.subspan(first, std::min(std::ssize(row) - first, Counter::kMaxTerms))) {
      const std::uint32_t* line = lines + word.place * stride;
#pragma GCC unroll 4
      for (Index at = 0; at < kVectors; ++at) {
        Words columns;
        std::memcpy(&columns, line + at * kLanes, sizeof(Words));
        sums[at] += Counter::count(columns & word.bits);
      }
    }
#pragma GCC unroll 4
    for (Index at = 0; at < kVectors; ++at) totals[at] += Counter::total(sums[at]);
  }
#pragma GCC unroll 4
  for (Index at = 0; at < kVectors; ++at) {
    std::memcpy(counts + at * kLanes, &totals[at], sizeof(Words));
  }
}

// Sets counts[c] to the number of bits that the row shares with column c, whose word at a place is
// lines[place · width + c]. `width` is a multiple of kBitLanes.
template <class Counter>
[[gnu::always_inline]] inline void count_shared_bits(std::span<const BitWord> row,
                                                     const std::uint32_t* lines, Index width,
                                                     std::int32_t* counts) {
  constexpr Index kLanes = sizeof(typename Counter::Words) / sizeof(std::uint32_t);
  Index column = 0;
  for (; column + 4 * kLanes <= width; column += 4 * kLanes) {
    count_in_vectors<Counter, 4>(row, lines + column, width, counts + column);
  }
  for (; column < width; column += kLanes) {
    count_in_vectors<Counter, 1>(row, lines + column, width, counts + column);
  }
}

using SharedBitCounter = void (*)(std::span<const BitWord>, const std::uint32_t*, Index,
                                  std::int32_t*);

[[gnu::flatten]] inline void count_by_bytes(std::span<const BitWord> row,
                                            const std::uint32_t* lines, Index width,
                                            std::int32_t* counts) {
  count_shared_bits<ByteCounter>(row, lines, width, counts);
}

#ifdef __AVX512F__
inline constexpr Index kBitLanes = 16;
#else
inline constexpr Index kBitLanes = sizeof(ByteCounter::Words) / sizeof(std::uint32_t);
#endif

// clang-cl does not link the run-time library that __builtin_cpu_supports needs.
#if defined(__AVX512F__) && !defined(_MSC_VER)
// This needs VPOPCNTDQ, which the first CPUs with AVX-512 lack.
struct WordCounter {
  using Words [[gnu::vector_size(64)]] = std::uint32_t;
  static constexpr Index kMaxTerms = Index{1} << 26;

  [[gnu::target("avx512vpopcntdq")]] static Words count(Words words) {
    return std::bit_cast<Words>(_mm512_popcnt_epi32(std::bit_cast<__m512i>(words)));
  }

  static Words total(Words sums) { return sums; }
};

[[gnu::target("avx512vpopcntdq"), gnu::flatten]] inline void count_by_words(
    std::span<const BitWord> row, const std::uint32_t* lines, Index width, std::int32_t* counts) {
  count_shared_bits<WordCounter>(row, lines, width, counts);
}
#endif

// Returns the fastest form of `count_shared_bits` that this CPU can run.
inline SharedBitCounter shared_bit_counter() {
#if defined(__AVX512F__) && !defined(_MSC_VER)
  if (__builtin_cpu_supports("avx512vpopcntdq")) return count_by_words;
#endif
  return count_by_bytes;
}

}  // namespace mercer
