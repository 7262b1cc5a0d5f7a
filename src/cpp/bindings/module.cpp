// Assembles the module, which each variant exports under its own name (see variant.cpp).
#include "base/thread_pool.h"
#include "bindings/common.h"
#include "simd/width.h"

// The module needs no GIL, because the objects that Python's threads can share are immutable.
PYBIND11_MODULE(mercer_bindings, module, pybind11::mod_gil_not_used()) {
  using namespace mercer;
  module.attr("simd_width") = simd_width();
  module.attr("compiler") = MERCER_COMPILER;
  module.def("allow_cpus", &allow_cpus);
  allocate_thread_storage();

  bind_kernels(module);
  bind_points(module);
  bind_gram(module);
  bind_reductions(module);
  bind_spatial(module);
  bind_solvers(module);
  bind_linalg(module);
  bind_features(module);
  bind_decisions(module);
  bind_shapley(module);
}
