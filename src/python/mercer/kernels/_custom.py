"""Kernels whose values the caller supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mercer._engine.sources import BlockFunction, Source, StoredSource, evaluate_block
from mercer._support.arrays import Rows, as_dense, is_float_table, take_rows
from mercer.kernels._algebra import Kernel

# A function of a table of floats is usually vectorised, so a call costs more than a few entries.
_DIAGONAL_ROWS = 16


@dataclass(frozen=True)
class Custom(Kernel):
    """A kernel written in Python: `function(A, B)` returns the len(A) × len(B) block of values.

    Rows that are not numbers, such as strings, arrive as an array of objects, or as a data frame.
    """

    function: BlockFunction

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"function must be callable; got {self.function!r}.")

    def _takes_objects(self) -> bool:
        return True

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        return self.function(A, B)

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self.function, X)


def block_diagonal(function: BlockFunction, X: Rows) -> ArrayLike:
    """k(x, x), from single rows where the function has to loop over them anyway."""
    step = _DIAGONAL_ROWS if is_float_table(X) and not isinstance(function, RowByRow) else 1
    runs = (take_rows(X, slice(first, first + step)) for first in range(0, X.shape[0], step))
    return np.concatenate([evaluate_block(function, run, run).diagonal().copy() for run in runs])


@dataclass(frozen=True)
class Precomputed(Kernel):
    """What `kernel="precomputed"` stands for."""

    def _source(self) -> Source:
        return StoredSource()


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
class RowByRow:
    """A block function made of a function of two single rows."""

    function: Callable[..., Any]
    params: dict[str, Any]

    def __call__(self, A: Rows, B: Rows) -> ArrayLike:
        columns = self._each_row(B)
        return [[self._value(a, b) for b in columns] for a in self._each_row(A)]

    @staticmethod
    def _each_row(X: Rows) -> list[Rows]:
        return [X[[row]] for row in range(X.shape[0])] if sparse.issparse(X) else list(X)

    def _value(self, a: Rows, b: Rows) -> Any:
        value = np.asarray(as_dense(self.function(a, b, **self.params)))
        if value.size != 1:
            raise ValueError(
                f"The kernel function returned shape {value.shape} for two single rows, not one "
                "number. Wrap a function of whole blocks in mercer.kernels.Custom."
            )
        return value.item()
