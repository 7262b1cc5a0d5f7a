"""BLAS's symmetric rank update, without the GIL.

SciPy's Python wrapper holds the GIL, so threads that sum different rows would take turns. Its table
for Cython has the same routine, and ctypes releases the GIL around a call.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import blas, cython_blas

from mercer._arrays import Floats
from mercer._threads import safe_blas


@cache
def _dsyrk() -> Callable[..., None] | None:
    """None unless the table has it, with 32-bit sizes."""
    capsule = getattr(cython_blas, "__pyx_capi__", {}).get("dsyrk")
    if capsule is None:
        return None
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.startswith(b"void (char *, char *, int *, int *,"):
        return None
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def add_products(upper: Floats, rows: Floats, factor: float) -> Floats:
    """The upper triangle of `upper` + factor · rowsᵀ·rows; in place, if it is in Fortran order."""
    upper = np.require(upper, np.float64, ("F", "A", "W"))
    rows = np.require(rows, np.float64, ("C", "A"))
    count, width = rows.shape
    with safe_blas(width):
        if upper.shape != (width, width) or (dsyrk := _dsyrk()) is None:
            return np.asarray(blas.dsyrk(factor, rows.T, 1, upper, overwrite_c=1))
        n, k = (ctypes.byref(ctypes.c_int(size)) for size in (width, count))
        alpha, beta = (ctypes.byref(ctypes.c_double(value)) for value in (factor, 1))
        dsyrk(b"U", b"N", n, k, alpha, rows.ctypes.data, n, beta, upper.ctypes.data, n)
    return upper
