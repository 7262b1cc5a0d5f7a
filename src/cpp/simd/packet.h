// A Packet is one SIMD register. It wraps Eigen's packet functions.
//
// The build turns contraction off, so an operation is fused only where `multiply_add` says so.
// That is why one entry has the same bits in every lane, tile and code path.
#pragma once

#include <Eigen/Core>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

#include "base/types.h"

namespace mercer {

template <class Scalar>
struct Packet {
  using Raw = Eigen::internal::packet_traits<Scalar>::type;
  static constexpr Index kSize = Eigen::internal::packet_traits<Scalar>::size;

  Raw raw;

  static Packet all(Scalar value) { return {Eigen::internal::pset1<Raw>(value)}; }
  static Packet zero() { return all(0); }
  static Packet lane_numbers() { return {Eigen::internal::plset<Raw>(0)}; }
  static Packet load(const Scalar* from) { return {Eigen::internal::ploadu<Raw>(from)}; }
  void store(Scalar* to) const { Eigen::internal::pstoreu(to, raw); }

  friend Packet operator+(Packet a, Packet b) { return {Eigen::internal::padd(a.raw, b.raw)}; }
  friend Packet operator-(Packet a, Packet b) { return {Eigen::internal::psub(a.raw, b.raw)}; }
  friend Packet operator-(Packet a) { return {Eigen::internal::pnegate(a.raw)}; }
  friend Packet operator*(Packet a, Packet b) { return {Eigen::internal::pmul(a.raw, b.raw)}; }
  friend Packet operator/(Packet a, Packet b) { return {Eigen::internal::pdiv(a.raw, b.raw)}; }
  friend Packet min(Packet a, Packet b) { return {Eigen::internal::pmin(a.raw, b.raw)}; }
  friend Packet max(Packet a, Packet b) { return {Eigen::internal::pmax(a.raw, b.raw)}; }
  friend Packet abs(Packet a) { return {Eigen::internal::pabs(a.raw)}; }
  friend Packet sqrt(Packet a) { return {Eigen::internal::psqrt(a.raw)}; }
  friend Packet log(Packet a) { return {Eigen::internal::plog(a.raw)}; }
  friend Packet rint(Packet a) { return {Eigen::internal::print(a.raw)}; }
  friend Packet multiply_add(Packet a, Packet b, Packet c) {
    return {Eigen::internal::pmadd(a.raw, b.raw, c.raw)};
  }

  // A comparison gives a mask: all bits set in the lanes where it holds.
  friend Packet operator<(Packet a, Packet b) { return {Eigen::internal::pcmp_lt(a.raw, b.raw)}; }
  friend Packet operator==(Packet a, Packet b) { return {Eigen::internal::pcmp_eq(a.raw, b.raw)}; }
  friend Packet operator&(Packet a, Packet b) { return {Eigen::internal::pand(a.raw, b.raw)}; }
  friend Packet operator|(Packet a, Packet b) { return {Eigen::internal::por(a.raw, b.raw)}; }
  friend Packet select(Packet mask, Packet yes, Packet no) {
    return {Eigen::internal::pselect(mask.raw, yes.raw, no.raw)};
  }

  Scalar first() const { return Eigen::internal::pfirst(raw); }
  Scalar sum() const { return Eigen::internal::predux(raw); }
  Scalar smallest() const { return Eigen::internal::predux_min(raw); }
  Scalar largest() const { return Eigen::internal::predux_max(raw); }

  // Returns a bit for each lane that is below zero.
  unsigned negative_lanes() const {
#ifdef __AVX512F__
    if constexpr (sizeof(Scalar) == 4) return _mm512_cmplt_ps_mask(raw, zero().raw);
    if constexpr (sizeof(Scalar) == 8) return _mm512_cmplt_pd_mask(raw, zero().raw);
#elif defined(__AVX__)
    if constexpr (sizeof(Scalar) == 4) return _mm256_movemask_ps((*this < zero()).raw);
    if constexpr (sizeof(Scalar) == 8) return _mm256_movemask_pd((*this < zero()).raw);
#else
    unsigned lanes = 0;
    const auto values = std::bit_cast<std::array<Scalar, kSize>>(raw);
    for (Index lane = 0; lane < kSize; ++lane) lanes |= values[lane] < 0 ? 1U << lane : 0;
    return lanes;
#endif
  }

