// Kernel rows of a dual problem, in a bounded amount of memory.
//
// Rows and columns are positions, as in Variables. A cached row holds its first `length` columns,
// and shrinking keeps the active columns first. Rows are stored in pages of a fixed size, so short
// rows take little room and memory does not fragment.
#pragma once

#include <algorithm>
#include <list>
#include <mutex>

#include "base/buffer.h"
#include "svm/variables.h"

namespace mercer {

// This holds the memory of finished caches for later ones. Faulting in new memory for each pair of
// classes would take a large part of a fit. Threads may share it.
class SpareChunks {
 public:
  static constexpr Index kChunkBytes = Index{4} << 20;

  Buffer<std::byte> take();
  void give(Buffer<std::byte> chunk) noexcept;

 private:
  std::mutex mutex_;
  std::vector<Buffer<std::byte>> chunks_;
  Index made_ = 0;
};

template <class Scalar>
class RowCache {
 public:
  RowCache(Index size, Index bytes, SpareChunks* spare = nullptr);
  RowCache(const RowCache&) = delete;
  RowCache& operator=(const RowCache&) = delete;
  ~RowCache();

  Index length(Index position) const { return rows_[position].length; }

  Scalar value(Index position, Index column) const { return *address(rows_[position], column); }
  void set(Index position, Index column, Scalar value) {
    *address(rows_[position], column) = value;
  }

  // Makes room, as far as it can, for these rows to grow to `end` columns, and marks them as just
  // used. Only rows that already reach `begin` can grow. Columns from `active` on are the first
  // to be given up.
  void reserve(Indices positions, Index begin, Index end, Index active);

  // Returns whether `reserve` found room. The caller writes the new columns, and then calls
  // `commit`.
  bool is_growing(Index position) const { return rows_[position].reserved > length(position); }
  void commit(Indices positions);

  void read(Index position, Index begin, Index count, Scalar* to) const;
  void gather(Index position, Indices columns, Scalar* to) const;
  void write(Index position, Index begin, Index count, const Scalar* from);

  // Puts a row first in line for eviction.
  void demote(Index position);

  void swap(const Swaps& swaps, const Job& job);

 private:
  static constexpr Index kPageSize = 256;

  struct Row {
    std::vector<Scalar*> pages;
    Index length = 0;
    Index reserved = 0;
    Index last_use = 0;  // 0 once demoted
    std::list<Index>::iterator place_in_queue;
  };

  static Scalar* address(const Row& row, Index column) {
    const auto place = static_cast<std::size_t>(column);  // so that the division is a shift
    return row.pages[place / kPageSize] + place % kPageSize;
  }

  Index available_pages() const { return std::ssize(free_pages_) + unallocated_pages_; }
  bool make_room(Index pages, Index active);
  Scalar* take_page();
  void truncate(Index position, Index length);

  std::vector<Row> rows_;
  std::list<Index> queue_;  // the positions that have pages, next to be evicted first
  SpareChunks* spare_;
  std::vector<Buffer<std::byte>> borrowed_chunks_;
  std::vector<Buffer<std::byte>> own_chunks_;
  std::vector<Scalar*> free_pages_;
  Index unallocated_pages_;
  Index longest_ = 0;  // no row is longer
  Index clock_ = 0;
};

}  // namespace mercer
