// The index type, and the small helpers that every folder uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace mercer {

// This is also the type of std::ssize and of NumPy's shapes. On macOS, std::int64_t is another one.
using Index = std::ptrdiff_t;
static_assert(sizeof(Index) == 8, "mercer needs a 64-bit platform.");
using Indices = std::span<const Index>;

enum class Precision : std::uint8_t { automatic, float32, float64 };

// The largest relative error of one rounded operation.
template <class Scalar>
inline constexpr double kRoundoff = std::numeric_limits<Scalar>::epsilon() / 2;

template <class Type>
inline constexpr Index kBytes = sizeof(Type);

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// 2⁶⁴ / φ: multiplying by it spreads consecutive integers over all the bits of a hash.
inline constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

constexpr Index ceil_div(Index count, Index step) { return (count + step - 1) / step; }

constexpr Index round_up(Index count, Index step) { return ceil_div(count, step) * step; }

// Returns 0, 1, ..., count − 1.
std::vector<Index> all_indices(Index count);

// Returns values[indices], as in NumPy.
template <class Value = Index>
std::vector<Value> take(std::span<const std::type_identity_t<Value>> values, Indices indices) {
  std::vector<Value> taken;
  taken.reserve(indices.size());
  for (const Index index : indices) taken.push_back(values[index]);
  return taken;
}

// Moves the items that pass the test to the front, and counts them. Unlike std::partition, it has
// no branch to mispredict.
template <class Item>
Index move_to_front(std::span<Item> items, const auto& passes) {
  Index count = 0;
  for (Item& item : items) {
    const bool is_first = passes(item);
    std::swap(item, items[count]);
    count += is_first ? 1 : 0;
  }
  return count;
}

// The exception reaches Python as a ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline void require_within(Indices indices, Index count) {
  for (const Index index : indices) {
    require(0 <= index && index < count, "A row or column index is out of range.");
  }
}

}  // namespace mercer
