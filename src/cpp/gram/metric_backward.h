// The gradient of Σ G ⊙ M, for a tile M of one metric and the slopes G by its entries.
#pragma once

#include "gram/metrics.h"
#include "linalg/matrix_view.h"

namespace mercer {

// Its lines are tile_stride apart. Both arrays have room for whole sum groups of rows.
struct SlopeTile {
  Indices rows;
  Indices columns;
  const double* metrics;  // M
  double* slopes;         // G, which is zero in the unused lanes and is overwritten
};

// Where the slopes are added, in the coordinates of the views. A null pointer asks for nothing.
struct MetricSlopes {
  double* features;  // Σ G ⊙ (one feature's term of M), for each feature
  double* rows;      // one line of features for each row of the tile
  double* columns;   // the same for each column; it is null exactly if `rows` is
};

// It holds one thread's working memory.
class MetricBackward {
 public:
  void add(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to, const Job& job);

 private:
  // Dense copies of some points, with zeros up to whole packets and whole sum groups.
  class DensePoints {
   public:
    void reset(Index count, Index features);
    void gather(const View<double>& view, Indices points);
    void add_to(double* lines) const;
    MatrixView<double> matrix() { return {values_.data(), count_, features_, stride_, 1}; }
    double* line(Index point) { return values_.data() + point * stride_; }

   private:
    std::vector<double> values_;
    Index count_ = 0;
    Index features_ = 0;
    Index stride_ = 0;
  };

  void add_by_products(double factor, SlopeTile tile, MetricSlopes to, const Job& job);

  template <class Term, bool kByRows>
  void add_by_terms(SlopeTile tile, MetricSlopes to);

  DensePoints rows_;
  DensePoints columns_;
  DensePoints row_slopes_;
  DensePoints column_slopes_;
};

}  // namespace mercer
