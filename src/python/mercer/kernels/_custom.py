"""Kernels whose values the caller supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mercer._arrays import Rows, as_dense
from mercer._sources import BlockFunction, Source, StoredSource
from mercer.kernels._algebra import Kernel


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


@dataclass(frozen=True)
class Precomputed(Kernel):
    """What `kernel="precomputed"` stands for."""

    def _source(self) -> Source:
        return StoredSource()


def as_kernel(kernel: Kernel | BlockFunction | str) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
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
