#include "reductions/feature_blocks.h"

#include <cstring>

#include "base/buffer.h"
#include "kernel/arithmetic.h"
#include "linalg/matrix_product.h"
#include "simd/micro_kernels.h"

namespace mercer {
namespace {

constexpr Index kWidth = kPanelWidth<double>;

// Rows are packed kDepth at a time, and each task packs kTaskRows of them.
constexpr Index kDepth = 256;
constexpr Index kTaskRows = 48;
static_assert(kTaskRows % kRegisterRows == 0);

// A task multiplies this many panels, which stay in L2.
constexpr Index kStripPanels = 128 / kWidth;

// This holds some rows z twice: as panels of columns, and in groups of kRegisterRows columns.
class PackedRows {
 public:
  explicit PackedRows(Index width)
      : width_(width),
        panels_(kDepth * round_up(width, kWidth)),
        groups_(kDepth * round_up(width, kRegisterRows)) {}

  void pack(const ScaledRows& rows, Index first, Index begin, Index end) {
    std::vector<double> line(width_ + std::max(kWidth, kRegisterRows));
    const Index features = rows.feature_count;
    for (Index slot = begin; slot < end; ++slot) {
      const Index row = first + slot;
      std::copy_n(rows.features + row * features, features, line.data());
      std::copy_n(rows.extras + row * (width_ - features), width_ - features, &line[features]);
      const double scale = rows.scales[row];
      for (Index at = 0; at < width_; ++at) line[at] = scale * (line[at] - rows.origin[at]);
      for (Index at = 0; at < width_; at += kWidth) {
        copy_values(&line[at], kWidth, &panels_[at * kDepth + slot * kWidth]);
      }
      for (Index at = 0; at < width_; at += kRegisterRows) {
        std::memcpy(&groups_[at * kDepth + slot * kRegisterRows], &line[at],
                    kRegisterRows * sizeof(double));
      }
    }
  }

  void add_strip(Index strip, Index depth, double sign, double* sums) const {
    const Index begin = strip * kStripPanels * kWidth;
    for (Index top = begin - begin % kRegisterRows; top < width_; top += kRegisterRows) {
      const Index end = std::min({begin + kStripPanels * kWidth, top + kRegisterRows, width_});
      for (Index left = begin; left < end; left += kWidth) add_tile(top, left, depth, sign, sums);
    }
  }

 private:
  [[gnu::noinline]] void add_tile(Index top, Index left, Index depth, double sign,
                                  double* sums) const {
    std::array<const double*, kRegisterRows> rows;
    for (Index row = 0; row < kRegisterRows; ++row) {
      rows[row] = &groups_[top * kDepth + row];
      const double* line = sums + std::min(top + row, width_ - 1) * width_ + left;
      for (Index at = 0; at <= kWidth; at += 8) __builtin_prefetch(line + at);
    }
    std::array<std::array<double, kWidth>, kRegisterRows> tile;
    fold_dense<kRegisterRows, kPanelPackets, kRegisterRows>(
        rows.data(), depth, &panels_[left * kDepth], AddProduct{},
        [&](Index row, Index column, Doubles values) { values.store(&tile[row][column]); });
    for (Index row = top; row < std::min(top + kRegisterRows, width_); ++row) {
      double* line = sums + row * width_ + left;
      const Index count = std::min(kWidth, row + 1 - left);
      for (Index at = 0; at < count; ++at) line[at] += sign * tile[row - top][at];
    }
  }

  Index width_;
  Buffer<double> panels_;
  Buffer<double> groups_;
};

// Replaces one panel's columns in a task's rows. The result does not depend on later columns.
[[gnu::noinline]] void multiply_panel(double* block, Index count, Index width, Index left,
                                      const double* panel) {
  const Index end = std::min(left + kWidth, width);
  std::array<std::array<double, kWidth>, kTaskRows> tile = {};
  for (Index first = 0; first < end; first += kDepth) {
    for (Index top = 0; top < count; top += kRegisterRows) {
      std::array<const double*, kRegisterRows> rows;
      for (Index row = 0; row < kRegisterRows; ++row) {
        rows[row] = block + std::min(top + row, count - 1) * width + first;
      }
      fold_dense<kRegisterRows>(rows.data(), std::min(kDepth, end - first), panel + first * kWidth,
                                AddProduct{}, [&](Index row, Index column, Doubles values) {
                                  add_widened(values, &tile[top + row][column]);
                                });
    }
  }
  for (Index row = 0; row < count; ++row)
    copy_values(tile[row].data(), end - left, block + row * width + left);
}

}  // namespace

void add_outer_products(const ScaledRows& rows, double sign, double* sums, const Job& job) {
  const Index count = std::ssize(rows.scales);
  const Index width = std::ssize(rows.origin);
  PackedRows packed(width);
  suited_to(static_cast<double>(count * width * width), job).with_team([&](const Job& team) {
    for (Index first = 0; first < count; first += kDepth) {
      const Index depth = std::min(kDepth, count - first);
      team.parallel_for(ceil_div(depth, kTaskRows), [&](Index task, int) {
        packed.pack(rows, first, task * kTaskRows, std::min((task + 1) * kTaskRows, depth));
      });
      team.parallel_for(ceil_div(width, kStripPanels * kWidth),
                        [&](Index strip, int) { packed.add_strip(strip, depth, sign, sums); });
    }
  });
}

void multiply_by_upper(double* block, Index rows, const double* upper, Index width,
                       const Job& job) {
  const Index panel_count = ceil_div(width, kWidth);
  const auto start_of = [](Index panel) { return panel * (panel + 1) / 2 * kWidth * kWidth; };
  Buffer<double> panels(start_of(panel_count));
  suited_to(static_cast<double>(rows * width * width), job).with_team([&](const Job& team) {
    team.parallel_for(panel_count, [&](Index panel, int) {
      const Index left = panel * kWidth;
      const Index end = std::min(left + kWidth, width);
      for (Index row = 0; row < end; ++row) {
        double* line = &panels[start_of(panel) + row * kWidth];
        const Index begin = std::max(left, row);
        std::fill_n(line, kWidth, 0.0);
        copy_values(upper + row * width + begin, end - begin, line + begin - left);
      }
    });
    team.parallel_for(ceil_div(rows, kTaskRows), [&](Index task, int) {
      const Index top = task * kTaskRows;
      for (Index panel = panel_count - 1; panel >= 0; --panel) {
        multiply_panel(block + top * width, std::min(kTaskRows, rows - top), width, panel * kWidth,
                       &panels[start_of(panel)]);
      }
    });
  });
}

}  // namespace mercer
