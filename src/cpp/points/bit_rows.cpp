// Packs points whose values are all 0 or 1 as bits.
#include <cstring>

#include "points/points.h"

namespace mercer {
namespace {

// A strip holds every word of its columns. Wider rows are faster as sparse rows.
constexpr Index kMaxBitFeatures = Index{1} << 15;
constexpr Index kBitRowsPerTask = 256;

// Returns up to one word of values as bits. Sets `others` to non-zero if any is neither 0 nor 1.
template <class Value>
std::uint32_t bits_of(const Value* values, int count, std::uint64_t& others) {
  std::uint32_t bits = 0;
  std::uint32_t nonzeros = 0;
  for (int at = 0; at < count; ++at) {
    bits |= static_cast<std::uint32_t>(values[at] == 1) << at;
    nonzeros |= static_cast<std::uint32_t>(values[at] != 0) << at;
  }
  others |= bits ^ nonzeros;
  return bits;
}

template <class Value>
std::uint32_t whole_word_of(const Value* values, std::uint64_t& others) {
  if constexpr (sizeof(Value) == 1 && std::endian::native == std::endian::little) {
    std::uint32_t bits = 0;
    for (Index at = 0; at < BitWord::kBits; at += 8) {
      std::uint64_t bytes = 0;
      std::memcpy(&bytes, values + at, sizeof(bytes));
      others |= bytes & ~0x0101010101010101U;
      // The product gathers the lowest bit of each byte in its top byte.
      bits |= static_cast<std::uint32_t>(bytes * 0x0102040810204080U >> 56) << at;
    }
    return bits;
  } else {
    return bits_of(values, BitWord::kBits, others);
  }
}

// Writes the words of a row that are not zero. Returns their number, or −1 if it is not binary.
template <class Value>
Index pack_dense_bits(const Value* values, Index features, BitWord* words) {
  Index count = 0;
  std::uint64_t others = 0;
  for (Index first = 0; first < features; first += BitWord::kBits) {
    const std::uint32_t bits =
        features - first >= BitWord::kBits
            ? whole_word_of(values + first, others)
            : bits_of(values + first, static_cast<int>(features - first), others);
    words[count] = {bits, static_cast<std::int32_t>(first / BitWord::kBits)};
    count += bits != 0 ? 1 : 0;
  }
  return others == 0 ? count : -1;
}

Index pack_bits(const Input& input, Index row, BitWord* words) {
  if (!input.is_csr()) {
    return std::visit(
        [&](const auto* data) {
          return pack_dense_bits(data + row * input.features, input.features, words);
        },
        input.values);
  }
  Index count = 0;
  bool is_binary = true;
  input.for_each_nonzero(row, [&](Index feature, double value) {
    const auto place = static_cast<std::int32_t>(feature / BitWord::kBits);
    if (count == 0 || words[count - 1].place < place) words[count++] = {0, place};
    words[count - 1].bits |= 1U << feature % BitWord::kBits;
    is_binary = is_binary && value == 1;
  });
  return is_binary ? count : -1;
}

// Returns where each point's words start, with room for as many as it can have.
std::vector<Index> word_starts(const Points& points) {
  const Input& input = points.input();
  const Index most = ceil_div(input.features, BitWord::kBits);
  std::vector<Index> starts(points.size() + 1);
  for (Index point = 0; point < points.size(); ++point) {
    const Index row = points.input_row(point);
    const Index stored = input.is_csr() ? input.row_starts[row + 1] - input.row_starts[row] : most;
    starts[point + 1] = starts[point] + std::min(stored, most);
  }
  return starts;
}

// The result has no rows unless all the points are binary.
template <class Scalar>
std::unique_ptr<View<Scalar>> packed_as_bits(const Points& points, const Job& job) {
  const std::vector<Index> starts = word_starts(points);
  auto view = std::make_unique<View<Scalar>>();
  view->features = points.input().features;
  view->largest_squared_norm = static_cast<double>(view->features);
  view->words = Buffer<BitWord>(starts.back());
  view->bit_rows.resize(points.size());
  view->squared_norms.resize(points.size());
  std::atomic<bool> is_binary = true;
  job.for_each(points.size(), kBitRowsPerTask, [&](Index point) {
    if (!is_binary) return;
    BitWord* words = view->words.data() + starts[point];
    const Index count = pack_bits(points.input(), points.input_row(point), words);
    if (count < 0) return is_binary.store(false);
    view->bit_rows[point] = {words, words + count};
    int ones = 0;
    for (const BitWord word : view->bit_rows[point]) ones += std::popcount(word.bits);
    view->squared_norms[point] = static_cast<Scalar>(ones);
  });
  if (!is_binary) *view = {};
  return view;
}

}  // namespace

template <class Scalar>
const View<Scalar>* Points::view_of_bits(const Job& job) const {
  if (!scaling_.is_plain() || input_.features > kMaxBitFeatures) return nullptr;
  const View<Scalar>& packed =
      std::get<Views<Scalar>>(views_)[2].get([&] { return packed_as_bits<Scalar>(*this, job); });
  return packed.bit_rows.empty() ? nullptr : &packed;
}

template const View<float>* Points::view_of_bits(const Job&) const;
template const View<double>* Points::view_of_bits(const Job&) const;

}  // namespace mercer
