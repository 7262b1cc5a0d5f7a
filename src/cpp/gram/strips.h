// A strip is a few points packed for the micro-kernels, to be the columns of many tiles.
//
// `fold(rows, step, finish)` runs `step` over the features of each row and column, and calls
// finish(row, column, sums) for each packet. It may go on to the end of a group of rows.
#pragma once

#include <algorithm>
#include <bit>

#include "gram/gram.h"
#include "gram/inverted_index.h"
#include "points/feature_slots.h"
#include "points/points.h"
#include "simd/micro_kernels.h"

namespace mercer {

template <class Scalar>
class DenseStrip {
 public:
  DenseStrip(const View<Scalar>& rows, const View<Scalar>& columns, Index max_width)
      : rows_(rows),
        columns_(columns),
        depth_(round_up(columns.features, Packet<Scalar>::kSize)),
        panels_(depth_ * max_width) {}

  void pack(Indices columns) {
    width_ = tile_stride<Scalar>(std::ssize(columns));
    for (Index first = 0; first < width_; first += kPanelWidth<Scalar>) {
      const auto points = columns_.template dense_rows<kPanelWidth<Scalar>>(columns.subspan(first));
      pack_panel(points.data(), std::min(width_, kPanelWidth<Scalar>), columns_.features,
                 panels_.data() + first * depth_);
    }
  }

  template <class Step, class Finish>
  void fold(Indices rows, Step step, Finish finish) const {
    Index first = 0;
    if (width_ < kPanelWidth<Scalar>) {
      for (; first < std::ssize(rows); first += kRegisterRows) {
        fold_group<kRegisterRows, 1>(rows, first, step, finish);
      }
    }
    for (; std::ssize(rows) - first > 4; first += kRegisterRows) {
      fold_group<kRegisterRows>(rows, first, step, finish);
    }
    if (std::ssize(rows) - first > 2) {
      fold_group<4>(rows, first, step, finish);
    } else if (first < std::ssize(rows)) {
      fold_group<2>(rows, first, step, finish);
    }
  }

  // Folds one row against the panel that starts at column `start`.
  template <class Step, class Finish>
  void fold_panel(Index row, Index start, Step step, Finish finish) const {
    const Scalar* point = rows_.dense_row(row);
    const Scalar* panel = panels_.data() + start * depth_;
    const auto shifted = [=](Index, Index column, Packet<Scalar> sums) {
      finish(start + column, sums);
    };
    width_ < kPanelWidth<Scalar> ? fold_dense<1, 1>(&point, rows_.features, panel, step, shifted)
                                 : fold_dense<1>(&point, rows_.features, panel, step, shifted);
  }

 private:
  template <Index kRows, Index kPackets = kPanelPackets, class Step, class Finish>
  [[gnu::noinline, gnu::flatten]] void fold_group(Indices rows, Index first, Step step,
                                                  Finish finish) const {
    const auto points = rows_.template dense_rows<kRows>(rows.subspan(first));
    const Index features = rows_.features;
    const Index width = width_;
    const Index panel_size = depth_ * kPanelWidth<Scalar>;
    const Scalar* panel = panels_.data();
    for (Index start = 0; start < width; start += kPanelWidth<Scalar>, panel += panel_size) {
      fold_dense<kRows, kPackets>(points.data(), features, panel, step,
                                  [=](Index row, Index column, Packet<Scalar> sums) {
                                    finish(first + row, start + column, sums);
                                  });
    }
  }

  const View<Scalar>& rows_;
  const View<Scalar>& columns_;
  Index depth_;
  Buffer<Scalar> panels_;
  Index width_ = 0;
};

// The columns are scattered into one dense line per feature, so the time for a row is proportional
// to its non-zeros. `step` must leave a sum unchanged where either value is zero.
//
// Long rows that share few features would need many lines that are nearly empty. They go into an
// inverted index instead, which folds the same terms in the same order.
template <class Scalar>
class SparseStrip {
 public:
  SparseStrip(const View<Scalar>& rows, const View<Scalar>& columns, Index)
      : rows_(rows), columns_(columns), compact_(columns.features > kMaxDirectFeatures) {}

  void pack(Indices columns) {
    if (line_count_ <= kMaxWipedLines) {
      std::fill_n(lines_.data(), line_count_ * kRowWidth<Scalar>, Scalar{0});
    } else {
      for_each_cell([](Scalar& cell, Scalar) { cell = 0; });
    }
    packed_.clear();
    width_ = tile_stride<Scalar>(std::ssize(columns));
    is_indexed_ = compact_ && !assign_slots(columns);
    if (is_indexed_) return;
    packed_.assign(columns.begin(), columns.end());
    reserve_lines(compact_ ? slots_.count() + 1 : columns_.features);
    for_each_cell([](Scalar& cell, Scalar value) { cell = value; });
  }

