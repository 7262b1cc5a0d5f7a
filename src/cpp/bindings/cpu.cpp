// A module of its own, built without SIMD flags, so that it is safe to import on any CPU.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
  module.def("instruction_sets", [] {
    pybind11::list sets;
    sets.append("baseline");
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
    sets.append("avx2");
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
      sets.append("avx512");
    }
#endif
    return sets;
  });
}
