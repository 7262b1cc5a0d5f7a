#include "linalg/sparse_blocks.h"

#include <algorithm>

#include "linalg/matrix_product.h"

namespace mercer {
namespace {

// The blocks' products may overlap. So the threads compute about this many numbers of them, and one
// thread then adds those up in order.
constexpr Index kBatchEntries = Index{1} << 20;

}  // namespace

template <class Scalar, class Stored>
void add_sparse_product(MatrixView<Scalar> sums, std::span<const SparseBlock> blocks,
                        Stored* entries, bool is_transposed, MatrixView<Scalar> V, const Job& job) {
  const auto outputs_of = [&](const SparseBlock& block) {
    return is_transposed ? block.columns : block.rows();
  };
  std::vector<std::vector<Scalar>> inputs(job.threads());
  std::vector<Scalar> products;
  const Job alone = job.serial();
  job.with_team([&](const Job& team) {
    while (!blocks.empty()) {
      std::vector<Index> starts = {0};
      while (starts.size() <= blocks.size() && starts.back() < kBatchEntries) {
        const Index outputs = std::ssize(outputs_of(blocks[starts.size() - 1]));
        starts.push_back(starts.back() + outputs * V.columns);
      }
      const auto batch = blocks.first(starts.size() - 1);
      products.assign(starts.back(), 0);
      team.parallel_for(std::ssize(batch), [&](Index at, int thread) {
        const SparseBlock& block = batch[at];
        const MatrixView<Stored> B = {entries + block.offset, block.height, block.width(), 1,
                                      block.height};
        const MatrixView<Stored> A = is_transposed ? B.transposed() : B;
        const Indices rows = is_transposed ? block.rows() : block.columns;
        add_matrix_product<Scalar>({products.data() + starts[at], A.rows, V.columns, V.columns, 1},
                                   A, gather_rows(V, rows, inputs[thread]), 1, Triangle::both,
                                   alone);
      });
      const Scalar* product = products.data();
      for (const SparseBlock& block : batch) {
        for (const Index row : outputs_of(block)) {
          for (Index column = 0; column < V.columns; ++column) sums(row, column) += *product++;
        }
      }
      blocks = blocks.subspan(batch.size());
    }
  });
}

template void add_sparse_product(MatrixView<float>, std::span<const SparseBlock>, float*, bool,
                                 MatrixView<float>, const Job&);
template void add_sparse_product(MatrixView<double>, std::span<const SparseBlock>, float*, bool,
                                 MatrixView<double>, const Job&);
template void add_sparse_product(MatrixView<double>, std::span<const SparseBlock>, double*, bool,
                                 MatrixView<double>, const Job&);

}  // namespace mercer
