#include "base/buffer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace mercer {
namespace {

constexpr Index kCacheLine = 64;
constexpr Index kHugePage = Index{2} << 20;

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(Index bytes) {
    std::snprintf(message_.data(), message_.size(), "Could not allocate %.1f MB.",
                  static_cast<double>(bytes) / 1e6);
  }
  const char* what() const noexcept override { return message_.data(); }

 private:
  std::array<char, 64> message_{};
};

}  // namespace

void* allocate_aligned(Index bytes) {
  const Index alignment = bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
  const Index padded = round_up(std::max(bytes, Index{1}), alignment);
  // glibc's aligned_alloc cannot reuse a freed block for a request of the same size, so it would
  // fault in new pages for each sweep. The start of malloc's block is kept just before the memory.
  auto* block = static_cast<std::byte*>(std::malloc(padded + alignment));
  if (block == nullptr) throw OutOfMemory(bytes);
  void* memory = block + (alignment - std::bit_cast<std::uintptr_t>(block) % alignment);
  static_cast<void**>(memory)[-1] = block;
#ifdef MADV_HUGEPAGE
  // Faulting in small pages costs more than computing the kernel values that fill them.
  if (alignment == kHugePage) madvise(memory, padded, MADV_HUGEPAGE);
#endif
  return memory;
}

void free_aligned(void* memory) { std::free(static_cast<void**>(memory)[-1]); }

}  // namespace mercer
