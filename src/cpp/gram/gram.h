// The lazy matrix K[i, j] = k(xᵢ, zⱼ), as every algorithm sees it.
//
// A Gram says what the matrix is. A Source is that matrix in one precision. A TileReader is one
// thread's working memory for reading a Source.
#pragma once

#include <memory>

#include "base/threads.h"

namespace mercer {

struct TileShape {
  Index rows;     // whole sum groups
  Index columns;  // whole panels, or one packet
};

template <class Scalar>
class TileReader {
 public:
  virtual ~TileReader() = default;

  // Starts a strip. The indices outlive it.
  virtual void set_columns(Indices columns) = 0;

  // K[rows, columns], valid until the next call.
  virtual const Scalar* read(Indices rows) = 0;
};

struct SourceTraits {
  TileShape tile;                // the largest that suits it
  double entry_cost;             // roughly, in dense multiply-adds
  double magnitude = kInfinity;  // an upper bound on |K|
  bool calls_back = false;       // into the caller's code, so only the calling thread may read it
};

template <class Scalar>
class LinearProduct;

template <class Scalar>
class Source {
 public:
  virtual ~Source() = default;
  virtual SourceTraits traits() const = 0;
  virtual std::unique_ptr<TileReader<Scalar>> reader(TileShape shape) const = 0;

  // Null unless the kernel is a sum of dot products and a constant.
  virtual const LinearProduct<Scalar>* linear() const { return nullptr; }
};

// A rectangle of a source: K[rows, columns].
template <class Scalar>
struct Block {
  const Source<Scalar>& source;
  Indices rows;
  Indices columns;
};

// A source borrows from its Gram, and a reader from its source.
class Gram {
 public:
  virtual ~Gram() = default;

  virtual Index rows() const = 0;
  virtual Index columns() const = 0;
  virtual std::shared_ptr<Gram> transposed() const = 0;

  // Whether K[i, j] and K[j, i] are known to have the same bits.
  virtual bool is_symmetric() const { return false; }
  virtual bool calls_back() const { return false; }

  virtual std::unique_ptr<Source<double>> float64_source(const Job& job) const = 0;

  // Null where float32 would gain nothing, or lacks the range.
  virtual std::unique_ptr<Source<float>> float32_source(const Job&) const { return nullptr; }
};

}  // namespace mercer
