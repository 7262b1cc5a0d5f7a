// Aligned, uninitialised memory.
#pragma once

#include <memory>

#include "base/types.h"

namespace mercer {

// Returns memory that is aligned for any SIMD width, or throws a std::bad_alloc that gives the
// size.
void* allocate_aligned(Index bytes);
void free_aligned(void* memory);

// An array that is not initialised, so its pages cost nothing until they are written.
template <class Value>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index count)
      : values_(static_cast<Value*>(allocate_aligned(count * kBytes<Value>))) {}

  Value* data() { return values_.get(); }
  const Value* data() const { return values_.get(); }
  Value& operator[](Index index) { return data()[index]; }
  const Value& operator[](Index index) const { return data()[index]; }

 private:
  struct Free {
    void operator()(Value* values) const { free_aligned(values); }
  };
  std::unique_ptr<Value, Free> values_;
};

}  // namespace mercer
