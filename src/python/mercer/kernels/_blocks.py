"""Evaluates an expression that has a part written in Python, one block at a time.

A composite kernel states its formula once, over `Pairs`: either a block of rows against columns, or
each row against itself. A set of rows remembers its k(x, x), which normalised kernels need.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Indices, Rows, as_dense, take_rows
from mercer._support.columns import take_columns

if TYPE_CHECKING:
    from mercer.kernels._base import Kernel

BlockFunction: TypeAlias = Callable[[Rows, Rows], ArrayLike]
Columns: TypeAlias = tuple[int, ...]


class Side(NamedTuple):
    """Some rows of a set. All its parts share `known`, in which NaN marks a missing value."""

    X: Rows
    places: Indices
    set_size: int
    selections: tuple[Columns, ...]
    known: dict[tuple[int, tuple[Columns, ...]], Floats]

    @classmethod
    def of(cls, X: Rows) -> Side:
        return cls(X, np.arange(X.shape[0]), X.shape[0], (), {})

    def take(self, rows: Indices) -> Side:
        return self._replace(X=take_rows(self.X, rows), places=self.places[rows])

    def on(self, columns: Columns) -> Side:
        selections = (*self.selections, columns)
        return self._replace(X=take_columns(self.X, columns), selections=selections)

    def diagonal(self, leaf: Kernel) -> Floats:
        key = id(leaf), self.selections  # the expression outlives its sides
        if (known := self.known.get(key)) is None:
            known = self.known[key] = np.full(self.set_size, np.nan)
        if len(missing := np.flatnonzero(np.isnan(known[self.places]))):
            known[self.places[missing]] = leaf._diagonal(take_rows(self.X, missing))
        return known[self.places]


class Block(NamedTuple):
    """Every row of one side with every row of the other."""

    down: Side
    across: Side

    def leaf(self, kernel: Kernel) -> Floats:
        return evaluate_block(kernel._block, self.down.X, self.across.X)

    def ends(self, kernel: Kernel) -> tuple[Floats, Floats]:
        """k(x, x) and k(z, z), in shapes that broadcast against the values."""
        down, across = (kernel._values(Diagonal(side)) for side in self)
        return down[:, None], across[None, :]

    def on(self, columns: Columns) -> Block:
        return Block(self.down.on(columns), self.across.on(columns))


class Diagonal(NamedTuple):
    """Each row with itself. `with_noise` adds what a kernel gives to a row, but not to its copy."""

    side: Side
    with_noise: bool = False

    def leaf(self, kernel: Kernel) -> Floats:
        values = self.side.diagonal(kernel)
        return kernel._with_noise(self.side.X, values) if self.with_noise else values

    def ends(self, kernel: Kernel) -> tuple[Floats, Floats]:
        values = kernel._values(Diagonal(self.side))
        return values, values

    def on(self, columns: Columns) -> Diagonal:
        return self._replace(side=self.side.on(columns))


Pairs: TypeAlias = Block | Diagonal


def values_of(kernel: Kernel, pairs: Pairs) -> Floats:
    values = kernel._values(pairs)
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


def ratio(above: Floats, below: Floats) -> Floats:
    """The quotient, or 0 where that divides by zero."""
    above, below = np.broadcast_arrays(above, below)
    return np.divide(above, below, out=np.zeros(above.shape), where=below != 0)


def block_gram(kernel: Kernel, down: Side, across: Side, threads: int) -> Gram:
    def block(rows: Indices, columns: Indices) -> Floats:
        return values_of(kernel, Block(down.take(rows), across.take(columns)))

    return Gram.of_function(block, (down.set_size, across.set_size), threads)


def evaluate_block(function: BlockFunction, A: Rows, B: Rows) -> Floats:
    block = np.asarray(as_dense(function(A, B)))
    expected = (A.shape[0], B.shape[0])
    if block.shape != expected:
        raise ValueError(
            f"The kernel function returned shape {block.shape} for {expected[0]} and "
            f"{expected[1]} rows. It must return their whole block, of shape {expected}."
        )
    if block.dtype.kind not in "biuf":
        raise ValueError(f"The kernel function returned {block.dtype} values, not real numbers.")
    if not np.isfinite(block).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return block.astype(np.float64, copy=False)
