// The entry point of one variant. Python looks for a function that is named after the module, so
// this is the only part of the bindings that is compiled for each variant.
#include <Python.h>

PyMODINIT_FUNC PyInit_mercer_bindings();  // NOLINT: pybind11 defines it in module.cpp

PyMODINIT_FUNC MERCER_ENTRY_POINT() { return PyInit_mercer_bindings(); }
