"""Some eigenpairs of a stored symmetric matrix, by LAPACK's dsyevr.

NumPy finds only all of them, in more than twice the time and memory, and SciPy's wrapper holds the
GIL. So this calls the routine that SciPy exports to Cython.
"""

import ctypes

import numpy as np
from scipy.linalg import cython_lapack

from mercer._arrays import Floats, Values
from mercer._linalg import _lapack, eigh


def _exported(name: str) -> int:
    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", api))(capsule, signature(capsule)))


_DSYEVR = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 21)(_exported("dsyevr"))
_WORK_PER_ROW = 40  # LAPACK's block size, and six more


def largest_eigh(A: Values, count: int, threads: int) -> tuple[Floats, Floats]:
    """Return the `count` largest eigenvalues, falling, and their vectors. It overwrites A."""
    A, size = np.ascontiguousarray(A, np.float64), len(A)
    diagonal, room = A.diagonal().copy(), _WORK_PER_ROW * size
    values, vectors, work = np.empty(size), np.empty((count, size)), np.empty(room)
    order, first, length, found, status = np.array([size, size - count + 1, room, 0, 0], np.intc)[
        :, None
    ]
    supports, indices, zero = np.empty(2 * size, np.intc), np.empty(room, np.intc), np.zeros(1)
    job, by_index, lower = np.frombuffer(b"VIL", np.uint8)[:, None]
    arguments = (job, by_index, lower, order, A, order, zero, zero, first, order, zero, found)
    results = (values, vectors, order, supports, work, length, indices, length, status)
    _lapack(lambda _: _DSYEVR(*(each.ctypes.data for each in arguments + results)), A, threads)
    if status[0] == 0 and found[0] == count:
        return values[:count][::-1], vectors[::-1].T
    # The search for a few can miss some in a tight cluster. It has left the other triangle intact.
    np.fill_diagonal(A, diagonal)
    values, vectors = eigh(A, threads)
    return values[::-1][:count], vectors[:, ::-1][:, :count]
