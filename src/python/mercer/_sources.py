"""Where kernel values come from: a native program, a Python function, or a stored matrix.

Everything else asks a source for a Gram matrix, and never learns which kind it is.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mercer._arrays import Floats, Indices, Rows, Values, as_dense, take_rows
from mercer._native import core
from mercer._programs import Leaf, Space, Steps, centred, compile_steps

BlockFunction: TypeAlias = Callable[[Rows, Rows], ArrayLike]

# From new rows to the matrix k(centres, new rows).
Against: TypeAlias = Callable[[Rows], core.Gram]


def product(gram: core.Gram, V: Values, threads: int, *, single: bool = False) -> Floats:
    """K·V for a 2-D V, without storing K. `single` allows float32 kernel values."""
    count, outputs = V.shape
    ends, columns = np.array([count]), np.arange(outputs)[None]
    magnitude = math.inf if single else 0
    return core.weighted_sums(gram.transposed(), V, ends, columns, outputs, magnitude, threads)


class LinearFeatures(NamedTuple):
    """A kernel as k(x, z) = φ(x)·φ(z) + constant."""

    of: Callable[[Rows], Rows]
    constant: float
    workspace: int = 0  # the numbers that `of` needs for a row, if far more than the row has


class Source(ABC):
    # Whether it has `linear_features`.
    is_linear = False

    def limit_blas(self, threads: int) -> AbstractContextManager[None]:
        """Hold BLAS to this many threads, if the values come from the user's code."""
        return nullcontext()

    @abstractmethod
    def square(self, X: Rows, rows: Indices | None = None) -> core.Gram:
        """The matrix of some training rows with themselves."""

    @abstractmethod
    def against(self, centres: Rows, indices: Indices) -> Against:
        """Prepares to compare new rows with `centres`, the training rows at `indices`."""

    def between(self, X: Rows, Y: Rows | None) -> core.Gram:
        if Y is None:
            return self.square(X)
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}.")
        # The centres choose the layout, and a sparse side must not be made dense.
        if sparse.issparse(Y) and not sparse.issparse(X):
            return self.against(Y, np.arange(Y.shape[0]))(X).transposed()
        return self.against(X, np.arange(X.shape[0]))(Y)

    def centres(self, X: Rows, rows: Indices) -> Rows:
        """What a model has to keep of these training rows."""
        return take_rows(X, rows)

    def linear_features(self, centres: Rows) -> LinearFeatures:
        """For the centres, and for rows that are compared with them."""
        raise NotImplementedError


class ProgramSource(Source):
    def __init__(self, steps: Steps) -> None:
        self._program, self._spaces = compile_steps(steps)
        leaves = [step for step in steps if isinstance(step, Leaf)]
        self._non_negative = {leaf.space for leaf in leaves if leaf.metric == "chi2"}
        self._constant, self._terms = self._program.linear_form() or (0.0, [])
        self.is_linear = bool(self._terms) and all(factor >= 0 for *_, factor in self._terms)

    def points(
        self, X: Rows, rows: Indices | None = None, anchors: Sequence[core.Points] | None = None
    ) -> list[core.Points]:
        """The rows in each space. With `anchors`, they can be compared with those points."""
        points = []
        for index, space in enumerate(self._spaces):
            selected = space.select(X)
            if space in self._non_negative and X.shape[0] and (lowest := selected.min()) < 0:
                raise ValueError(f"Negative values in data passed to a chi² kernel: {lowest:g}.")
            points.append(space.points(selected, rows, anchors[index] if anchors else None))
        return points

    def of_points(self, points: Sequence[core.Points]) -> core.Gram:
        return core.Gram.computed(self._program, points, points)

    def square(self, X: Rows, rows: Indices | None = None) -> core.Gram:
        return self.of_points(self.points(X, rows))

    def against(self, centres: Rows, indices: Indices) -> Against:
        anchors = self.points(centres)
        return lambda X: core.Gram.computed(self._program, anchors, self.points(X, None, anchors))

    def linear_features(self, centres: Rows) -> LinearFeatures:
        anchors = self.points(centres)

        def term(X: Rows, index: int, is_centred: bool, factor: float) -> Rows:
            space = self._spaces[index]
            X = space.select(X)
            if is_centred or space.scales or space.unit_rows:
                view = space.points(X, None, anchors[index]).coordinates(is_centred, 1)
                X = sparse.csr_array(view, X.shape) if isinstance(view, tuple) else view
            return X if factor == 1 else X.astype(np.float64, copy=False) * math.sqrt(factor)

        def features(X: Rows) -> Rows:
            parts = [term(X, *each) for each in self._terms]
            if len(parts) == 1:
                return parts[0]
            if any(map(sparse.issparse, parts)):
                return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
            return np.hstack(parts)

        return LinearFeatures(features, self._constant)


class AroundOrigin(ProgramSource):
    """A program whose centred dot products are of x − c and z − c. c is the one row of `origin`."""

    def __init__(self, steps: Steps, origin: Rows) -> None:
        super().__init__(steps)
        self._anchors = super().points(origin)

    def points(
        self, X: Rows, rows: Indices | None = None, anchors: Sequence[core.Points] | None = None
    ) -> list[core.Points]:
        return super().points(X, rows, self._anchors)


class ShiftedLinear(AroundOrigin):
    """A linear kernel of x − c and z − c."""

    def __init__(self, steps: Steps, origin: Rows) -> None:
        super().__init__(centred(steps), origin)


def constant_diagonal(steps: Steps) -> float | None:
    """k(x, x), if the program has only distances, so that it is the same for every x."""
    if any(isinstance(step, Leaf) and step.metric.endswith("dot") for step in steps):
        return None
    plain = [step._replace(space=Space()) if isinstance(step, Leaf) else step for step in steps]
    gram = ProgramSource(plain).square(np.zeros((1, 1)))
    return float(core.diagonal(gram, single=False, threads=1)[0])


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


class FunctionSource(Source):
    def __init__(self, function: BlockFunction) -> None:
        self._function = function

    def between(self, X: Rows, Y: Rows | None) -> core.Gram:
        other = X if Y is None else Y
        return core.Gram.callback(
            lambda rows, columns: evaluate_block(
                self._function, take_rows(X, rows), take_rows(other, columns)
            ),
            X.shape[0],
            other.shape[0],
        )

    def square(self, X: Rows, rows: Indices | None = None) -> core.Gram:
        return self.between(X, None).subset(rows, rows)

    def against(self, centres: Rows, indices: Indices) -> Against:
        return lambda X: self.between(X, centres).transposed()


class StoredSource(Source):
    """Each row of X holds its kernel values against all the training rows."""

    def between(self, X: Rows, Y: Rows | None) -> core.Gram:
        if Y is not None:
            raise ValueError("A precomputed matrix takes no Y: it is already k(X, Y).")
        return core.Gram.stored(np.require(as_dense(X), requirements="A"))

    def square(self, X: Rows, rows: Indices | None = None) -> core.Gram:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel matrix must be square to fit; got {X.shape}.")
        step = X.shape[0] // 256 + 1
        sample = as_dense(X[::step, ::step])
        if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
            warnings.warn(
                "The precomputed kernel matrix is not symmetric, so the model is not well "
                "defined. Pass (K + K.T) / 2.",
                stacklevel=2,
            )
        return self.between(X, None).subset(rows, rows)

    def against(self, centres: Rows, indices: Indices) -> Against:
        return lambda X: self.between(X, None).subset(None, indices).transposed()

    def centres(self, X: Rows, rows: Indices) -> Rows:
        return np.empty((0, 0))
