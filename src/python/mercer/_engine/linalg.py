"""Dense linear algebra, on mercer's own threads.

Products, Cholesky factors and triangular solves are native. They take float64 or float32 views in
any layout, release the GIL, stop on Ctrl-C, and give the same bits on any number of threads. The
in-place functions neither read nor write the other triangle.

The other factorisations use LAPACK, mostly through NumPy, whose wrappers release the GIL. SciPy's
wrappers do not.
"""

import ctypes
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_lapack

from mercer._engine.native import core
from mercer._engine.runtimes import blas_limit, threaded_blas_call
from mercer._support.arrays import Floats, Indices, Rows, Values, is_sparse
from mercer._support.memory import TooLargeError

# LAPACK's threads wait for each other at every column, so a small job is very slow on busy cores.
_MIN_THREADED_ORDER = 2500

# Beyond this, the eigensolver's workspace has more entries than a 32-bit LAPACK can count.
_MAX_LAPACK_ORDER = 32_766


# Both work on a block of features in place. src/cpp/reductions/feature_blocks.h describes them.
add_outer_products = core.add_outer_products
multiply_by_upper = core.multiply_by_upper


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    return array[:, None] if array.ndim == 1 else array


def _readable(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype)


def add_product(
    C: NDArray[Any],
    A: NDArray[Any],
    B: NDArray[Any],
    threads: int,
    scale: float = 1,
    lower: bool = False,
) -> None:
    """Add scale·A·B to C, or to its lower triangle. C must share no entry with A or B.

    The sums have C's precision. A float32 A is read in place even if they are float64.
    """
    A, B = _readable(A, A.dtype if A.dtype == np.float32 else C.dtype), _readable(B, C.dtype)
    core.add_product(_as_matrix(C), A, _as_matrix(B), scale, lower, threads)


def matmul(A: NDArray[Any], B: NDArray[Any], threads: int) -> NDArray[Any]:
    """Return A @ B, where each is a matrix or a vector. It is float32 only if both are."""
    left, right = np.atleast_2d(A), _as_matrix(B)
    dtype = np.float32 if A.dtype == B.dtype == np.float32 else np.float64
    C = np.zeros((len(left), right.shape[1]), dtype)
    add_product(C, left, right, threads)
    return C.reshape(A.shape[:-1] + B.shape[1:])


def times(A: Rows, B: Rows, threads: int) -> Rows:
    """Return A @ B, where either may be sparse."""
    return A @ B if is_sparse(A) or is_sparse(B) else matmul(A, B, threads)


def cholesky(A: NDArray[Any], threads: int) -> bool:
    """Replace A's lower triangle by its factor L. Return False if A is not positive definite."""
    return core.cholesky(A, threads)


def solve_lower(
    L: NDArray[Any], B: NDArray[Any], threads: int, transposed: bool = False
) -> NDArray[Any]:
    """Replace B by L⁻¹·B, or by L⁻ᵀ·B, and return it."""
    L = _readable(L, B.dtype)
    core.solve_triangular(L.T if transposed else L, _as_matrix(B), transposed, threads)
    return B


def solve_cholesky(L: NDArray[Any], B: NDArray[Any], threads: int) -> NDArray[Any]:
    """Return (L·Lᵀ)⁻¹·B."""
    return solve_lower(L, solve_lower(L, np.array(B, L.dtype), threads), threads, transposed=True)


def invert_lower(L: NDArray[Any], threads: int) -> NDArray[Any]:
    """Replace L by its inverse, and return it."""
    core.invert_lower(L, threads)
    return L


def invert_cholesky(L: NDArray[Any], threads: int) -> NDArray[Any]:
    """Replace L by the lower triangle of (L·Lᵀ)⁻¹, and return it."""
    core.invert_cholesky(L, threads)
    return L


def pivoted_cholesky(A: NDArray[Any], floor: float, threads: int) -> tuple[Floats, Indices]:
    """Take the largest pivot until none is above `floor`. Return the factor and its rows' order.

    It reads A's lower triangle, and overwrites A if that is in Fortran order.
    """
    factor = np.asfortranarray(A, np.float64)
    rank, order = core.pivoted_cholesky(factor, floor, threads)
    for column in range(1, rank):
        factor[:column, column] = 0
    return factor[:, :rank], order


