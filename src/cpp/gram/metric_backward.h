// The gradient of Σ G ⊙ M, where M is a tile of one metric. G holds the slopes (derivatives) of
// some sum with respect to the entries of M.
#pragma once

#include "gram/metrics.h"
#include "linalg/matrix_view.h"

namespace mercer {

// The rows of both arrays are tile_stride apart. Their number is rounded up to kSumGroupRows.
struct SlopeTile {
  Indices rows;
  Indices columns;
  const double* metrics;  // M
  double* slopes;         // G, which is zero in the unused lanes and is overwritten
};

// The slopes are added to these arrays, in the coordinates of the views. A null array is skipped.
//
// An angle has a single entry in `features`. It is the slope by log(s), where √s scales the last
// feature before the rows are given length 1. So have sequences, for which it is the slope by the
// logarithm of their comparison's scale.
struct MetricSlopes {
  double* features;  // Σ G ⊙ (one feature's term of M), for each feature
  double* rows;      // one line of features for each row of the tile
  double* columns;   // the same for each column; it is null exactly if `rows` is
};

// Each thread needs its own instance, because it holds working memory.
class MetricBackward {
 public:
  void add(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to, const Job& job);

 private:
  // Dense copies of some points, padded with zeros to whole packets and whole sum groups.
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

  void add_tanimoto(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to,
                    const Job& job);
  double from_angles(const MetricSource<double>& source, SlopeTile tile);
  void add_metric(const MetricSource<double>& source, SlopeTile tile, MetricSlopes to,
                  const Job& job);
  void add_by_products(double factor, SlopeTile tile, MetricSlopes to, const Job& job);

  template <class Term, bool kByRows>
  void add_by_terms(SlopeTile tile, MetricSlopes to);

  std::vector<double> distances_;   // squared, of a tile of angles
  std::vector<double> by_squares_;  // the slopes by x·x + z·z, of a tile of Tanimoto coefficients
  DensePoints rows_;
  DensePoints columns_;
  DensePoints row_slopes_;
  DensePoints column_slopes_;
};

}  // namespace mercer
