#include "svm/kernel_rows.h"

#include "gram/sweep.h"
#include "reductions/product.h"
#include "reductions/store.h"

namespace mercer {
namespace {

constexpr double kMaxLinearRowsPerCost = 4;
constexpr Index kRowsPerTask = 32;

// Keeping an entry costs about this much, to fault in its memory, write it, and follow shrinking.
constexpr float kKeepingCost = 500;

// This is a source over positions, whose strips are runs of consecutive columns. It computes only
// the rows that the cache lacks, and fills those that the cache has reserved room for.
template <class Scalar>
class CachedSource final : public Source<Scalar> {
 public:
  CachedSource(const Source<Scalar>& source, Indices gram_rows, RowCache<Scalar>& cache,
               const Job& job)
      : source_(source), gram_rows_(gram_rows), cache_(cache), job_(job) {}

  SourceTraits traits() const override { return source_.traits(); }

  std::unique_ptr<TileReader<Scalar>> reader(TileShape shape, const Job&) const override {
    return std::make_unique<Reader>(*this, shape);
  }

 private:
  class Reader final : public TileReader<Scalar> {
   public:
    Reader(const CachedSource& source, TileShape shape)
        : fresh_(source.source_.reader(shape, source.job_)),
          gram_rows_(source.gram_rows_),
          cache_(source.cache_),
          job_(source.job_),
          tile_(shape.rows * shape.columns) {
      std::fill_n(tile_.data(), shape.rows * shape.columns, Scalar{0});
    }

    void set_columns(Indices columns) override {
      begin_ = columns.front();
      width_ = std::ssize(columns);
      packed_ = false;
    }

    const Scalar* read(Indices positions) override {
      const Index stride = tile_stride<Scalar>(width_);
      const Scalar* fresh = compute_missing(positions);
      const bool is_mixed = missing_.size() < positions.size();
      const Scalar* from = fresh;
      Scalar* to = tile_.data();
      for (const Index position : positions) {
        if (is_cached(position)) {
          cache_.read(position, begin_, width_, to);
        } else {
          if (is_mixed) copy_values(from, width_, to);
          if (cache_.is_growing(position)) cache_.write(position, begin_, width_, from);
          if (begin_ == 0) job_.check();  // each row may wait for a fresh huge page
          from += stride;
        }
        to += stride;
      }
      return is_mixed ? tile_.data() : fresh;
    }

   private:
    bool is_cached(Index position) const { return cache_.length(position) >= begin_ + width_; }

    const Scalar* compute_missing(Indices positions) {
      missing_.clear();
      for (const Index position : positions) {
        if (!is_cached(position)) missing_.push_back(gram_rows_[position]);
      }
      if (missing_.empty()) return tile_.data();
      if (!std::exchange(packed_, true)) fresh_->set_columns(gram_rows_.subspan(begin_, width_));
      return fresh_->read(missing_);
    }

    std::unique_ptr<TileReader<Scalar>> fresh_;
    Indices gram_rows_;
    RowCache<Scalar>& cache_;
    const Job& job_;
    Buffer<Scalar> tile_;
    std::vector<Index> missing_;
    Index begin_ = 0;
    Index width_ = 0;
    bool packed_ = false;
  };

