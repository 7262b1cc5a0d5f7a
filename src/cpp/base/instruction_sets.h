// The instruction sets that the core is compiled for. Each of these builds is a variant.
#pragma once

#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace mercer {

// Each variant needs all that the one before it needs, and more.
inline constexpr std::array kVariants = {"baseline", "avx2", "avx512"};

// Returns how many of kVariants this CPU can run. __builtin_cpu_supports would need a run-time
// library that Clang does not link on Windows.
inline int runnable_variant_count() {
#ifdef __x86_64__
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
  if (__get_cpuid(1, &a, &b, &c, &d) == 0 || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 1;
  // The operating system must also save the wide registers: YMM, and for AVX-512 the masks and ZMM.
  constexpr unsigned kYmm = 0x06, kZmm = 0xE6;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && has(b, bit_AVX2) && has(saved, kYmm)) {
    return has(b, bit_AVX512F | bit_AVX512DQ) && has(saved, kZmm) ? 3 : 2;
  }
#endif
  return 1;
}

}  // namespace mercer
