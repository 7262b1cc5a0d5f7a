"""Evaluates an expression that has a part written in Python, one block at a time.

A composite kernel states its formula once, over `Pairs`: either a block of rows against columns, or
each row against itself. A set of rows remembers its k(x, x), which normalised kernels need.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from mercer._engine.native import core
from mercer._engine.runtimes import blas_limit
from mercer._engine.sources import Against, Source, evaluate_block
from mercer._support.arrays import Floats, Indices, Rows, take_rows
from mercer._support.columns import take_columns

if TYPE_CHECKING:
    from mercer.kernels._algebra import Kernel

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


class BlockSource(Source):
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def limit_blas(self, threads: int) -> AbstractContextManager[None]:
        return blas_limit(threads, is_needed=False)

    def between(self, X: Rows, Y: Rows | None) -> core.Gram:
        down = Side.of(X)
        return self._gram(down, down if Y is None else Side.of(Y))

    def square(self, X: Rows, rows: Indices | None = None) -> core.Gram:
        return self.between(X, None).subset(rows, rows)

    def against(self, centres: Rows, indices: Indices) -> Against:
        across = Side.of(centres)
        return lambda X: self._gram(Side.of(X), across).transposed()

    def own_values(self, X: Rows) -> Floats:
        """k(x, x), without the blocks around the diagonal."""
        return values_of(self._kernel, Diagonal(Side.of(X)))

    def _gram(self, down: Side, across: Side) -> core.Gram:
        def block(rows: Indices, columns: Indices) -> Floats:
            return values_of(self._kernel, Block(down.take(rows), across.take(columns)))

        return core.Gram.callback(block, down.set_size, across.set_size)


def diagonal_of(source: Source, X: Rows, threads: int) -> Floats:
    """Return k(x, x) of each row."""
    if isinstance(source, BlockSource):
        with source.limit_blas(threads):
            return source.own_values(X)
    return np.asarray(core.diagonal(source.square(X), single=False, threads=threads), np.float64)
