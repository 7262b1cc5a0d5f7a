"""Mercer's condition, tested on data."""

from dataclasses import dataclass

import numpy as np

from mercer._engine import linalg
from mercer._engine.threads import thread_count
from mercer._support.arrays import MatrixLike, Values, column_names
from mercer._support.parameters import check_integer, check_real
from mercer.kernels._base import Kernel
from mercer.kernels._blocks import BlockFunction
from mercer.kernels._custom import as_kernel
from mercer.kernels._inputs import lazy_matrix


@dataclass(frozen=True, repr=False)
class MercerCheck:
    """The result of `check_mercer`. It is true if both of its properties hold.

    Attributes
    ----------
    rows : int
        The number of rows that were tested.
    asymmetry : float
        The largest entry of |K − Kᵀ|, divided by the largest entry of |K|.
    min_eigenvalue : float
        The lowest eigenvalue of (K + Kᵀ) / 2.
    max_eigenvalue : float
        The highest one.
    tol : float
        The relative error that counts as rounding.
    """

    rows: int
    asymmetry: float
    min_eigenvalue: float
    max_eigenvalue: float
    tol: float

    @property
    def is_symmetric(self) -> bool:
        """Whether the matrix is symmetric within `tol`."""
        return self.asymmetry <= self.tol

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether no eigenvalue is negative by more than `tol` times the largest."""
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
    """Return the error to allow. A Python function or a stored matrix may have used float32."""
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
    """Test whether the kernel's matrix on X is symmetric, with no negative eigenvalue.

    A failure proves that the function is not a kernel. A pass proves nothing about other rows.

    Parameters
    ----------
    kernel : Kernel, callable or "precomputed"
        A kernel, a function of two blocks of rows, or "precomputed" if X is the matrix.
    X : array-like or sparse matrix
        The rows.
    tol : float, default=None
        The error that counts as rounding, relative to the largest entry or eigenvalue. By default
        it is 1e-10, or 1e-6 if the kernel is not native.
    max_rows : int, default=2000
        If X has more rows, this many evenly spaced ones are used.

    Returns
    -------
    MercerCheck
        The findings. The object is true if the test passed.
    """
    max_rows = check_integer("max_rows", max_rows, at_least=1)
    kernel = as_kernel(kernel)._by_position(column_names(X))
    tol = default_tolerance(kernel) if tol is None else check_real("tol", tol, at_least=0)
    gram, _ = lazy_matrix(kernel, X, None, thread_count(None))
    count, columns = gram.shape
    if count != columns:
        raise ValueError(f"A precomputed kernel matrix must be square; got {gram.shape}.")
    rows = np.linspace(0, count - 1, min(count, max_rows)).round().astype(np.int64)
    K = gram.subset(rows, rows).to_array()
    return check_matrix(K, tol)
