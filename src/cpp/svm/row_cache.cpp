#include "svm/row_cache.h"

namespace mercer {

Buffer<std::byte> SpareChunks::take() {
  const std::scoped_lock lock(mutex_);
  if (chunks_.empty()) {
    chunks_.reserve(++made_);  // so that `give` cannot fail
    return Buffer<std::byte>(kChunkBytes);
  }
  Buffer<std::byte> chunk = std::move(chunks_.back());
  chunks_.pop_back();
  return chunk;
}

void SpareChunks::give(Buffer<std::byte> chunk) noexcept {
  const std::scoped_lock lock(mutex_);
  chunks_.push_back(std::move(chunk));
}

template <class Scalar>
RowCache<Scalar>::RowCache(Index size, Index bytes, SpareChunks* spare)
    : rows_(size),
      spare_(spare),
      // Each page also costs a pointer in its row, and one in the free list.
      unallocated_pages_(std::min(bytes / (kPageSize * kBytes<Scalar> + 4 * kBytes<void*>),
                                  size * ceil_div(size, kPageSize))) {}

template <class Scalar>
RowCache<Scalar>::~RowCache() {
  for (auto& chunk : borrowed_chunks_) spare_->give(std::move(chunk));
}

template <class Scalar>
Scalar* RowCache<Scalar>::take_page() {
  if (free_pages_.empty()) {
    constexpr Index kChunkPages = SpareChunks::kChunkBytes / (kPageSize * kBytes<Scalar>);
    const Index count = std::min(unallocated_pages_, kChunkPages);
    Buffer<std::byte>& memory = spare_ != nullptr && count == kChunkPages
                                    ? borrowed_chunks_.emplace_back(spare_->take())
                                    : own_chunks_.emplace_back(count * kPageSize * kBytes<Scalar>);
    auto* chunk = reinterpret_cast<Scalar*>(memory.data());
    unallocated_pages_ -= count;
    for (Index page = count - 1; page >= 0; --page) free_pages_.push_back(chunk + page * kPageSize);
  }
  Scalar* page = free_pages_.back();
  free_pages_.pop_back();
  return page;
}

template <class Scalar>
void RowCache<Scalar>::truncate(Index position, Index length) {
  Row& row = rows_[position];
  if (row.length <= length) return;
  row.length = row.reserved = length;
  for (; std::ssize(row.pages) > ceil_div(length, kPageSize); row.pages.pop_back()) {
    free_pages_.push_back(row.pages.back());
  }
  row.pages.shrink_to_fit();
  if (length == 0) queue_.erase(row.place_in_queue);
}

// Evicts demoted rows first, then the columns of inactive variables, and then the least recently
// used rows.
template <class Scalar>
bool RowCache<Scalar>::make_room(Index pages, Index active) {
  while (available_pages() < pages) {
    if (queue_.empty()) return false;
    const Index last_use = rows_[queue_.front()].last_use;
    if (last_use != 0 && longest_ > active) {
      for (const Index position : queue_) {
        if (!is_growing(position)) truncate(position, active);
      }
      longest_ = active;
    } else if (last_use == clock_) {
      return false;
    } else {
      truncate(queue_.front(), 0);
    }
  }
  return true;
}

template <class Scalar>
void RowCache<Scalar>::reserve(Indices positions, Index begin, Index end, Index active) {
  ++clock_;
  for (const Index position : positions) {
    Row& row = rows_[position];
    row.last_use = clock_;
    if (row.length > 0) queue_.splice(queue_.end(), queue_, row.place_in_queue);
  }
  for (const Index position : positions) {
    Row& row = rows_[position];
    if (row.length < begin || row.length >= end) continue;
    const Index pages = ceil_div(end, kPageSize);
    const Index needed = pages - std::ssize(row.pages);
    // The columns of inactive variables are not worth an eviction.
    if (end > active ? available_pages() < needed : !make_room(needed, active)) continue;
    if (row.pages.empty()) row.place_in_queue = queue_.insert(queue_.end(), position);
    row.pages.reserve(pages);
    while (std::ssize(row.pages) < pages) row.pages.push_back(take_page());
    row.reserved = end;
    longest_ = std::max(longest_, end);
  }
}

template <class Scalar>
void RowCache<Scalar>::commit(Indices positions) {
  for (const Index position : positions) rows_[position].length = rows_[position].reserved;
}

template <class Scalar>
void RowCache<Scalar>::read(Index position, Index begin, Index count, Scalar* to) const {
  for (Index done = 0, run = 0; done < count; done += run) {
    run = std::min(count - done, kPageSize - (begin + done) % kPageSize);
    std::copy_n(address(rows_[position], begin + done), run, to + done);
  }
}

template <class Scalar>
void RowCache<Scalar>::gather(Index position, Indices columns, Scalar* to) const {
  const Row& row = rows_[position];
  for (const Index column : columns) *to++ = *address(row, column);
}

template <class Scalar>
void RowCache<Scalar>::write(Index position, Index begin, Index count, const Scalar* from) {
  for (Index done = 0, run = 0; done < count; done += run) {
    run = std::min(count - done, kPageSize - (begin + done) % kPageSize);
    std::copy_n(from + done, run, address(rows_[position], begin + done));
  }
}

template <class Scalar>
void RowCache<Scalar>::demote(Index position) {
  Row& row = rows_[position];
  if (row.length == 0) return;
  row.last_use = 0;
  queue_.splice(queue_.begin(), queue_, row.place_in_queue);
}

// Each swap is (low, high), with the lows in increasing order.
template <class Scalar>
void RowCache<Scalar>::swap(const Swaps& swaps, const Job& job) {
  for (const auto& [a, b] : swaps) {
    std::swap(rows_[a], rows_[b]);
    for (const Index position : {a, b}) {
      if (length(position) > 0) *rows_[position].place_in_queue = position;
    }
  }
  const std::vector<Index> cached(queue_.begin(), queue_.end());
  std::vector<Index> lengths(cached.size());
  constexpr Index kSwappedRowsPerTask = 32;
  job.for_each(std::ssize(cached), kSwappedRowsPerTask, [&](Index index) {
    const Row& row = rows_[cached[index]];
    Index valid = row.length;
    for (const auto& [low, high] : swaps) {
      if (high >= row.length) {  // the row lacks the column that arrives at `low`
        valid = std::min(valid, low);
        break;
      }
      std::swap(*address(row, low), *address(row, high));
    }
    lengths[index] = valid;
  });
  for (Index index = 0; index < std::ssize(cached); ++index)
    truncate(cached[index], lengths[index]);
}

template class RowCache<float>;
template class RowCache<double>;

}  // namespace mercer
