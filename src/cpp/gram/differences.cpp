// Nearby rows often agree in many features, such as the levels of a category. A feature in which a
// whole tile agrees adds exactly zero, so leaving it out changes no bit of the result.
#include "gram/differences.h"

#include "simd/micro_kernels.h"

namespace mercer {
namespace {

// The rounding of the farthest point may change a kernel value by this much, for values of at most
// 1. Most points are much nearer to the centre.
template <class Scalar>
constexpr double kAllowedRounding = std::is_same_v<Scalar, float> ? 3e-5 : 1e-11;

template <class Scalar, class Step>
class DifferenceReader final : public MetricReader<Scalar> {
  using P = Packet<Scalar>;
  using Group = std::array<const Scalar*, kRegisterRows>;

 public:
  DifferenceReader(const MetricSource<Scalar>& source, TileShape shape)
      : rows_(source.rows),
        columns_(source.columns),
        features_(source.rows.features),
        depth_(round_up(features_, P::kSize)),
        panels_(depth_ * shape.columns),
        short_panels_(depth_ * shape.columns),
        short_rows_(kRegisterRows * features_),
        is_shared_(depth_) {}

  void set_columns(Indices columns) override {
    stride_ = tile_stride<Scalar>(std::ssize(columns));
    width_ = std::min(stride_, kPanelWidth<Scalar>);
    for (Index first = 0; first < stride_; first += width_) {
      const auto points = columns_.template dense_rows<kPanelWidth<Scalar>>(columns.subspan(first));
      pack_panel(points.data(), width_, features_, &panels_[first * depth_]);
    }
    first_column_ = columns_.dense_row(columns.front());
    varying_.clear();
    for (Index feature = 0; feature < features_; ++feature) {
      is_shared_[feature] = varies(feature) ? 0 : 1;
      if (is_shared_[feature] != 0) continue;
      for (Index first = 0; first < stride_; first += width_) {
        copy_values(&panels_[first * depth_ + feature * width_], width_,
                    &short_panels_[first * depth_ + std::ssize(varying_) * width_]);
      }
      varying_.push_back(feature);
    }
  }

  void read(Indices rows, Scalar* tile) override {
    const bool has_short_form = 2 * std::ssize(varying_) <= features_;
    for (Index first = 0; first < std::ssize(rows); first += kRegisterRows) {
      Group group = rows_.template dense_rows<kRegisterRows>(rows.subspan(first));
      prefetch_after(group);
      const bool is_short = has_short_form && agrees(group);
      if (is_short) shorten(group);
      const Index features = is_short ? std::ssize(varying_) : features_;
      const Scalar* panels = (is_short ? short_panels_ : panels_).data();
      Scalar* values = tile + first * stride_;
      width_ == kPanelWidth<Scalar> ? fold<kPanelPackets>(group, features, panels, values)
                                    : fold<1>(group, features, panels, values);
    }
  }

 private:
  // In spatial order, the next rows are nearly always the next ones in memory.
  void prefetch_after(const Group& group) const {
    constexpr Index kLine = 64 / kBytes<Scalar>;
    const Index size = kRegisterRows * features_;
    const Scalar* end = rows_.dense_row(std::ssize(rows_.squared_norms));
    if (end - group.back() < 2 * size) return;
    for (Index at = size; at < 2 * size; at += kLine) __builtin_prefetch(group.back() + at);
  }

  bool varies(Index feature) const {
    const P value = P::all(first_column_[feature]);
    P spread = P::zero();
    for (Index first = 0; first < stride_; first += width_) {
      const Scalar* line = &panels_[first * depth_ + feature * width_];
      for (Index at = 0; at < width_; at += P::kSize) {
        spread = max(spread, abs(P::load(line + at) - value));
      }
    }
    return (P::zero() - spread).negative_lanes() != 0;
  }

  // Returns whether the rows have the strip's value in every feature that its columns share.
  bool agrees(const Group& group) const {
    P mismatch = P::zero();
    for (Index at = 0; at < depth_; at += P::kSize) {
      const P value = P::load(first_column_ + at);
      P largest = P::zero();
      for (const Scalar* row : group) largest = max(largest, abs(P::load(row + at) - value));
      mismatch = multiply_add(largest, P::load(&is_shared_[at]), mismatch);
    }
    return (P::zero() - mismatch).negative_lanes() == 0;
  }

  void shorten(Group& group) {
    Scalar* to = short_rows_.data();
    for (const Index feature : varying_) {
#pragma GCC unroll 6
      for (Index row = 0; row < kRegisterRows; ++row) to[row * features_] = group[row][feature];
      ++to;
    }
    for (Index row = 0; row < kRegisterRows; ++row) group[row] = &short_rows_[row * features_];
  }

  template <Index kPackets>
  [[gnu::noinline, gnu::flatten]] void fold(const Group& group, Index features,
                                            const Scalar* panels, Scalar* tile) const {
    const Index stride = stride_;
    for (Index first = 0; first < stride; first += kPackets * P::kSize) {
      fold_dense<kRegisterRows, kPackets>(group.data(), features, panels + first * depth_, Step{},
                                          [=](Index row, Index column, P sums) {
                                            sums.store(tile + row * stride + first + column);
                                          });
    }
  }

  const View<Scalar>& rows_;
  const View<Scalar>& columns_;
  Index features_;
  Index depth_;
  Buffer<Scalar> panels_;
  Buffer<Scalar> short_panels_;  // of the varying features alone
  Buffer<Scalar> short_rows_;
  std::vector<Scalar> is_shared_;  // 1 for a feature in which all the columns agree
  std::vector<Index> varying_;
  const Scalar* first_column_ = nullptr;
  Index stride_ = 0;
  Index width_ = 0;  // of a panel
};

}  // namespace

template <class Scalar>
bool are_differences_accurate(const MetricSource<Scalar>& source) {
  const double length =
      std::sqrt(std::max(source.rows.largest_squared_norm, source.columns.largest_squared_norm));
  const double slope =
      source.metric == Metric::l1
          ? source.sensitivity.slope * std::sqrt(static_cast<double>(source.rows.features))
          : 2 * source.sensitivity.root_slope;
  return slope * length * kRoundoff<Scalar> <= kAllowedRounding<Scalar>;
}

template <class Scalar>
std::unique_ptr<MetricReader<Scalar>> difference_reader(const MetricSource<Scalar>& source,
                                                        TileShape shape) {
  if (source.metric == Metric::l1) {
    return std::make_unique<DifferenceReader<Scalar, AddAbsoluteDifference>>(source, shape);
  }
  return std::make_unique<DifferenceReader<Scalar, AddSquaredDifference>>(source, shape);
}

template bool are_differences_accurate(const MetricSource<float>&);
template bool are_differences_accurate(const MetricSource<double>&);
template std::unique_ptr<MetricReader<float>> difference_reader(const MetricSource<float>&,
                                                                TileShape);
template std::unique_ptr<MetricReader<double>> difference_reader(const MetricSource<double>&,
                                                                 TileShape);

}  // namespace mercer
