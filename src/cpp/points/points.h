// The rows of one side of a Gram matrix, in the form that the micro-kernels read.
//
// Points select rows of an Input. A View is a copy of those rows, which is scaled and perhaps
// centred. Long rows that need no change can be read in place instead.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <tuple>

#include "base/bit_word.h"
#include "base/buffer.h"
#include "base/threads.h"
#include "points/frame.h"
#include "points/sequences.h"

namespace mercer {

// A view holds points in the tile's precision and the frame's layout.
template <class Scalar>
struct View {
  Index features = 0;
  Buffer<Scalar> values;
  std::vector<const Scalar*> in_place;  // if not empty, the start of each dense point
  std::vector<Index> row_starts;        // sparse frames only
  Buffer<FeatureIndex> feature_indices;

  // A view of bits has only these and the squared norms. A row lists its words that are not zero.
  Buffer<BitWord> words;
  std::vector<std::span<const BitWord>> bit_rows;

  // These are summed in the micro-kernels' order, so that a point's distance to itself is exactly
  // zero.
  std::vector<Scalar> squared_norms;
  std::vector<Scalar> l1_norms;
  double largest_squared_norm = 0;

  const Scalar* dense_row(Index point) const {
    return in_place.empty() ? values.data() + point * features : in_place[point];
  }

  // If there are fewer than kCount points, the last one is repeated.
  template <Index kCount>
  std::array<const Scalar*, kCount> dense_rows(Indices points) const {
    std::array<const Scalar*, kCount> rows;
    for (Index at = 0; at < kCount; ++at)
      rows[at] = dense_row(points[std::min(at, std::ssize(points) - 1)]);
    return rows;
  }

  Input as_input() const {
    return {.rows = std::ssize(squared_norms),
            .features = features,
            .values = values.data(),
            .row_starts = row_starts.empty() ? nullptr : row_starts.data(),
            .feature_indices = feature_indices.data()};
  }
};

// A view scales the rows in this way, after it has centred them.
struct Scaling {
  std::vector<double> factors;  // one for each feature, or none
  bool unit_rows = false;       // each row that is not zero gets length 1

  double factor(Index feature) const { return factors.empty() ? 1 : factors[feature]; }
  bool is_plain() const { return factors.empty() && !unit_rows; }
};

// This holds some rows of an input, and their views. Threads may share it.
class Points {
 public:
  // Without a frame, the points choose their own.
  Points(Input input, std::vector<Index> rows, std::shared_ptr<const Frame> frame, Scaling scaling);

  // Sequences have no coordinates. Their views hold only each one's comparison with itself, as its
  // squared norm.
  Points(std::shared_ptr<const Sequences> sequences, std::vector<Index> rows,
         std::shared_ptr<const Frame> frame);

  Index size() const { return std::ssize(rows_); }
  const Input& input() const { return input_; }
  Index input_row(Index point) const { return rows_[point]; }
  const std::shared_ptr<const Frame>& frame() const { return frame_; }
  const Scaling& scaling() const { return scaling_; }

  // Returns null if the points are vectors.
  const Sequences* sequences() const { return sequences_.get(); }

  // Returns a view, which is built on first use.
  template <class Scalar>
  const View<Scalar>& view(bool centred, const Job& job) const;

  // Returns the view that is not centred, without a copy if that is possible. Its dense rows may
  // then be read only through `dense_row`.
  template <class Scalar>
  const View<Scalar>& view_in_place(const Job& job) const;

  // Returns the points packed as bits, or null unless they are zeros and ones, and not too wide.
  template <class Scalar>
  const View<Scalar>* view_of_bits(const Job& job) const;

 private:
  // A slot has no lock, because a lock that is held during a fork stays locked in the child.
  template <class Scalar>
  struct Slot {
    std::atomic<const View<Scalar>*> view = nullptr;
    ~Slot() { delete view.load(); }

    const View<Scalar>& get(const auto& build) {
      const View<Scalar>* known = view;
      if (known != nullptr) return *known;
      auto built = build();
      return view.compare_exchange_strong(known, built.get()) ? *built.release() : *known;
    }
  };
  template <class Scalar>
  using Views = std::array<Slot<Scalar>, 4>;  // plain, centred, of bits and in place

  Input input_;
  std::vector<Index> rows_;
  std::shared_ptr<const Frame> frame_;
  Scaling scaling_;
  std::shared_ptr<const Sequences> sequences_;
  mutable std::tuple<Views<float>, Views<double>> views_;
};

}  // namespace mercer
