// The module `_cpu`, which lists the variants that this CPU can run. It is separate from them so
// that any CPU can import it. It avoids pybind11, which would add ten seconds to the build.
#include <Python.h>

#include "base/instruction_sets.h"

namespace {

PyObject* instruction_sets(PyObject*, PyObject*) {
  using namespace mercer;
  PyObject* all = Py_BuildValue("[sss]", kVariants[0], kVariants[1], kVariants[2]);
  static_assert(kVariants.size() == 3);
  if (all == nullptr) return nullptr;
  PyObject* runnable = PyList_GetSlice(all, 0, runnable_variant_count());
  Py_DECREF(all);
  return runnable;
}

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT: Python chooses this name
  static std::array<PyMethodDef, 2> methods = {
      {{"instruction_sets", instruction_sets, METH_NOARGS, nullptr}, {}}};
  static std::array<PyModuleDef_Slot, 2> slots = {};
#ifdef Py_GIL_DISABLED
  slots[0] = {Py_mod_gil, Py_MOD_GIL_NOT_USED};
#endif
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cpu",  nullptr, 0,      methods.data(),
                                   slots.data(),          nullptr, nullptr, nullptr};
  return PyModuleDef_Init(&definition);
}
