// The kernel matrix of a dual problem, by position, read through the row cache if that is faster.
//
// Cached and fresh values have the same bits and go through the same sums, so what happens to be
// cached never changes a result.
#pragma once

#include "gram/gram.h"
#include "svm/row_cache.h"

namespace mercer {

// An entry that costs less than this is faster to compute again than to store and read back.
inline constexpr double kMinCachedCost = 64;

// From this cost, computing Kᵢⱼ is slower than reading Kⱼᵢ from another row of the cache.
inline constexpr double kMinMirroredCost = 1000;

template <class Scalar>
bool should_cache(const Source<Scalar>& source, const SolverSettings& settings) {
  if (settings.caching != Caching::automatic) return settings.caching == Caching::always;
  return source.traits().entry_cost >= kMinCachedCost;
}

template <class Scalar>
class KernelRows {
 public:
  KernelRows(const Source<Scalar>& source, const Variables& variables,
             const SolverSettings& settings, Effort& effort, const Job& job);

  // Writes K[positions, positions].
  void store_block(Indices positions, Index active, Scalar* block, Index stride);

  // Returns |Kᵢᵢ| for every position.
  std::vector<double> absolute_diagonal();

  // sums[begin:end] += K[positions, begin:end]ᵀ · weights.
  void add_rows(Indices positions, std::span<const double> weights, Index begin, Index end,
                Index active, double* sums);

  // Marks a variable that is not expected to move soon, so that its row is evicted first.
  void demote(Index position);

  void drop_cache() { cache_.reset(); }

  void swap(const Swaps& swaps);

 private:
  void compute_block(Indices positions, Scalar* block, Index stride);
  void cache_whole_rows(Indices positions, Index active);
  std::vector<Index> note_moves(Indices positions);
  void fill_by_symmetry(Indices positions, Index active);
  void count_entries(Indices positions, Index begin, Index end);

  const Source<Scalar>& source_;
  const Variables& variables_;
  Effort& effort_;
  const Job& job_;
  std::unique_ptr<RowCache<Scalar>> cache_;  // null if a cache would not save time
  std::vector<Index> all_positions_;
  std::vector<float> spent_;  // by id, the cost of an entry times the moves so far
  std::vector<Scalar> fresh_block_;
};

}  // namespace mercer
