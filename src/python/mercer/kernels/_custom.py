"""Kernels whose values the caller supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.gram import Against, Gram
from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    as_dense,
    is_float_table,
    is_sparse,
    take_rows,
)
from mercer._support.pickling import Versioned
from mercer._support.warnings import warn
from mercer.kernels._base import Kernel
from mercer.kernels._blocks import BlockFunction, evaluate_block

# A function of a table of floats is usually vectorised, so a call costs more than a few entries.
_DIAGONAL_ROWS = 16


@dataclass(frozen=True)
class Custom(Kernel):
    """A kernel that is written in Python.

    Parameters
    ----------
    function : callable
        `function(A, B)` returns the len(A) × len(B) block of values. Rows that are not numbers,
        such as strings, arrive as an array of objects, or as a data frame.
    """

    function: BlockFunction

    _row_kind = "objects"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"function must be callable; got {self.function!r}.")

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        return self.function(A, B)

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self.function, X)


def block_diagonal(function: BlockFunction, X: Rows) -> ArrayLike:
    """Return k(x, x), from small blocks, or from single rows if the function loops anyway."""
    step = _DIAGONAL_ROWS if is_float_table(X) and not isinstance(function, RowByRow) else 1
    runs = (take_rows(X, slice(first, first + step)) for first in range(0, X.shape[0], step))
    return np.concatenate([evaluate_block(function, run, run).diagonal().copy() for run in runs])


@dataclass(frozen=True)
class Precomputed(Kernel):
    """What `kernel="precomputed"` stands for. A row holds its values against all training rows."""

    _names = ("precomputed",)
    _rows_are_features = False

    def _between(self, X: Rows, Y: Rows | None, threads: int) -> Gram:
        if Y is not None:
            raise ValueError("A precomputed matrix takes no Y: it is already k(X, Y).")
        return Gram.of_array(as_dense(X), threads)

    def _gram(self, X: Rows, threads: int, rows: Indices | None = None) -> Gram:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel matrix must be square to fit; got {X.shape}.")
        step = X.shape[0] // 256 + 1
        sample = as_dense(X[::step, ::step])
        if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
            warn(
                "The precomputed kernel matrix is not symmetric, so the model is not well "
                "defined. Pass (K + K.T) / 2."
            )
        return self._between(X, None, threads).subset(rows, rows)

    def _centres(self, X: Rows, rows: Indices) -> Rows:
        return np.empty((0, 0))

    def _against(self, centres: Rows, indices: Indices | None) -> Against:
        return lambda X, threads: self._between(X, None, threads).subset(None, indices).T

    def _self_values(self, X: Rows, threads: int) -> Floats:
        return self._gram(X, threads).diagonal()

    def _new_self_values(self, X: Rows, given: ArrayLike | None, threads: int) -> Floats:
        values = np.asarray(np.nan if given is None else given, np.float64)
        if values.shape != X.shape[:1] or not np.isfinite(values).all():
            raise ValueError(
                f"With a precomputed kernel this needs diagonal=, the finite k(x, x) of each of "
                f"the {X.shape[0]} new rows."
            )
        return values


def as_kernel(kernel: Kernel | BlockFunction | str) -> Kernel:
    from mercer.kernels._translation import translated, without_noise  # it builds on this module

    if isinstance(kernel := translated(kernel), Kernel):
        return without_noise(kernel)
    if callable(kernel):
        return Custom(kernel)
    if isinstance(kernel, str) and kernel == "precomputed":
        return Precomputed()
    raise ValueError(
        f'kernel must be from mercer.kernels, a function, or "precomputed"; got {kernel!r}.'
    )


@dataclass(frozen=True)
class RowByRow(Versioned):
    """A block function made of a function of two single rows."""

    function: Callable[..., Any]
    params: dict[str, Any]

    def __call__(self, A: Rows, B: Rows) -> ArrayLike:
        columns = self._each_row(B)
        return [[self._value(a, b) for b in columns] for a in self._each_row(A)]

    @staticmethod
    def _each_row(X: Rows) -> list[Rows]:
        return [X[[row]] for row in range(X.shape[0])] if is_sparse(X) else list(X)

    def _value(self, a: Rows, b: Rows) -> Any:
        value = np.asarray(as_dense(self.function(a, b, **self.params)))
        if value.size != 1:
            raise ValueError(
                f"The kernel function returned shape {value.shape} for two single rows, not one "
                "number. Wrap a function of whole blocks in mercer.kernels.Custom."
            )
        return value.item()
