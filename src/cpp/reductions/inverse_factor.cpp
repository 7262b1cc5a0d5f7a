#include "reductions/inverse_factor.h"

#include <algorithm>
#include <cmath>

#include "linalg/triangular.h"
#include "reductions/store.h"

namespace mercer {
namespace {

// F's rows are copied this many columns at a time, so that the copy stays in cache.
constexpr Index kGatheredColumns = 256;

// An entry below this share of both k(x, x) and the ridge counts as zero. Its products soon become
// subnormal, and some processors are very slow on those.
constexpr double kNegligibleShare = 1e-18;

// One thread's working memory.
template <class Stored>
class BlockFactoriser {
 public:
  // Returns the lower triangle of R in these rows and columns.
  MatrixView<double> remainder(Block<double> K, MatrixView<Stored> F, std::span<const double> ridge,
                               Indices rows, const Job& job) {
    const Index size = std::ssize(rows);
    remainder_.resize(size * size);
    store<double>({K.source, take(K.rows, rows), take(K.columns, rows)}, Part::lower,
                  remainder_.data(), size, job);
    explained_.assign(size * size, 0);
    const MatrixView<Stored> explained = {explained_.data(), size, size, size, 1};
    for (Index left = 0; left < F.columns; left += kGatheredColumns) {
      const Index count = std::min(kGatheredColumns, F.columns - left);
      const auto part = gather_rows(F.some_columns(left, count), rows, gathered_);
      add_matrix_product(explained, part, part.transposed(), 1, Triangle::lower, job);
    }
    const MatrixView<double> R = {remainder_.data(), size, size, size, 1};
    for (Index row = 0; row < size; ++row) {
      const double negligible = kNegligibleShare * std::min(ridge[rows[row]], R(row, row));
      for (Index column = 0; column <= row; ++column) {
        const double entry = R(row, column) - explained(row, column);
        R(row, column) = std::abs(entry) < negligible ? 0 : entry;
      }
      R(row, row) = std::max(R(row, row), 0.0) + ridge[rows[row]];
    }
    return R;
  }

  // Writes the last `height` rows of L⁻¹, where R = L·Lᵀ. This overwrites R.
  void invert(MatrixView<double> R, Index height, Stored* entries, const Job& job) {
    inverse_.assign(R.rows * height, 0);
    const MatrixView<double> columns = {inverse_.data(), R.rows, height, height, 1};
    const MatrixView<double> own = columns.some_rows(R.rows - height, height);
    for (Index at = 0, row = R.rows - height; at < height; ++at, ++row) {
      own(at, at) = 1 / std::sqrt(R(row, row));
    }
    if (cholesky(R, job)) {
      for (Index at = 0; at < height; ++at) own(at, at) = 1;
      solve_triangular(R.transposed(), columns, Triangle::upper, job);
    }
    std::ranges::transform(inverse_, entries, [](double at) { return static_cast<Stored>(at); });
  }

 private:
  std::vector<double> remainder_;
  std::vector<double> inverse_;
  std::vector<Stored> explained_;
  std::vector<Stored> gathered_;
};

}  // namespace

template <class Stored>
void store_inverse_factor(Block<double> K, MatrixView<Stored> F, std::span<const double> ridge,
                          std::span<const SparseBlock> blocks, Stored* entries, const Job& job) {
  const Job alone = job.serial();
  const Job team = K.source.traits().calls_back ? alone : job;
  std::vector<BlockFactoriser<Stored>> factorisers(team.threads());
  team.parallel_for(std::ssize(blocks), [&](Index at, int thread) {
    const SparseBlock& block = blocks[at];
    BlockFactoriser<Stored>& own = factorisers[thread];
    own.invert(own.remainder(K, F, ridge, block.columns, alone), block.height,
               entries + block.offset, alone);
  });
}

template void store_inverse_factor(Block<double>, MatrixView<float>, std::span<const double>,
                                   std::span<const SparseBlock>, float*, const Job&);
template void store_inverse_factor(Block<double>, MatrixView<double>, std::span<const double>,
                                   std::span<const SparseBlock>, double*, const Job&);

}  // namespace mercer