  const Source<Scalar>& source_;
  Indices gram_rows_;
  RowCache<Scalar>& cache_;
  const Job& job_;
};

}  // namespace

template <class Scalar>
KernelRows<Scalar>::KernelRows(const Source<Scalar>& source, const Variables& variables,
                               const SolverSettings& settings, Effort& effort, const Job& job)
    : source_(source), variables_(variables), effort_(effort), job_(job) {
  // A linear product needs no rows, but each round's block would be computed anew. With so many
  // features, the whole matrix costs less than those blocks.
  const bool is_wide =
      kMaxLinearRowsPerCost * source.traits().entry_cost >= static_cast<double>(variables.size());
  if (should_cache(source, settings) && (source.linear() == nullptr || is_wide)) {
    cache_ = std::make_unique<RowCache<Scalar>>(variables.size(), settings.cache_bytes,
                                                settings.spare_chunks);
    all_positions_ = all_indices(variables.size());
    spent_.assign(variables.size(), settings.caching == Caching::always ? kKeepingCost : 0);
  }
}

template <class Scalar>
void KernelRows<Scalar>::compute_block(Indices positions, Scalar* block, Index stride) {
  const std::vector<Index> rows = take(variables_.row, positions);
  store<Scalar>({source_, rows, rows}, Part::symmetric, block, stride, job_);
  effort_.entries_computed += std::ssize(rows) * std::ssize(rows);
}

template <class Scalar>
void KernelRows<Scalar>::count_entries(Indices positions, Index begin, Index end) {
  for (const Index position : positions) {
    const Index cached_end = cache_ ? std::clamp(cache_->length(position), begin, end) : begin;
    effort_.entries_from_cache += cached_end - begin;
    effort_.entries_computed += end - cached_end;
  }
}

// A callback is so expensive that no entry should be asked for twice, once for a block and again
// for a row. So its blocks are cut from whole rows.
template <class Scalar>
void KernelRows<Scalar>::cache_whole_rows(Indices positions, Index active) {
  cache_->reserve(positions, 0, variables_.size(), active);
  std::vector<Index> growing(positions.begin(), positions.end());
  std::erase_if(growing, [&](Index position) { return !cache_->is_growing(position); });
  count_entries(growing, 0, variables_.size());
  const CachedSource<Scalar> cached(source_, variables_.row, *cache_, job_);
  sweep<Scalar>({cached, growing, all_positions_}, Cover::any_order, job_, [](const auto&) {});
  cache_->commit(growing);
}

template <class Scalar>
void KernelRows<Scalar>::store_block(Indices positions, Index active, Scalar* block, Index stride) {
  if (!cache_) return compute_block(positions, block, stride);
  if (source_.traits().calls_back) cache_whole_rows(positions, active);

  const Index size = std::ssize(positions);
  std::vector<Index> cached;
  std::vector<Index> missing;
  for (Index member = 0; member < size; ++member) {
    (cache_->length(positions[member]) >= active ? cached : missing).push_back(member);
  }
  if (cached.empty()) return compute_block(positions, block, stride);

  const Index fresh = std::ssize(missing);
  fresh_block_.resize(fresh * fresh);
  compute_block(take(positions, missing), fresh_block_.data(), fresh);
  effort_.entries_from_cache += size * size - fresh * fresh;
  job_.for_each(std::ssize(cached), kRowsPerTask, [&](Index index) {
    const Index member = cached[index];
    Scalar* row = block + member * stride;
    cache_->gather(positions[member], positions, row);
  });
  job_.for_each(fresh, kRowsPerTask, [&](Index index) {
    Scalar* row = block + missing[index] * stride;
    for (Index other = 0; other < fresh; ++other) {
      row[missing[other]] = fresh_block_[index * fresh + other];
    }
    for (const Index member : cached) row[member] = block[member * stride + missing[index]];
  });
}

template <class Scalar>
std::vector<double> KernelRows<Scalar>::absolute_diagonal() {
  std::vector<Scalar> values(variables_.size());
  store_diagonal<Scalar>({source_, variables_.row, variables_.row}, values.data(), job_);
  std::vector<double> sizes(values.size());
  std::ranges::transform(values, sizes.begin(), [](Scalar value) { return std::abs(value); });
  return sizes;
}

// Returns the positions whose rows are worth caching. Most variables move only a few times, so a
// row is kept once computing it has cost as much as keeping it would.
template <class Scalar>
std::vector<Index> KernelRows<Scalar>::note_moves(Indices positions) {
  const auto cost = static_cast<float>(source_.traits().entry_cost);
  std::vector<Index> kept;
  for (const Index position : positions) {
    float& spent = spent_[variables_.id[position]];
    spent += cost;
    if (spent >= kKeepingCost) kept.push_back(position);
  }
  return kept;
}

// Fills the new rows that have room, computing only the columns whose own rows are not cached.
template <class Scalar>
void KernelRows<Scalar>::fill_by_symmetry(Indices positions, Index active) {
  std::vector<Index> empty(positions.begin(), positions.end());
  std::erase_if(empty, [&](Index at) { return cache_->length(at) > 0 || !cache_->is_growing(at); });
  std::vector<Index> known;
  std::vector<Index> unknown;
  for (Index at = 0; at < active; ++at)
    (cache_->length(at) >= active ? known : unknown).push_back(at);

  // The few new rows are the side that is packed.
  const std::vector<Index> rows = take(variables_.row, unknown);
  const std::vector<Index> columns = take(variables_.row, empty);
  sweep<Scalar>({source_, rows, columns}, Cover::any_order, job_, [&](const Tile<Scalar>& tile) {
    for (Index column = 0; column < tile.columns; ++column) {
      if (tile.first_row == 0) job_.check();  // as in CachedSource
      for (Index row = 0; row < tile.rows; ++row) {
        cache_->set(empty[tile.first_column + column], unknown[tile.first_row + row],
                    tile.row(row)[column]);
      }
    }
  });
  job_.parallel_for(ceil_div(std::ssize(known), kRowsPerTask), [&](Index task, int) {
    const Index end = std::min((task + 1) * kRowsPerTask, std::ssize(known));
    for (const Index position : empty) {
      for (Index at = task * kRowsPerTask; at < end; ++at) {
        cache_->set(position, known[at], cache_->value(known[at], position));
      }
    }
  });
  cache_->commit(empty);
  effort_.entries_computed += std::ssize(empty) * std::ssize(unknown);
  effort_.entries_from_cache -= std::ssize(empty) * std::ssize(unknown);  // they are read next
}

template <class Scalar>
void KernelRows<Scalar>::add_rows(Indices positions, std::span<const double> weights, Index begin,
                                  Index end, Index active, double* sums) {
  if (cache_) {
    cache_->reserve(note_moves(positions), begin, end, active);
    const SourceTraits traits = source_.traits();
    if (begin == 0 && traits.entry_cost >= kMinMirroredCost && !traits.calls_back) {
      fill_by_symmetry(positions, end);
    }
  }
  count_entries(positions, begin, end);
  if (cache_) {
    const CachedSource<Scalar> cached(source_, variables_.row, *cache_, job_);
    const Indices columns = Indices(all_positions_).subspan(begin, end - begin);
    add_product<Scalar>({cached, positions, columns}, weights, sums + begin, job_);
    cache_->commit(positions);
  } else {
    const std::vector<Index> rows = take(variables_.row, positions);
    const Indices columns = Indices(variables_.row).subspan(begin, end - begin);
    add_product<Scalar>({source_, rows, columns}, weights, sums + begin, job_);
  }
}

template <class Scalar>
void KernelRows<Scalar>::demote(Index position) {
  if (cache_) cache_->demote(position);
}

template <class Scalar>
void KernelRows<Scalar>::swap(const Swaps& swaps) {
  if (cache_) cache_->swap(swaps, job_);
}

template class KernelRows<float>;
template class KernelRows<double>;

}  // namespace mercer
