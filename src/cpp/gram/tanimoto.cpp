#include "gram/tanimoto.h"

#include "simd/block_sizes.h"
#include "simd/population_count.h"

namespace mercer {
namespace {

constexpr double kBitWordCost = 2;

// If both squared norms are below this, their terms may have underflowed.
template <class Scalar>
constexpr Scalar kTinySquares = static_cast<Scalar>(std::is_same_v<Scalar, float> ? 1e-25 : 1e-280);

// This reads x·z from views of bits. Its strip has a line for each word, with a lane for each
// column.
template <class Scalar>
class SharedBitsReader final : public MetricReader<Scalar> {
 public:
  SharedBitsReader(const MetricSource<Scalar>& source, TileShape shape)
      : source_(source),
        places_(ceil_div(source.columns.features, BitWord::kBits)),
        lines_(places_ * round_up(shape.columns, kBitLanes)),
        counts_(round_up(shape.columns, kBitLanes)) {}

  void set_columns(Indices columns) override {
    stride_ = tile_stride<Scalar>(std::ssize(columns));
    width_ = round_up(stride_, kBitLanes);
    std::fill_n(lines_.data(), places_ * width_, 0U);
    for (Index column = 0; column < std::ssize(columns); ++column) {
      for (const BitWord word : source_.columns.bit_rows[columns[column]]) {
        lines_[word.place * width_ + column] = word.bits;
      }
    }
  }

  void read(Indices rows, Scalar* tile) override {
    for (const Index row : rows) {
      count_(source_.rows.bit_rows[row], lines_.data(), width_, counts_.data());
      tile = std::transform(counts_.data(), counts_.data() + stride_, tile,
                            [](std::int32_t count) { return static_cast<Scalar>(count); });
    }
  }

 private:
  const MetricSource<Scalar>& source_;
  SharedBitCounter count_ = shared_bit_counter();
  Index places_;
  Buffer<std::uint32_t> lines_;
  Buffer<std::int32_t> counts_;
  Index stride_ = 0;
  Index width_ = 0;
};

double largest_value(const Points& points, Index point) {
  double largest = 0;
  points.input().for_each_nonzero(points.input_row(point), [&](Index feature, double value) {
    largest = std::max(largest, std::abs(value * points.scaling().factor(feature)));
  });
  return largest;
}

// The denominator is at least half of x·x + z·z, so nothing cancels.
template <class Value>
Value tanimoto_of(Value product, Value squares) {
  return product / (squares - product);
}

template <class Scalar>
class TanimotoReader final : public MetricReader<Scalar> {
  using P = Packet<Scalar>;

 public:
  TanimotoReader(const MetricSource<Scalar>& source, TileShape shape, const Job& job)
      : source_(source.with_metric(Metric::dot)),
        has_bits_(!source.rows.bit_rows.empty()),
        products_(has_bits_ ? std::make_unique<SharedBitsReader<Scalar>>(source_, shape)
                            : source_.reader(shape, job)) {}

  void set_columns(Indices columns) override {
    products_->set_columns(columns);
    squares_ = take<Scalar>(source_.columns.squared_norms, columns);
    tiny_columns_.clear();
    for (Index column = 0; column < std::ssize(columns); ++column) {
      if (squares_[column] >= kTinySquares<Scalar>) continue;
      tiny_columns_.push_back({column, tiny_point(source_.column_points, columns[column])});
    }
    squares_.resize(tile_stride<Scalar>(std::ssize(columns)), 1);
  }

  void read(Indices rows, Scalar* tile) override {
    products_->read(rows, tile);
    const Scalar* across = squares_.data();
    const Index stride = std::ssize(squares_);
    for (const Index row : rows) {
      const Scalar down = source_.rows.squared_norms[row];
      for (Index at = 0; at < stride; at += P::kSize) {
        tanimoto_of(P::load(tile + at), P::all(down) + P::load(across + at)).store(tile + at);
      }
      if (down < kTinySquares<Scalar> && !tiny_columns_.empty()) {
        const TinyPoint point = tiny_point(source_.row_points, row);
        for (const auto& [column, other] : tiny_columns_) {
          tile[column] = static_cast<Scalar>(rescaled(point, other));
        }
      }
      tile += stride;
    }
  }

 private:
  // A point that is empty, or whose values are too small to be squared.
  struct TinyPoint {
    Index point;
    double largest;
  };

  TinyPoint tiny_point(const Points& points, Index point) const {
    return {point, has_bits_ ? 0 : largest_value(points, point)};
  }

  // A common factor does not change the coefficient, so the largest value is made 1.
  double rescaled(TinyPoint down, TinyPoint across) const {
    if (down.largest == 0 || across.largest == 0) return down.largest == across.largest ? 1 : 0;
    const Points& a = source_.row_points;
    const Points& b = source_.column_points;
    const double largest = std::max(down.largest, across.largest);
    double product = 0;
    double squares = 0;
    for_each_pair(a.input(), a.input_row(down.point), b.input(), b.input_row(across.point),
                  [&](Index feature, double x, double z) {
                    const double u = x * a.scaling().factor(feature) / largest;
                    const double v = z * a.scaling().factor(feature) / largest;
                    product += u * v;
                    squares += u * u + v * v;
                  });
    return tanimoto_of(product, squares);
  }

  MetricSource<Scalar> source_;
  bool has_bits_;
  std::unique_ptr<MetricReader<Scalar>> products_;
  std::vector<Scalar> squares_;  // of the columns
  std::vector<std::pair<Index, TinyPoint>> tiny_columns_;
};

}  // namespace

template <class Scalar>
std::unique_ptr<MetricReader<Scalar>> tanimoto_reader(const MetricSource<Scalar>& source,
                                                      TileShape shape, const Job& job) {
  return std::make_unique<TanimotoReader<Scalar>>(source, shape, job);
}

template std::unique_ptr<MetricReader<float>> tanimoto_reader(const MetricSource<float>&, TileShape,
                                                              const Job&);
template std::unique_ptr<MetricReader<double>> tanimoto_reader(const MetricSource<double>&,
                                                               TileShape, const Job&);

double bit_count_cost(const Frame& frame, Index features) {
  const auto words = static_cast<double>(ceil_div(features, BitWord::kBits));
  return kBitWordCost * std::min(frame.row_length, words);
}

}  // namespace mercer
