"""Mercer's condition, tested on data."""

from dataclasses import dataclass

import numpy as np

from mercer._engine import linalg
from mercer._engine.threads import thread_count
from mercer._support.arrays import MatrixLike, Values
from mercer._support.parameters import check_integer, check_real
from mercer.kernels._base import Kernel, lazy_matrix
from mercer.kernels._blocks import BlockFunction
from mercer.kernels._custom import as_kernel


@dataclass(frozen=True, repr=False)
class MercerCheck:
    """Truthy if the matrix was symmetric and had no negative eigenvalue, both within `tol`."""

    rows: int
    asymmetry: float  # the largest |K − Kᵀ|, over the largest |K|
    min_eigenvalue: float
    max_eigenvalue: float
    tol: float

    @property
    def is_symmetric(self) -> bool:
        return self.asymmetry <= self.tol

    @property
    def is_positive_semidefinite(self) -> bool:
        return self.min_eigenvalue >= -self.tol * abs(self.max_eigenvalue)

    def __bool__(self) -> bool:
        return self.is_symmetric and self.is_positive_semidefinite

    def __repr__(self) -> str:
        return (
            f"Mercer's condition {'holds' if self else 'fails'} on {self.rows:,} rows: the matrix "
            f"is {'' if self.is_symmetric else 'not '}symmetric (asymmetry {self.asymmetry:.2g}), "
            f"with eigenvalues from {self.min_eigenvalue:.3g} to {self.max_eigenvalue:.3g}."
        )


def default_tolerance(kernel: Kernel) -> float:
    """A Python function or a stored matrix may have been computed in float32."""
    return 1e-6 if kernel._steps() is None else 1e-10


def check_matrix(K: Values, tol: float) -> MercerCheck:
    eigenvalues = linalg.eigvalsh((K + K.T) / 2, thread_count(None))
    asymmetry = np.abs(K - K.T).max() / (np.abs(K).max() or 1)
    return MercerCheck(len(K), float(asymmetry), float(eigenvalues[0]), float(eigenvalues[-1]), tol)


def check_mercer(
    kernel: Kernel | BlockFunction | str,
    X: MatrixLike,
    *,
    tol: float | None = None,
    max_rows: int = 2000,
) -> MercerCheck:
    """Tests whether the kernel's matrix on X is symmetric, with no negative eigenvalue.

    A failure proves that the function is not a kernel; a pass speaks for these rows only.

    Parameters
    ----------
    kernel : a kernel, a function of two blocks of rows, or "precomputed" if X is the matrix.
    tol : what counts as rounding, relative to the largest entry or eigenvalue. By default 1e-10,
        or 1e-6 if the kernel is not native.
    max_rows : of a larger X, this many evenly spaced rows are used.
    """
    max_rows = check_integer("max_rows", max_rows, at_least=1)
    kernel = as_kernel(kernel)
    tol = default_tolerance(kernel) if tol is None else check_real("tol", tol, at_least=0)
    gram, _ = lazy_matrix(kernel, X, None, thread_count(None))
    count, columns = gram.shape
    if count != columns:
        raise ValueError(f"A precomputed kernel matrix must be square; got {gram.shape}.")
    rows = np.linspace(0, count - 1, min(count, max_rows)).round().astype(np.int64)
    K = gram.subset(rows, rows).to_array()
    return check_matrix(K, tol)
