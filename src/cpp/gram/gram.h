// The lazy matrix K[i, j] = k(xᵢ, zⱼ), as every algorithm sees it.
//
// A Gram says what the matrix is. A Source is that matrix in one precision. A TileReader is one
// thread's working memory for reading a Source.
#pragma once

#include <memory>

#include "base/threads.h"
#include "gram/weights.h"

namespace mercer {

struct TileShape {
  Index rows;     // whole sum groups
  Index columns;  // whole panels, or one packet
};

template <class Scalar>
class TileReader {
 public:
  virtual ~TileReader() = default;

  // Starts a strip of columns. The caller keeps the indices alive while it reads the strip.
  virtual void set_columns(Indices columns) = 0;

  // Returns K[rows, columns], which stays valid until the next call.
  virtual const Scalar* read(Indices rows) = 0;
};

struct SourceTraits {
  TileShape tile;                // the largest tile that suits the source
  double entry_cost;             // roughly, in dense multiply-adds
  double magnitude = kInfinity;  // an upper bound on |K|
  bool calls_back = false;       // it calls Python, so only the calling thread may read it

  // Its time goes on single entries and not on packing. So strips may be narrow, which shares the
  // work evenly and computes little beside a diagonal.
  bool is_pairwise = false;
};

template <class Scalar>
class LinearProduct;

// A product that skips negligible terms. It serves one caller at a time.
class NearProduct {
 public:
  virtual ~NearProduct() = default;

  // sums += K[rows, columns]ᵀ·W.
  virtual void add(Indices rows, const Weights& weights, Indices columns, double* sums,
                   const Job& job) = 0;

  double error = 0;   // the terms that one sum leaves out add up to at most this
  Index entries = 0;  // counts those that it has computed
};

template <class Scalar>
class Source {
 public:
  virtual ~Source() = default;
  virtual SourceTraits traits() const = 0;

  // A reader checks `job` if one tile can take long.
  virtual std::unique_ptr<TileReader<Scalar>> reader(TileShape shape, const Job& job) const = 0;

  // Returns null unless the kernel is a sum of dot products and a constant.
  virtual const LinearProduct<Scalar>* linear() const { return nullptr; }

  // Returns null unless the source is that of a near Gram.
  virtual NearProduct* near() const { return nullptr; }
};

// A rectangle of a source: K[rows, columns].
template <class Scalar>
struct Block {
  const Source<Scalar>& source;
  Indices rows;
  Indices columns;
  bool is_symmetric = false;  // a product may then compute only one triangle
};

// A source borrows from its Gram, and a reader from its source.
class Gram {
 public:
  virtual ~Gram() = default;

  virtual Index rows() const = 0;
  virtual Index columns() const = 0;
  virtual std::shared_ptr<Gram> transposed() const = 0;

  // Returns whether K[i, j] and K[j, i] are known to have the same bits.
  virtual bool is_symmetric() const { return false; }

  virtual std::unique_ptr<Source<double>> float64_source(const Job& job) const = 0;

  // Returns null if float32 would be no faster, or lacks the range or the accuracy.
  virtual std::unique_ptr<Source<float>> float32_source(const Job&) const { return nullptr; }
};

}  // namespace mercer
