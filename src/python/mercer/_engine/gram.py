"""The lazy kernel matrix, with the operations that solvers need.

A solver reads kernel values only through `Gram`. It does not know whether they are computed by
native code, returned by a Python function, or read from a stored matrix.

A "slope by x" is a partial derivative with respect to x.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from mercer._engine.native import core
from mercer._engine.runtimes import blas_limit
from mercer._support.arrays import Floats, Indices, Rows, Values


class LeafSlopes(NamedTuple):
    """The slopes of a sum by the fields of one `Leaf`."""

    gamma: float
    coef0: float
    degree: float
    # If the leaf's space has scales, this holds each feature's share of the slope by log(gamma).
    # An angle has only the share of its last feature.
    features: Floats


class ProgramSlopes(NamedTuple):
    """The result of `Gram.backward`. `Kernel._backward` restates it in a kernel's own terms."""

    leaves: list[LeafSlopes]
    # For each of the program's spaces, these hold the slopes by its features, as dense arrays.
    rows: list[Floats]
    columns: list[Floats]


class Gram:
    """A matrix of kernel values that are computed when they are read, on `threads` threads."""

    __slots__ = ("native", "threads")

    def __init__(self, native: core.Gram, threads: int) -> None:
        self.native, self.threads = native, threads

    @classmethod
    def of_array(cls, values: Values, threads: int) -> Gram:
        return cls(core.Gram.stored(np.require(values, requirements="A")), threads)

    @classmethod
    def of_function(
        cls, block: Callable[[Indices, Indices], Floats], shape: tuple[int, int], threads: int
    ) -> Gram:
        """Return the matrix whose entries at some rows and columns are `block(rows, columns)`."""

        def limited(rows: Indices, columns: Indices) -> Floats:
            with blas_limit(threads, is_needed=False):
                return block(rows, columns)

        return cls(core.Gram.callback(limited, *shape), threads)

    @property
    def shape(self) -> tuple[int, int]:
        return self.native.shape

    @property
    def T(self) -> Gram:
        return Gram(self.native.transposed(), self.threads)

    def subset(self, rows: Indices | None, columns: Indices | None) -> Gram:
        """Return K[rows][:, columns], which is still lazy. `None` stands for all of them."""
        return Gram(self.native.subset(rows, columns), self.threads)

    def on_threads(self, threads: int) -> Gram:
        return Gram(self.native, threads)

    def to_array(self, *, single: bool = False, lower_only: bool = False) -> Floats:
        """Return the values. `single` allows float32, and `lower_only` leaves the rest unset."""
        return core.to_array(
            self.native, lower_only=lower_only, single=single, threads=self.threads
        )

    def diagonal(self, *, single: bool = False) -> Floats:
        return core.diagonal(self.native, single=single, threads=self.threads)

    def matmul(self, V: Values, *, single: bool = False) -> Floats:
        """Return K·V for a two-dimensional V. `single` allows float32 kernel values."""
        count, outputs = V.shape
        ends, columns = np.array([count]), np.arange(outputs)[None]
        return self.T.weighted_sums(V, ends, columns, outputs, math.inf if single else 0)

    def weighted_sums(
        self, weights: Values, ends: Indices, outputs: Indices, count: int, float32_limit: float
    ) -> Floats:
        """Return Kᵀ·W, for a W with `count` columns that is non-zero only in blocks.

        In the run of rows that stops at ends[g], weights[:, c] is column outputs[g, c] of W. The
        kernel values may be float32 if none of them can exceed `float32_limit`.
        """
        return core.weighted_sums(
            self.native, weights, ends, outputs, count, float32_limit, self.threads
        )

    def backward(
        self, weights: Values, *, lower_only: bool = False, by_rows: bool = False
    ) -> ProgramSlopes:
        """Return the gradient of Σ weights ⊙ K, from one pass over a native kernel's matrix.

        `lower_only` takes the weights above the diagonal as zero, and does not read them. `by_rows`
        asks for the slopes by the rows and the columns too. Where a kernel has no slope, as
        exp(−‖x − z‖) has none at x = z, that entry adds nothing.
        """
        parameters, features, *sides = core.backward(
            self.native, weights, lower_only, by_rows, self.threads
        )
        rows, columns = (
            [part.reshape(count, part.size // max(count, 1)) for part in side]
            for side, count in zip(sides, self.shape, strict=True)
        )
        leaves = [
            LeafSlopes(*own, shares) for own, shares in zip(parameters, features, strict=True)
        ]
        return ProgramSlopes(leaves, rows, columns)

    def nearest(self, offsets: Floats, factor: float, count: int) -> tuple[Floats, Indices]:
        """Return each column's `count` lowest offsets[i] + factor · K[i, j], and their rows i."""
        return core.lowest(self.native, offsets, factor, count, self.threads)

    def waves(self, phases: Floats, *, scale: float, width: int, single: bool = False) -> Values:
        """Return scale · cos(2π·(K + phases)), and then the sines, up to `width` columns in all."""
        return core.waves(
            self.native, phases, scale=scale, width=width, single=single, threads=self.threads
        )

    def float32_entry_cost(self) -> float:
        """Estimate the cost of computing one entry, in multiply-adds."""
        return core.float32_entry_cost(self.native, self.threads)

    def is_worth_caching(self) -> bool:
        """Return whether an entry costs more to compute than to read from the SVM's row cache."""
        return core.is_worth_caching(self.native, self.threads)


# An `Against` holds some centres in packed form. Given new rows and a thread count, it returns the
# matrix k(centres, new rows).
Against: TypeAlias = Callable[[Rows, int], Gram]
