"""The public `Gram`, which wraps the engine's lazy matrix as a SciPy operator."""

import copy
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_array

from mercer._engine import gram
from mercer._engine.threads import thread_count
from mercer._support.arrays import Indices, MatrixLike, Values
from mercer.kernels._base import Kernel
from mercer.kernels._blocks import BlockFunction
from mercer.kernels._custom import as_kernel
from mercer.kernels._inputs import lazy_matrix, narrowed


class Gram(LinearOperator):
    """The matrix K[i, j] = kernel(X[i], Y[j]), computed as it is needed and never stored.

    `gram @ V` multiplies without storing the matrix, and `gram.T` is the transpose. It is a SciPy
    `LinearOperator`, so `cg` and `eigsh` accept it. It refers to X and Y, which must not change
    while it is in use.

    Parameters
    ----------
    kernel : Kernel, callable or "precomputed"
        A kernel, a function of two blocks of rows, or "precomputed" if X is the matrix.
    X : array-like or sparse matrix of shape (n, d)
        The rows of the matrix.
    Y : array-like or sparse matrix of shape (m, d), default=None
        The columns of the matrix. By default they are X.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    shape : tuple of int
        The size (n, m) of the matrix.
    dtype : numpy.dtype
        It is float32 if X and Y both are, and otherwise float64.
    """

    def __init__(
        self,
        kernel: Kernel | BlockFunction | Literal["precomputed"],
        X: MatrixLike,
        Y: MatrixLike | None = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self._n_jobs = n_jobs
        self._matrix, dtype = lazy_matrix(as_kernel(kernel), X, Y, thread_count(n_jobs))
        super().__init__(dtype, self._matrix.shape)

    def to_array(self) -> Values:
        """Return the whole matrix as an array."""
        return narrowed(
            self._with_current_threads().to_array(single=self.dtype == np.float32), self.dtype
        )

    def diagonal(self) -> Values:
        """Return the entries K[i, i], without computing the rest of the matrix."""
        return narrowed(
            self._with_current_threads().diagonal(single=self.dtype == np.float32), self.dtype
        )

    def subset(
        self, rows: ArrayLike | slice | None = None, columns: ArrayLike | slice | None = None
    ) -> Self:
        """Return `K[rows][:, columns]`, which is still lazy.

        Parameters
        ----------
        rows : sequence of int, mask or slice, default=None
            The rows to keep. `None` keeps all of them.
        columns : sequence of int, mask or slice, default=None
            The columns to keep, in the same way.
        """
        height, width = self.shape
        return self._like(self._matrix.subset(_chosen(rows, height), _chosen(columns, width)))

    def dot(self, x: Any) -> Any:
        if np.ndim(x) in (1, 2) and np.shape(x)[0] != self.shape[1]:
            raise ValueError(f"Cannot multiply shape {self.shape} by shape {np.shape(x)}.")
        return super().dot(x)

    def _with_current_threads(self) -> gram.Gram:
        """Return the matrix with the threads that `n_jobs` allows at this moment."""
        return self._matrix.on_threads(thread_count(self._n_jobs))

    def _like(self, matrix: gram.Gram) -> Self:
        other = copy.copy(self)
        other._matrix, other.shape = matrix, matrix.shape
        return other

    def _transpose(self) -> Self:
        return self._like(self._matrix.T)

    _adjoint = _transpose

    def _matmat(self, V: ArrayLike) -> Values:
        weights = check_array(
            V,
            dtype=[np.float64, np.float32],
            ensure_min_samples=0,
            ensure_min_features=0,
            input_name="V",
        )
        dtype = np.result_type(self.dtype, weights.dtype)
        return narrowed(
            self._with_current_threads().matmul(weights, single=dtype == np.float32), dtype
        )


def _chosen(selection: ArrayLike | slice | None, count: int) -> Indices | None:
    if selection is None:
        return None
    index: Any = list(selection) if isinstance(selection, tuple) else selection
    indices: Indices = np.arange(count)[index]
    if indices.ndim != 1:
        raise ValueError(f"A subset takes a 1-D list of indices; got shape {indices.shape}.")
    return indices
