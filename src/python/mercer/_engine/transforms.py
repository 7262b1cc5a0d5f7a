"""Functions that a kernel applies to each row once, before it compares any two.

A row's result depends on that row alone, so its batch, its container and the threads change no bit.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

from mercer._engine.native import core, native_input
from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    as_dense,
    has_finite_sum,
    is_sparse,
    read_only,
)
from mercer._support.columns import require_columns, take_columns
from mercer._support.memory import require_room
from mercer._support.readings import unboxed_columns


class Transform:
    """An immutable function of a row. Two are equal if they hold the same numbers."""

    _digest: bytes

    # If this is True, the meaning of the outputs depends on the rows. See `_learn`.
    learns = False

    def _freeze(self, **arrays: NDArray[Any]) -> None:
        """Keep these arrays, which nothing else may refer to, as attributes."""
        digest = hashlib.sha256(repr([each.shape for each in arrays.values()]).encode())
        for array in arrays.values():
            array += 0  # −0.0 becomes 0.0
            digest.update(read_only(array).data)
        vars(self).update(arrays, _digest=digest.digest())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed. Make a new one.")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._digest == self._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def _output_width(self, width: int) -> int:
        """Return the number of outputs. Refuse a number of inputs that does not fit."""
        raise NotImplementedError

    def _apply(self, X: Rows, threads: int) -> Rows:
        """Return the results for checked rows."""
        raise NotImplementedError

    def _learn(self, X: Rows) -> tuple[Rows, "Transform"]:
        """Return the results, and the transform for other rows that are compared with these."""
        raise NotImplementedError

    def _backward(self, X: Rows, by_outputs: Floats, threads: int) -> Floats:
        """Turn the slopes of a sum by the results for X into its slopes by X."""
        raise NotImplementedError


# Transforms in the order in which they are applied.
Chain: TypeAlias = tuple[Transform, ...]
# What takes the place of a chain's last transform, once that has learnt from some rows.
Learnt: TypeAlias = dict[Chain, Transform]


class Selection(Transform):
    """Some columns, which may repeat."""

    columns: Indices

    def __init__(self, columns: Sequence[int] | Indices) -> None:
        self._freeze(columns=np.array(columns, np.int64))

    def _output_width(self, width: int) -> int:
        require_columns(self.columns, width)
        return len(self.columns)

    def _apply(self, X: Rows, threads: int) -> Rows:
        return take_columns(X, self.columns)

    def _backward(self, X: Rows, by_outputs: Floats, threads: int) -> Floats:
        slopes = np.zeros(X.shape)
        np.add.at(slopes.T, self.columns, by_outputs.T)
        return slopes


class Projection(Transform):
    """The function x @ matrix. NumPy reads it as that matrix."""

    matrix: Floats

    def __init__(self, matrix: ArrayLike) -> None:
        self._freeze(matrix=np.array(matrix, np.float64, order="C"))

    def __repr__(self) -> str:
        return "<{} × {} matrix>".format(*self.matrix.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype, copy=copy)

    def _output_width(self, width: int) -> int:
        inputs, outputs = self.matrix.shape
        if width != inputs:
            raise ValueError(
                f"The kernel's matrix has shape {self.matrix.shape}, but it gets {width} features. "
                "It needs a row for each feature."
            )
        return int(outputs)

    def _apply(self, X: Rows, threads: int) -> Floats:
        _require_room((X.shape[0], self._output_width(X.shape[1])))
        # The last bits of a blocked matrix product would depend on the shape of the batch.
        result = native_input(X).project(self.matrix, threads)
        if not (has_finite_sum(result) or np.isfinite(result).all()):
            raise ValueError("The rows times the kernel's matrix overflow. Scale the features.")
        return result

    def _backward(self, X: Rows, by_outputs: Floats, threads: int) -> Floats:
        return native_input(by_outputs).project(self.matrix.T, threads)


class PiecewiseLinear(Transform):
    """A function of each column. Column c has the knots from `_starts[c]` to `_starts[c + 1]`."""

    _starts: Indices
    _knots: Floats
    _values: Floats
    _keeps_zeros: bool

    def __init__(self, starts: Indices, knots: Floats, values: Floats) -> None:
        self._freeze(_starts=starts, _knots=knots, _values=values)
        vars(self).update(_keeps_zeros=not self._at(np.zeros((1, len(starts) - 1)), 1).any())

    def _output_width(self, width: int) -> int:
        if width != (count := len(self._starts) - 1):
            raise ValueError(f"The warp has {count} columns, but it gets {width} features.")
        return count

    def _apply(self, X: Rows, threads: int) -> Rows:
        if is_sparse(X) and self._keeps_zeros:
            return type(X)((self._at(X, threads), X.indices, X.indptr), X.shape)
        self._output_width(X.shape[1])
        _require_room(X.shape)
        return self._at(as_dense(X), threads).reshape(X.shape)

    def _backward(self, X: Rows, by_outputs: Floats, threads: int) -> Floats:
        return by_outputs * self._at(as_dense(X), threads, slopes=True).reshape(X.shape)

    def _at(self, X: Rows, threads: int, *, slopes: bool = False) -> Floats:
        """Return the values or the slopes at the stored entries of X, in one dimension."""
        self._output_width(X.shape[1])
        return native_input(X).warp(self._starts, self._knots, self._values, slopes, threads)


class Directions(Transform):
    """The row with √bias as one more feature, at length 1. A row of zeros stays as it is."""

    _last: Floats

    def __init__(self, bias: float) -> None:
        self._freeze(_last=np.array([math.sqrt(bias)]))

    def _output_width(self, width: int) -> int:
        return width + 1

    def _apply(self, X: Rows, threads: int) -> Rows:
        X = self._extended(X)
        view = core.Points(native_input(X), None, None, (), True).coordinates(False, threads)
        return sparse.csr_array(view, X.shape) if isinstance(view, tuple) else view

    def _backward(self, X: Rows, by_outputs: Floats, threads: int) -> Floats:
        # A direction u does not move along itself, and the row's length is u·x.
        units = as_dense(self._apply(X, threads))
        along, lengths = (
            np.einsum("ij,ij->i", units, each)[:, None]
            for each in (by_outputs, as_dense(self._extended(X)))
        )
        return np.asarray((by_outputs - along * units) / np.where(lengths, lengths, np.inf))[:, :-1]

    def _extended(self, X: Rows) -> Rows:
        last = np.full((X.shape[0], 1), self._last)
        return sparse.hstack([X, sparse.csr_array(last)], "csr") if is_sparse(X) else np.c_[X, last]


def _require_room(shape: tuple[int, ...]) -> None:
    require_room(shape, 8, "The transformed rows", "Use fewer rows or columns.")


def prepended(first: Transform, chain: Chain) -> Chain:
    """Return the chain that applies `first` before the others. Two selections become one."""
    if isinstance(first, Selection) and chain and isinstance(second := chain[0], Selection):
        second._output_width(len(first.columns))
        return Selection(first.columns[second.columns]), *chain[1:]
    return first, *chain


def only_selects(chain: Chain) -> bool:
    return all(isinstance(each, Selection) for each in chain)


class TransformedRows:
    """Some rows after any chain. Chains that begin alike share that work.

    Rows that are compared with each other share one `learnt`, which the first of them fill.
    """

    def __init__(self, X: Rows, threads: int, learnt: Learnt | None = None) -> None:
        self._results: dict[Chain, Rows] = {(): X}
        self._threads, self._learnt = threads, {} if learnt is None else learnt

    def after(self, chain: Chain) -> Rows:
        if chain not in self._results:
            X, last = self.after(chain[:-1]), self._learnt.get(chain, chain[-1])
            if last.learns:
                self._results[chain], self._learnt[chain] = last._learn(X)
            else:
                self._results[chain] = unboxed_columns(last._apply(X, self._threads))
        return self._results[chain]

    def backward(self, chain: Chain, slopes: Floats) -> Floats:
        """Turn the slopes of a sum by the chain's results into its slopes by the rows."""
        for at in reversed(range(len(chain))):
            slopes = chain[at]._backward(self.after(chain[:at]), slopes, self._threads)
        return slopes