  // Shifts the lowest bits of each lane into its exponent field.
  Packet low_bits_as_exponent() const {
    constexpr int kMantissaBits = std::numeric_limits<Scalar>::digits - 1;
    return {std::bit_cast<Raw>(std::bit_cast<Words>(raw) << kMantissaBits)};
  }

  // Returns ⌊log₂ x⌋, for a positive normal x.
  Packet exponent() const {
    constexpr int kMantissaBits = std::numeric_limits<Scalar>::digits - 1;
    const Words field = std::bit_cast<Words>(raw) >> kMantissaBits;
    return Packet{std::bit_cast<Raw>(field | std::bit_cast<Word>(kWholeUnit))} -
           all(kWholeUnit + kExponentBias);
  }

  // Returns x · 2ⁿ, for a whole n such that 2ⁿ is a normal number.
  Packet times_power_of_two(Packet n) const {
#ifdef __AVX512F__
    if constexpr (sizeof(Scalar) == 8) return {_mm512_scalef_pd(raw, n.raw)};
#endif
    return *this * (n + all(kWholeUnit + kExponentBias)).low_bits_as_exponent();
  }

  // Returns 1 / x to within 2%, for a positive normal x. It is much faster than a division.
  // Negating the bits negates the exponent, and interpolates between the powers of two. One Newton
  // step then improves that guess.
  Packet rough_reciprocal() const {
    constexpr Word kTwiceOne = 2 * std::bit_cast<Word>(Scalar{1});
    const Packet guess = {std::bit_cast<Raw>(kTwiceOne - std::bit_cast<Words>(raw))};
    return guess * multiply_add(zero() - *this, guess, all(2));
  }

 private:
  // The lowest bits of this number plus a small integer are that integer.
  static constexpr Scalar kWholeUnit = 1 / std::numeric_limits<Scalar>::epsilon();
  static constexpr Scalar kExponentBias = std::numeric_limits<Scalar>::max_exponent - 1;

  using Word = std::conditional_t<sizeof(Scalar) == 4, std::uint32_t, std::uint64_t>;
  using Words [[gnu::vector_size(sizeof(Raw))]] = Word;
};

// Reads kSize values at `offset` in each of kSize rows, and writes them as columns of `to`.
template <class Scalar>
void transpose_square(const Scalar* const* rows, Index offset, Scalar* to, Index to_stride) {
  using P = Packet<Scalar>;
#ifdef __AVX512F__
  // Eigen works on half registers here. Four rounds of interleaving take half as many shuffles.
  if constexpr (std::is_same_v<Scalar, float>) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    std::array<P, 16> lines;
#pragma GCC unroll 16
    for (Index row = 0; row < 16; ++row) lines[row] = P::load(rows[row] + offset);
#pragma GCC unroll 4
    for (Index round = 0; round < 4; ++round) {
      std::array<P, 16> mixed;
#pragma GCC unroll 16
      for (Index row = 0; row < 16; ++row) {
        mixed[row] = {_mm512_permutex2var_ps(lines[row / 2].raw, row % 2 == 0 ? low : high,
                                             lines[row / 2 + 8].raw)};
      }
#pragma GCC unroll 16
      for (Index row = 0; row < 16; ++row) lines[row] = mixed[row];
    }
#pragma GCC unroll 16
    for (Index row = 0; row < 16; ++row) lines[row].store(to + row * to_stride);
    return;
  }
#endif
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
  Eigen::internal::PacketBlock<typename P::Raw, P::kSize> square;
#pragma GCC diagnostic pop
  for (Index row = 0; row < P::kSize; ++row) square.packet[row] = P::load(rows[row] + offset).raw;
  Eigen::internal::ptranspose(square);
  for (Index row = 0; row < P::kSize; ++row) P{square.packet[row]}.store(to + row * to_stride);
}

// Copies a run of values that is too short to be worth a call to memcpy.
template <class Scalar>
void copy_values(const Scalar* from, Index count, Scalar* to) {
  using P = Packet<Scalar>;
  Index at = 0;
#pragma GCC unroll 4
  for (; at + P::kSize <= count; at += P::kSize) P::load(from + at).store(to + at);
  for (; at < count; ++at) to[at] = from[at];
}

// to[i] = function(from[i]), a packet at a time. `count` is a whole number of packets.
template <class Scalar, class Function>
[[gnu::flatten]] void transform_packets(const Scalar* from, Index count, Scalar* to,
                                        Function function) {
  using P = Packet<Scalar>;
#pragma GCC unroll 4
  for (Index at = 0; at < count; at += P::kSize) function(P::load(from + at)).store(to + at);
}

}  // namespace mercer
