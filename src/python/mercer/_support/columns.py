"""Selecting columns, with memory that does not grow with the width of a sparse matrix.

SciPy's own column indexing, transposition and sparse product each allocate by that width.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
from scipy import sparse

from mercer._support.arrays import Indices, Rows, Sparse, frame_columns, is_frame, is_sparse

# With more columns than this for each non-zero, a matrix is narrowed before SciPy works on it.
_COLUMNS_PER_ENTRY = 16


def require_columns(columns: Sequence[int] | Indices, count: int) -> None:
    for column in (np.min(columns), np.max(columns)) if len(columns) else ():
        if not -count <= column < count:
            raise ValueError(f"The kernel is on column {column}, but there are {count} columns.")


def take_columns(X: Rows, columns: Sequence[int] | Indices) -> Rows:
    require_columns(columns, X.shape[1] if len(X.shape) > 1 else 0)
    numbers = np.asarray(columns, np.int64)
    if is_frame(X):
        return frame_columns(X, numbers.tolist())
    if not is_sparse(X):
        return X.take(numbers, axis=1)
    if _is_wide(X):
        distinct, numbers = np.unique(numbers % X.shape[1], return_inverse=True)
        X = _on_sorted(X, distinct)
    return X[:, numbers].sorted_indices()


def _is_wide(X: Rows) -> TypeGuard[Sparse]:
    return bool(is_sparse(X) and X.shape[1] > _COLUMNS_PER_ENTRY * (X.nnz + 1))


def _on_sorted(X: Sparse, columns: Indices) -> Sparse:
    places = np.searchsorted(columns, X.indices)
    kept = np.append(columns, [-1])[places] == X.indices
    starts = np.append(0, np.cumsum(kept))[X.indptr]
    return type(X)((X.data[kept], places[kept], starts), (X.shape[0], len(columns)))


class UsedColumns:
    """The columns in which a very wide CSR matrix has entries, or all columns of any other.

    With `always`, every CSR matrix is treated as wide.
    """

    def __init__(self, X: Rows, *, always: bool = False) -> None:
        self._width = X.shape[1]
        self._numbers = None
        if is_sparse(X) and (always or _is_wide(X)):
            self._numbers = np.unique(X.indices).astype(np.int64)
        self.count: int = self._width if self._numbers is None else len(self._numbers)

    def narrow(self, X: Rows) -> Rows:
        """Return these columns of X, which has the original width."""
        if self._numbers is None:
            return X
        return _on_sorted(X, self._numbers) if is_sparse(X) else X[:, self._numbers]

    def widen(self, X: Rows) -> Rows:
        """Undo `narrow`. The result is CSR if any column was left out."""
        if self._numbers is None:
            return X
        X = sparse.csr_array(X)
        parts = (X.data, self._numbers[X.indices], X.indptr)
        return sparse.csr_array(parts, (X.shape[0], self._width))