  template <class Step, class Finish>
  [[gnu::flatten]] void fold(Indices rows, Step step, Finish finish) {
    if (is_indexed_) return fold_indexed(rows, step, finish);
    const Scalar* lines = lines_.data();
    const Index width = width_;
    for (Index row = 0; row < std::ssize(rows); ++row) {
      const Row terms = compact_ ? shared_features(rows[row]) : stored_features(rows_, rows[row]);
      fold_terms<Scalar>(
          terms.count,
          [=](Index at) {
            return Term<Scalar>{terms.values[at], lines + terms.lines[at] * kRowWidth<Scalar>};
          },
          width, step, [=](Index column, Packet<Scalar> sums) { finish(row, column, sums); });
    }
  }

 private:
  // More lines than this become an inverted index, unless one cell in kThinLineRatio is used.
  static constexpr Index kMaxThinLines = Index{1} << 16;
  static constexpr Index kThinLineRatio = 8;

  struct Row {
    const Scalar* values;
    const FeatureIndex* lines;
    Index count;
  };

  template <class Step, class Finish>
  [[gnu::noinline, gnu::flatten]] void fold_indexed(Indices rows, Step step, Finish finish) const {
    using P = Packet<Scalar>;
    for (Index row = 0; row < std::ssize(rows); ++row) {
      std::array<Scalar, kRowWidth<Scalar>> sums{};
      for_each_stored(rows_, rows[row], [&](FeatureIndex feature, Scalar value) {
        index_.for_each_with(feature, [&](const auto& entry) {
          Scalar& sum = sums[entry.position];
          sum = step(P::all(sum), P::all(value), P::all(entry.value)).first();
        });
      });
      for (Index column = 0; column < width_; column += P::kSize) {
        finish(row, column, P::load(sums.data() + column));
      }
    }
  }

  template <class Visit>
  static void for_each_stored(const View<Scalar>& view, Index point, Visit visit) {
    const Row row = stored_features(view, point);
    for (Index at = 0; at < row.count; ++at) visit(row.lines[at], row.values[at]);
  }

  template <class Visit>
  void for_each_cell(Visit visit) {
    Scalar* column = lines_.data();
    for (const Index point : packed_) {
      for_each_stored(columns_, point, [&](FeatureIndex feature, Scalar value) {
        visit(column[(compact_ ? slots_.find(feature) : feature) * kRowWidth<Scalar>], value);
      });
      ++column;
    }
  }

  static Index stored_count(const View<Scalar>& view, Index point) {
    return view.row_starts[point + 1] - view.row_starts[point];
  }

  // Returns false if the columns are better left in the inverted index.
  bool assign_slots(Indices columns) {
    Index entries = 0;
    for (const Index point : columns) entries += stored_count(columns_, point);
    Index lines = std::min(entries, columns_.features);
    if (lines > kMaxThinLines) {
      index_.assign(columns_, columns, entries);
      lines = index_.distinct_features();
      if (lines > kMaxThinLines && entries * kThinLineRatio < lines * kRowWidth<Scalar>)
        return false;
    }
    slots_.reset(lines);
    for (const Index point : columns) {
      for_each_stored(columns_, point,
                      [&](FeatureIndex feature, Scalar) { slots_.insert(feature); });
    }
    return true;
  }

  void reserve_lines(Index count) {
    if (count <= line_count_) return;
    line_count_ = compact_ ? count + count / 2 : count;
    lines_ = Buffer<Scalar>(line_count_ * kRowWidth<Scalar>);
    std::fill_n(lines_.data(), line_count_ * kRowWidth<Scalar>, Scalar{0});
  }

  static Row stored_features(const View<Scalar>& view, Index point) {
    const Index start = view.row_starts[point];
    return {view.values.data() + start, view.feature_indices.data() + start,
            stored_count(view, point)};
  }

  Row shared_features(Index point) {
    if (stored_count(rows_, point) > std::ssize(shared_values_)) {
      shared_values_.resize(stored_count(rows_, point));
      shared_lines_.resize(stored_count(rows_, point));
    }
    Index count = 0;
    for_each_stored(rows_, point, [&](FeatureIndex feature, Scalar value) {
      shared_values_[count] = value;
      shared_lines_[count] = slots_.find(feature);
      count += shared_lines_[count] != 0 ? 1 : 0;
    });
    return {shared_values_.data(), shared_lines_.data(), count};
  }

  const View<Scalar>& rows_;
  const View<Scalar>& columns_;
  bool compact_;
  bool is_indexed_ = false;
  InvertedIndex<Scalar> index_;
  FeatureSlots slots_;
  Buffer<Scalar> lines_;  // zero except for the packed points
  Index line_count_ = 0;
  std::vector<Index> packed_;
  Index width_ = 0;
  std::vector<Scalar> shared_values_;
  std::vector<FeatureIndex> shared_lines_;
};

}  // namespace mercer