def require_factorisable(order: int) -> None:
    if order > _MAX_LAPACK_ORDER:
        raise TooLargeError(
            f"This needs all the eigenvectors of a matrix of order {order:,}, but the limit is "
            f"{_MAX_LAPACK_ORDER:,}. Ask for fewer components."
        )


def _lapack(routine: Any, A: NDArray[Any], threads: int, **options: Any) -> Any:
    """Call routine(A) with BLAS held to `threads`, or to one thread if A is small."""
    require_factorisable(min(A.shape))
    threads = threads if min(A.shape) >= _MIN_THREADED_ORDER else 1
    with threaded_blas_call if threads > 1 else nullcontext(), blas_limit(threads, is_needed=True):
        return routine(A, **options)


def eigh(A: NDArray[Any], threads: int) -> tuple[Floats, Floats]:
    """Return the eigenvalues, smallest first, and the eigenvectors as columns.

    It reads only A's lower triangle. It needs memory for four more matrices of A's size.
    """
    values, vectors = _lapack(np.linalg.eigh, A, threads)
    return values, vectors


def eigvalsh(A: NDArray[Any], threads: int) -> Floats:
    """Return the eigenvalues, smallest first. It reads only A's lower triangle."""
    return np.asarray(_lapack(np.linalg.eigvalsh, A, threads))


def _exported(name: str) -> int:
    """Return the address of a LAPACK routine that SciPy exports to Cython."""
    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", api))(capsule, signature(capsule)))


_DSYEVR = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 21)(_exported("dsyevr"))
_WORK_PER_ROW = 40  # This covers LAPACK's block size plus six.


def largest_eigh(A: Values, count: int, threads: int) -> tuple[Floats, Floats]:
    """Return the top `count` eigenvalues, largest first, and their vectors. It overwrites A.

    NumPy can only find all eigenvalues, which takes more than twice the time and memory. SciPy's
    wrapper holds the GIL. So this calls the routine that SciPy exports to Cython.
    """
    A, size = np.ascontiguousarray(A, np.float64), len(A)
    diagonal, room = A.diagonal().copy(), _WORK_PER_ROW * size
    values, vectors, work = np.empty(size), np.empty((count, size)), np.empty(room)
    integers = np.array([size, size - count + 1, room, 0, 0], np.intc)
    order, first, length, found, status = integers[:, None]
    supports, indices, zero = np.empty(2 * size, np.intc), np.empty(room, np.intc), np.zeros(1)
    job, by_index, lower = np.frombuffer(b"VIL", np.uint8)[:, None]
    arguments = (job, by_index, lower, order, A, order, zero, zero, first, order, zero, found)
    results = (values, vectors, order, supports, work, length, indices, length, status)
    _lapack(lambda _: _DSYEVR(*(each.ctypes.data for each in arguments + results)), A, threads)
    if status[0] == 0 and found[0] == count:
        return values[:count][::-1], vectors[::-1].T
    # LAPACK's partial search can miss eigenvalues that are very close together. It leaves the other
    # triangle intact, so the full eigensolver can start again from there.
    np.fill_diagonal(A, diagonal)
    values, vectors = eigh(A, threads)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def qr(A: NDArray[Any]) -> tuple[Floats, Floats]:
    """Return the thin factors Q and R."""
    Q, R = _lapack(np.linalg.qr, A, 1)
    return Q, R


def svd(A: NDArray[Any], threads: int = 1) -> tuple[Floats, Floats, Floats]:
    """Return the thin factors U, s and Vᵀ."""
    U, s, Vt = _lapack(np.linalg.svd, A, threads, full_matrices=False)
    return U, s, Vt


class Reflections(NamedTuple):
    """The factors of A = (I − V·T·Vᵀ)·[R; 0], with V lower and T and R upper triangular."""

    V: Floats
    T: Floats
    R: Floats


def householder(A: Floats) -> Reflections:
    """Return the QR factorisation of a panel, with Q as a block of reflections."""
    packed, scales = _lapack(np.linalg.qr, A, 1, mode="raw")
    count = len(scales)
    V, R = np.array(packed.T[:, :count], order="F"), np.triu(packed.T[:count])
    V[:count] = np.tril(V[:count], -1) + np.eye(count)
    # With S = diag(scales) and U the strict upper triangle of VᵀV, T is (I + S·U)⁻¹·S.
    system = matmul(V.T, V, 1) * scales
    np.fill_diagonal(system, 1)
    return Reflections(V, solve_lower(system, np.diag(scales), 1, transposed=True), R)
