// The Gram matrix of a native kernel. Its entries are computed from the points when they are read.
#pragma once

#include "gram/gram.h"
#include "kernel/program.h"
#include "points/points.h"

namespace mercer {

template <class Scalar>
struct MetricSource;

// A side holds the same rows once for each of a program's spaces.
using Side = std::vector<std::shared_ptr<const Points>>;

// Returns the rows of the input that some points stand for.
std::vector<Index> input_rows(const Points& points, Indices some);

// Returns an upper bound on the size of a metric.
template <class Scalar>
double largest_metric(const MetricSource<Scalar>& source);

// Products are the faster way to a distance, unless most pairs of points are close.
enum class Distances : std::uint8_t { by_products, by_differences };

// The two sides share a frame in each space.
class ComputedGram final : public Gram {
 public:
  ComputedGram(std::shared_ptr<const Program> program, Side rows, Side columns,
               Distances distances = Distances::by_products);

  Index rows() const override { return rows_[0]->size(); }
  Index columns() const override { return columns_[0]->size(); }
  bool is_symmetric() const override { return rows_ == columns_; }
  std::shared_ptr<Gram> transposed() const override;
  std::unique_ptr<Source<double>> float64_source(const Job& job) const override;
  std::unique_ptr<Source<float>> float32_source(const Job& job) const override;

  const Program& program() const { return *program_; }
  const Side& row_side() const { return rows_; }
  const Side& column_side() const { return columns_; }

  // Returns whether the rows in some space are strings or series.
  bool has_sequences() const;

  // Returns one source for each of the program's measures.
  std::vector<MetricSource<double>> metrics(const Job& job) const;

 private:
  std::shared_ptr<const Program> program_;
  Side rows_;
  Side columns_;
  Distances distances_;
};

std::shared_ptr<Gram> computed_gram(std::shared_ptr<const Program> program, Side rows,
                                    Side columns);

}  // namespace mercer
