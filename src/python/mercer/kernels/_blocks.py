"""Values and gradients of an expression that has a part written in Python, one block at a time.

A kernel states its formula over `Pairs`: either a block of rows against columns, or each row with
itself. A set of rows remembers its k(x, x), which normalised kernels need.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.gram import Gram
from mercer._engine.transforms import Chain, Selection, Transform
from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    as_dense,
    check_rows,
    is_float_table,
    take_rows,
)

if TYPE_CHECKING:
    from mercer.kernels._evaluation import Evaluator

BlockFunction: TypeAlias = Callable[[Rows, Rows], ArrayLike]

# scikit-learn's kernels return one block of slopes for each parameter, all at once. So the blocks
# must be small.
_GRADIENT_BLOCK_ROWS = 192


def as_numbers(X: Rows) -> Rows:
    """Return rows that native code can read. A Python kernel's rows may hold numbers as objects."""
    return X if is_float_table(X) else check_rows(X, "X")


class Side(NamedTuple):
    """The rows on one side of a block, taken from a larger set.

    `known` caches k(x, x) for the whole set, with NaN where it is not yet computed. `sets` caches
    the whole set after some chains of transforms. Every `Side` of the set shares both.
    """

    X: Rows
    places: Indices
    set_size: int
    transforms: Chain
    known: dict[tuple[int, Chain], Floats]
    sets: dict[Chain, Rows]

    @classmethod
    def of(cls, X: Rows) -> Side:
        return cls(X, np.arange(X.shape[0]), X.shape[0], (), {}, {(): X})

    def take(self, rows: Indices) -> Side:
        return self._replace(X=take_rows(self.X, rows), places=self.places[rows])

    def after(self, transform: Transform) -> Side:
        chain = (*self.transforms, transform)
        if isinstance(transform, Selection):  # it is cheap, and it takes rows of any type
            return self._replace(X=transform._apply(self.X, 1), transforms=chain)
        return self._replace(X=take_rows(self._set_after(chain), self.places), transforms=chain)

    def _set_after(self, chain: Chain) -> Rows:
        if chain not in self.sets:
            X, last = self._set_after(chain[:-1]), chain[-1]
            self.sets[chain] = last._apply(X if isinstance(last, Selection) else as_numbers(X), 1)
        return self.sets[chain]

    def diagonal(self, leaf: Evaluator) -> Floats:
        key = id(leaf), self.transforms  # the expression outlives its sides
        if (known := self.known.get(key)) is None:
            known = self.known[key] = np.full(self.set_size, np.nan)
        if len(missing := np.flatnonzero(np.isnan(known[self.places]))):
            known[self.places[missing]] = leaf._diagonal(take_rows(self.X, missing))
        return known[self.places]


class Block(NamedTuple):
    """The pairs of every row in `down` with every row in `across`."""

    down: Side
    across: Side

    def leaf(self, kernel: Evaluator) -> Floats:
        return evaluate_block(kernel._block, self.down.X, self.across.X)

    def ends(self, kernel: Evaluator) -> tuple[Floats, Floats]:
        """Return k(x, x) and k(z, z), in shapes that broadcast against the values."""
        down, across = (kernel._values(Diagonal(side)) for side in self)
        return down[:, None], across[None, :]

    def native_slopes(self, kernel: Evaluator, weights: Floats) -> Floats:
        down, across = (kernel._native_rows(side.X) for side in self)
        return kernel._backward(down, across, weights, 1).theta

    def end_slopes(self, kernel: Evaluator, by_down: Floats, by_across: Floats) -> Floats:
        """Return the slopes by log theta, given each pair's slopes by its two `ends`."""
        down = kernel._slopes(Diagonal(self.down), by_down.sum(axis=1))
        return down + kernel._slopes(Diagonal(self.across), by_across.sum(axis=0))

    def after(self, transform: Transform) -> Block:
        return Block(self.down.after(transform), self.across.after(transform))


class Diagonal(NamedTuple):
    """The pair of each row with itself. `with_noise` includes a kernel's white noise."""

    side: Side
    with_noise: bool = False

    def leaf(self, kernel: Evaluator) -> Floats:
        values = self.side.diagonal(kernel)
        return kernel._with_noise(self.side.X, values) if self.with_noise else values

    def ends(self, kernel: Evaluator) -> tuple[Floats, Floats]:
        values = kernel._values(Diagonal(self.side))
        return values, values

    def native_slopes(self, kernel: Evaluator, weights: Floats) -> Floats:
        return kernel._self_backward(kernel._native_rows(self.side.X), weights, 1)

    def end_slopes(self, kernel: Evaluator, by_down: Floats, by_across: Floats) -> Floats:
        return kernel._slopes(Diagonal(self.side), by_down + by_across)

    def after(self, transform: Transform) -> Diagonal:
        return self._replace(side=self.side.after(transform))


Pairs: TypeAlias = Block | Diagonal


def values_of(kernel: Evaluator, pairs: Pairs) -> Floats:
    values = kernel._values(pairs)
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


def ratio(above: Floats, below: Floats) -> Floats:
    """Return the quotient, or 0 where that divides by zero."""
    above, below = np.broadcast_arrays(above, below)
    return np.divide(above, below, out=np.zeros(above.shape), where=below != 0)


def block_gram(kernel: Evaluator, down: Side, across: Side, threads: int) -> Gram:
    def block(rows: Indices, columns: Indices) -> Floats:
        return values_of(kernel, Block(down.take(rows), across.take(columns)))

    return Gram.of_function(block, (down.set_size, across.set_size), threads)


def block_slopes(
    kernel: Evaluator, X: Rows, Y: Rows | None, weights: Floats, *, lower_only: bool
) -> Floats:
    """Return the slopes of Σ weights ⊙ k(X, Y) by the logarithms of theta."""
    slopes, step = np.zeros(len(kernel._parameters())), _GRADIENT_BLOCK_ROWS
    down = Side.of(X)
    across = down if Y is None else Side.of(Y)
    for top in range(0, down.set_size if len(slopes) else 0, step):
        for left in range(0, top + 1 if lower_only else across.set_size, step):
            part = weights[top : top + step, left : left + step]
            rows, columns = top + np.arange(part.shape[0]), left + np.arange(part.shape[1])
            pairs = Block(down.take(rows), across.take(columns))
            slopes += kernel._slopes(pairs, np.tril(part) if lower_only and top == left else part)
    return slopes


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
