// The caller's rows, borrowed and never written: C-ordered dense or canonical CSR, in float32,
// float64 or bytes. The same numbers give the same results in any of these forms.
#pragma once

#include <algorithm>
#include <bit>
#include <variant>

#include "base/types.h"

namespace mercer {

using FeatureIndex = std::int32_t;

struct Input {
  Index rows = 0;
  Index features = 0;
  std::variant<const float*, const double*, const std::uint8_t*> values;
  const Index* row_starts = nullptr;  // CSR only
  const FeatureIndex* feature_indices = nullptr;

  bool is_csr() const { return row_starts != nullptr; }

  double at(Index row, Index feature) const {
    Index place = row * features + feature;
    if (is_csr()) {
      const FeatureIndex* end = feature_indices + row_starts[row + 1];
      const FeatureIndex* found = std::lower_bound(feature_indices + row_starts[row], end, feature);
      if (found == end || *found != feature) return 0;
      place = found - feature_indices;
    }
    return std::visit([place](const auto* data) -> double { return data[place]; }, values);
  }

  // Starts to load a dense row. The processor cannot foresee rows that are read out of order.
  [[gnu::always_inline]] void prefetch(Index row) const {
    constexpr Index kLineBytes = 64;
    constexpr Index kMaxBytes = 4096;
    if (is_csr()) return;
    const auto [first, bytes] = std::visit(
        [&](const auto* data) {
          const void* start = data + row * features;
          return std::pair(static_cast<const char*>(start), features * Index{sizeof(*data)});
        },
        values);
    for (Index at = 0; at < std::min(bytes, kMaxBytes); at += kLineBytes)
      __builtin_prefetch(first + at);
  }

  // Calls visit(feature, value) for the stored entries of a row, in order. Some may be zero.
  template <class Visit>
  void for_each_entry(Index row, Visit visit) const {
    std::visit(
        [&](const auto* data) {
          if (is_csr()) {
            for (Index at = row_starts[row]; at < row_starts[row + 1]; ++at) {
              visit(Index{feature_indices[at]}, static_cast<double>(data[at]));
            }
          } else {
            data += row * features;
            for (Index at = 0; at < features; ++at) visit(at, static_cast<double>(data[at]));
          }
        },
        values);
  }

  template <class Visit>
  void for_each_nonzero(Index row, Visit visit) const {
    if (is_csr()) {
      return for_each_entry(row, [&](Index feature, double value) {
        if (value != 0) visit(feature, value);
      });
    }
    // A mask of each run's non-zeros is made by packets, and saves a branch for every zero.
    std::visit(
        [&](const auto* data) {
          data += row * features;
          for (Index first = 0; first < features; first += 64) {
            const auto count = static_cast<std::uint64_t>(std::min<Index>(64, features - first));
            std::uint64_t mask = 0;
            for (std::uint64_t at = 0; at < count; ++at) {
              mask |= static_cast<std::uint64_t>(data[first + at] != 0) << at;
            }
            for (; mask != 0; mask &= mask - 1) {
              const Index feature = first + std::countr_zero(mask);
              visit(feature, static_cast<double>(data[feature]));
            }
          }
        },
        values);
  }
};

// Calls visit(feature, a's value, b's value) in order, for every feature that either row stores.
template <class Visit>
void for_each_pair(const Input& a, Index a_row, const Input& b, Index b_row, Visit visit) {
  std::visit(
      [&](const auto* b_values) {
        if (!a.is_csr() && !b.is_csr()) {
          b_values += b_row * b.features;
          a.for_each_entry(a_row, [&](Index at, double value) { visit(at, value, b_values[at]); });
          return;
        }
        const Index begin = b.is_csr() ? b.row_starts[b_row] : b_row * b.features;
        const Index end = b.is_csr() ? b.row_starts[b_row + 1] : begin + b.features;
        const auto feature_at = [&](Index at) {
          return b.is_csr() ? Index{b.feature_indices[at]} : at - begin;
        };
        Index at = begin;
        a.for_each_entry(a_row, [&](Index feature, double value) {
          for (; at < end && feature_at(at) < feature; ++at) visit(feature_at(at), 0, b_values[at]);
          visit(feature, value, at < end && feature_at(at) == feature ? b_values[at++] : 0);
        });
        for (; at < end; ++at) visit(feature_at(at), 0, b_values[at]);
      },
      b.values);
}

}  // namespace mercer
