#include "spatial/near_gram.h"

#include "spatial/near_product.h"
#include "spatial/ordered_side.h"

namespace mercer {
namespace {

// A partly empty block of columns takes as long as a full one. So a group with fewer columns than
// this is cut afresh into full blocks, instead of along the tree's cuts.
constexpr Index kLeastFollowedColumns = 8 * kBlockSize;

struct NearParts {
  std::shared_ptr<const Program> program;
  std::shared_ptr<const Envelope> envelope;
  std::shared_ptr<const OrderedSide> rows;
  std::shared_ptr<const OrderedSide> columns;
  double error = 0;
};

template <class Scalar>
class SkippingProduct final : public NearProduct {
 public:
  SkippingProduct(const NearParts& parts, const Source<Scalar>& source)
      : parts_(parts), source_(source) {
    error = parts.error;
  }

  void add(Indices rows, const Weights& weights, Indices columns, double* sums,
           const Job& job) override {
    if (rows.empty() || columns.empty()) return;
    job.with_team([&](const Job& team) {
      if (!std::ranges::equal(columns, columns_)) {
        const RowGroup all = {.end = std::ssize(columns), .outputs = {}};
        blocked_columns_ = parts_.columns->blocked(columns, {&all, 1}, kLeastFollowedColumns, team);
        columns_.assign(columns.begin(), columns.end());
      }
      const BlockedList blocked_rows = parts_.rows->blocked(rows, weights.groups, 0, team);
      entries += add_near_product(source_, *parts_.envelope, blocked_rows, weights,
                                  blocked_columns_, error, sums, team);
    });
  }

 private:
  const NearParts& parts_;
  const Source<Scalar>& source_;
  // A solver takes many products on the same columns.
  std::vector<Index> columns_;
  BlockedList blocked_columns_;
};

template <class Scalar>
class NearSource final : public Source<Scalar> {
 public:
  NearSource(const NearParts& parts, std::unique_ptr<Source<Scalar>> plain)
      : plain_(std::move(plain)), product_(parts, *plain_) {}

  SourceTraits traits() const override { return plain_->traits(); }
  NearProduct* near() const override { return &product_; }

  std::unique_ptr<TileReader<Scalar>> reader(TileShape shape, const Job& job) const override {
    return plain_->reader(shape, job);
  }

 private:
  std::unique_ptr<Source<Scalar>> plain_;
  mutable SkippingProduct<Scalar> product_;
};

class NearGram final : public Gram {
 public:
  explicit NearGram(NearParts parts)
      : parts_(std::move(parts)),
        plain_(parts_.program, parts_.rows->points(), parts_.columns->points(),
               Distances::by_differences) {}

  const NearParts& parts() const { return parts_; }

  Index rows() const override { return plain_.rows(); }
  Index columns() const override { return plain_.columns(); }
  bool is_symmetric() const override { return plain_.is_symmetric(); }

  std::shared_ptr<Gram> transposed() const override {
    NearParts parts = parts_;
    std::swap(parts.rows, parts.columns);
    return std::make_shared<NearGram>(std::move(parts));
  }

  std::unique_ptr<Source<double>> float64_source(const Job& job) const override {
    return std::make_unique<NearSource<double>>(parts_, plain_.float64_source(job));
  }

  std::unique_ptr<Source<float>> float32_source(const Job& job) const override {
    auto plain = plain_.float32_source(job);
    return plain ? std::make_unique<NearSource<float>>(parts_, std::move(plain)) : nullptr;
  }

 private:
  NearParts parts_;
  ComputedGram plain_;
};

const NearParts& parts_of(const Submatrix& matrix) {
  const auto* near = dynamic_cast<const NearGram*>(matrix.gram.get());
  require(near != nullptr, "This needs a near Gram.");
  return near->parts();
}

}  // namespace

Submatrix near_gram(const Submatrix& matrix, const std::shared_ptr<const Envelope>& envelope,
                    const Job& job) {
  const auto& gram = dynamic_cast<const ComputedGram&>(*matrix.gram);
  const Frames frames = near_frames(gram.row_side());
  NearParts parts = {std::make_shared<Program>(gram.program()), envelope, nullptr, nullptr};
  job.with_team([&](const Job& team) {
    const auto ordered = [&](const Side& side, Indices points) {
      return std::make_shared<OrderedSide>(*envelope, side, points, frames, team);
    };
    parts.rows = ordered(gram.row_side(), matrix.rows);
    parts.columns =
        matrix.is_symmetric() ? parts.rows : ordered(gram.column_side(), matrix.columns);
  });
  return {std::make_shared<NearGram>(parts), parts.rows->ranks(), parts.columns->ranks()};
}

double near_bytes(const Submatrix& matrix, const Envelope& envelope) {
  // A point has its coordinates twice, a view in each precision, and some indices and norms.
  auto bytes = static_cast<double>(2 * envelope.axis_count() * kBytes<float> + 12 * kBytes<Index>);
  for (const auto& frame :
       near_frames(dynamic_cast<const ComputedGram&>(*matrix.gram).row_side())) {
    const Index indices = frame->sparse ? 2 * kBytes<FeatureIndex> : 0;
    bytes += frame->row_length * static_cast<double>(kBytes<float> + kBytes<double> + indices);
  }
  return bytes * static_cast<double>(matrix.rows.size() +
                                     (matrix.is_symmetric() ? 0 : matrix.columns.size()));
}

Submatrix with_error(const Submatrix& near, double error) {
  require(error >= 0 && error < kInfinity, "The allowed error must be finite, and not negative.");
  NearParts parts = parts_of(near);
  parts.error = error;
  return {std::make_shared<NearGram>(std::move(parts)), near.rows, near.columns};
}

const Envelope& envelope_of(const Submatrix& near) { return *parts_of(near).envelope; }

const Coordinates& row_coordinates(const Submatrix& near) {
  return parts_of(near).rows->coordinates();
}

Partition neighbourhoods(const Submatrix& near, Indices points, Index size, std::uint64_t seed,
                         const Job& job) {
  return parts_of(near).rows->partition(points, {size, std::numeric_limits<Index>::max(), seed},
                                        job);
}

double kernel_bound(const Submatrix& near) { return envelope_of(near).largest(); }

}  // namespace mercer
