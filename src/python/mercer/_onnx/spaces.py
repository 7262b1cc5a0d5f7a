"""The transforms of a kernel, and a model's centres in each of its spaces."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array
from sklearn.preprocessing import normalize

from mercer._engine.compiled import frame_centre
from mercer._engine.program import Space
from mercer._engine.substrings import Substrings, Vocabulary
from mercer._engine.transforms import (
    Chain,
    Directions,
    PiecewiseLinear,
    Projection,
    Selection,
    TransformedRows,
)
from mercer._onnx.elementary import interpolate, unit_rows, with_column
from mercer._onnx.graph import Graph, Tensor
from mercer._onnx.rules import rule_for
from mercer._support.arrays import Floats, Rows, as_dense, is_sparse

# Sparse centres are made dense if that leaves them this small, or if they are this full.
_MAX_DENSE_ENTRIES, _DENSE_SHARE = 2**20, 0.05

_PLAIN = Space()


def _warp(warp: PiecewiseLinear, X: Tensor) -> Tensor:
    ends = warp._starts[1:-1]
    return interpolate(X, np.split(warp._knots, ends), np.split(warp._values, ends))


TRANSFORMS: dict[type, Callable[[Any, Tensor], Tensor] | str] = {
    Selection: lambda selection, X: X.take(selection.columns, 1),
    Projection: lambda projection, X: X @ projection.matrix,
    PiecewiseLinear: _warp,
    Directions: lambda directions, X: unit_rows(with_column(X, directions._last[0])),
    **dict.fromkeys((Substrings, Vocabulary), "it reads strings of any length."),
}


def after(chain: Chain, X: Tensor) -> Tensor:
    for transform in chain:
        X = rule_for(TRANSFORMS, transform)(transform, X)
    return X


def coordinates(space: Space, X: Tensor, centre: Floats | float = 0.0) -> Tensor:
    """Return the rows as a dot product in this space sees them."""
    X = after(space.transforms, X) - centre
    return unit_rows(X) if space.unit_rows else X * (space.scales or 1)


def matrix(graph: Graph, X: Rows) -> Tensor:
    """Return rows as a float64 constant. The file holds them in a smaller form if it is exact."""
    if not is_sparse(X):
        with np.errstate(invalid="ignore", over="ignore", under="ignore"):
            forms = (X.astype(each, copy=False) for each in (np.uint8, np.float32))
            stored = next((each for each in forms if np.array_equal(each, X)), X)
        return graph.constant(stored).astype(np.float64)
    if 2 * X.nnz >= (size := math.prod(X.shape)) or not X.nnz:
        return matrix(graph, X.toarray())
    entries, zero = coo_array(X), graph.constant([0.0])
    places = np.ravel_multi_index(entries.coords, X.shape)
    values = graph.constant(entries.data, np.float64)
    return zero.op("Expand", [size]).op("ScatterElements", places, values).reshape(*X.shape)


class Centres:
    """The rows with which a model compares new ones.

    The file holds dense centres once, and the graph takes them into each space as it does new rows.
    So a training row is exactly its own centre, which a rough kernel needs.

    Centred dot products subtract `origin` if it is given, and else the engine's centre of the rows.
    """

    def __init__(self, graph: Graph, X: Rows, origin: Rows | None = None) -> None:
        self.graph, self.count = graph, int(X.shape[0])
        self._X, self._rows = X, TransformedRows(X, 1)
        self._origin = self._rows if origin is None else TransformedRows(origin, 1)
        self._tensors: dict[Chain, Tensor] = {}

    def native(self, space: Space) -> Rows:
        """Return the centres after the space's transforms, as the engine has them."""
        return self._rows.after(space.transforms)

    def centre(self, space: Space) -> Floats | float:
        rows = self._origin.after(space.transforms)
        centre = frame_centre(rows, np.arange(rows.shape[0]))
        return 0.0 if centre is None else np.asarray(as_dense(centre)[0], np.float64)

    def stays_sparse(self, space: Space) -> bool:
        return _is_too_sparse(self.native(space))

    def sparse(self, space: Space, centre: Floats | float) -> csr_array:
        """Return their `coordinates`. The engine's centre is zero in all but the common columns."""
        Z = csr_array(self.native(space), dtype=np.float64)
        if np.any(centre):
            Z = Z - csr_array(np.ones((self.count, 1))) @ csr_array(np.atleast_2d(centre))
        if space.unit_rows:
            return normalize(normalize(Z, "max"))
        return csr_array(Z.multiply(space.scales)) if space.scales else Z

    def tensor(self, space: Space = _PLAIN) -> Tensor:
        """Return the centres after the space's transforms."""
        if (chain := space.transforms) not in self._tensors:
            if _is_too_sparse(self._X):
                self._tensors[chain] = matrix(self.graph, self.native(space))
            elif chain:
                self._tensors[chain] = after(chain, self.tensor())
            else:
                self._tensors[chain] = matrix(self.graph, self._X)
        return self._tensors[chain]


def _is_too_sparse(X: Rows) -> bool:
    return is_sparse(X) and math.prod(X.shape) > max(_MAX_DENSE_ENTRIES, X.nnz / _DENSE_SHARE)
