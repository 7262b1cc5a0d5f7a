#include "base/buffer.h"

#include <algorithm>
#include <array>
#include <cstdio>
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
  void* memory = std::aligned_alloc(alignment, padded);
  if (memory == nullptr) throw OutOfMemory(bytes);
#ifdef MADV_HUGEPAGE
  // Faulting in small pages costs more than computing the kernel values that fill them.
  if (alignment == kHugePage) madvise(memory, padded, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace mercer
