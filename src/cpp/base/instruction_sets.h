// The instruction sets that the core is compiled for. Each of these builds is a variant.
#pragma once

#include <array>

namespace mercer {

// Each variant needs all that the one before it needs, and more.
inline constexpr std::array kVariants = {"baseline", "avx2", "avx512"};

// Returns how many of kVariants this CPU can run.
inline int runnable_variant_count() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? 3 : 2;
  }
#endif
  return 1;
}

}  // namespace mercer
