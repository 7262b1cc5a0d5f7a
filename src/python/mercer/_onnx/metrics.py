"""The metrics of src/cpp/kernel/leaf.h, between new rows and a model's centres.

As in the engine, a squared distance is ‖x‖² + ‖z‖² − 2x·z around the centres' median. That cancels
for a close pair. So where a profile would show the error, such pairs are computed again from their
differences.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mercer._engine.program import Space
from mercer._onnx.control import by_rows, refuse
from mercer._onnx.elementary import TINY, arcsin, ratio, squared_lengths, with_column
from mercer._onnx.graph import Tensor, hstack
from mercer._onnx.spaces import Centres, after, coordinates
from mercer._onnx.sparse_sums import sums_over_entries
from mercer._support.arrays import Floats, as_dense

# Up to this product of a profile's slope and ‖z‖², cancellation costs it at most about 1e-13.
_SAFE_SIZE = 1e3

# A pair is close if its squared distance is below this share of ‖z‖². The others keep 12 digits.
_CLOSE = 1e-4

# The engine's own share is this times 4 + √features. See `threshold` in src/cpp/gram/metrics.cpp.
_ENGINE_CLOSE = 2.0**-53 * (1 / 4e-13 + 4)

# With so few features, it is quicker to take all differences than to look for close pairs.
_FEW_FEATURES = 3

# Each distance is a sum of these terms, times this power of the features' scales.
_TERMS: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], int]] = {
    "squared_l2": (lambda x, z: (x - z) ** 2, 2),
    "l1": (lambda x, z: abs(x - z), 1),
    "chi2": (lambda x, z: (x - z) * ((x - z) / (x + z).at_least(TINY)), 0),
}


def _sum_of_terms(metric: str, X: Tensor, Z: Tensor, weights: Floats) -> Tensor:
    def direct(rows: Tensor) -> Tensor:
        terms = _TERMS[metric][0](rows.unsqueeze(2), Z.T)
        return rows.like(weights[None]).op("MatMul", terms).op("Squeeze", [1])

    return direct(X) if X.width <= _FEW_FEATURES else by_rows(direct, X, least_rows=1)


@dataclass
class Pairs:
    """Each row of X with each centre, or with each of those at `places`.

    `slopes` holds, for each space, the steepest slope of any profile by its squared distance.
    """

    X: Tensor
    centres: Centres
    places: Tensor | None = None
    slopes: dict[Space, float] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return self.centres.count if self.places is None else self.places.width

    def dot(self, space: Space, centre: Floats | float = 0.0) -> Tensor:
        X = coordinates(space, self.X, centre)
        if self.centres.stays_sparse(space):
            return sums_over_entries(X, self.centres.sparse(space, centre), lambda x, z: x * z)
        return X.dots(self._chosen(self._coordinates(space, centre)))

    def row_dot(self, space: Space, centre: Floats | float = 0.0) -> Tensor:
        return squared_lengths(coordinates(space, self.X, centre))

    def column_dot(self, space: Space, centre: Floats | float = 0.0) -> Tensor:
        if self.centres.stays_sparse(space):
            return self.X.like(self.centres.sparse(space, centre).power(2).sum(axis=1)[None])
        return self._chosen(squared_lengths(self._coordinates(space, centre))).T

    def tanimoto(self, space: Space) -> Tensor:
        squares, dot = self.row_dot(space) + self.column_dot(space), self.dot(space)
        return squares.equals(0).choose(1, dot / (squares - dot))

    def angle(self, space: Space) -> Tensor:
        """Return θ / π. ‖u − v‖ gives a small angle accurately, and ‖u + v‖ one near π."""
        U = after(space.transforms, self.X)
        apart, together = (self._distance("squared_l2", space, each) for each in (U, -U))
        acute = arcsin(ratio(apart.at_most(together), apart + together).sqrt()) * (2 / math.pi)
        return (apart > together).choose(1 - acute, acute)

    def distance(self, metric: str, space: Space) -> Tensor:
        X = after(space.transforms, self.X)
        if metric == "chi2":
            X = refuse(X, X < 0, "A chi2 kernel takes no negative values.")
        return self._distance(metric, space, X)

    def _distance(self, metric: str, space: Space, X: Tensor) -> Tensor:
        """X has gone through the space's transforms."""
        if self.centres.stays_sparse(space):
            return self._sparse_distance(metric, space, X)
        if metric == "squared_l2" and X.width > _FEW_FEATURES:
            return self._expanded(space, X)
        weights = np.power(space.scales or [1.0] * X.width, _TERMS[metric][1])
        return _sum_of_terms(metric, X, self._chosen(self.centres.tensor(space)), weights)

    def as_rounded(self, metric: str, space: Space) -> Tensor:
        """Return a plain distance by the engine's operations, in the engine's order.

        On data with few digits, many neighbours are equally far, and rounding alone ranks them.
        """
        if metric not in ("squared_l2", "l1") or self.centres.stays_sparse(space):
            return METRICS[metric](self, space)
        centre = self.centres.centre(space)
        x, z = coordinates(space, self.X, centre), self._coordinates(space, centre)
        if metric == "l1":
            return _sum_of_terms(metric, x, z, np.ones(x.width))
        rows, columns = squared_lengths(x), squared_lengths(z)
        squares = (rows + columns.T - 2 * x.dots(z)).at_least(0)
        limits = rows.at_most(columns.T) * (_ENGINE_CLOSE * (4 + math.sqrt(x.width)))
        return self._repaired(space, after(space.transforms, self.X), squares, limits)

    def _expanded(self, space: Space, X: Tensor) -> Tensor:
        centre = self.centres.centre(space)
        x, z = (X - centre) * (space.scales or 1), self._coordinates(space, centre)
        sizes = (z * z).sum()
        right = hstack([with_column(-2 * z, 1), sizes])
        squares = with_column(hstack([x, (x * x).sum()]), 1).dots(self._chosen(right))
        if self._is_smooth(space):
            return squares
        return self._repaired(space, X, squares, self._chosen(sizes * _CLOSE).T)

    def _repaired(self, space: Space, X: Tensor, squares: Tensor, limits: Tensor) -> Tensor:
        """Compute again, from differences, each squared distance that is below its limit."""
        Z = self._chosen(self.centres.tensor(space))

        def direct(pairs: Tensor) -> Tensor:
            gaps = (X.take(pairs.take(0, 1)) - Z.take(pairs.take(1, 1))) * (space.scales or 1)
            return gaps**2 @ np.ones((X.width, 1))

        # NonZero is slow, so it reads only the rows that have a close pair.
        margins = squares - limits
        rows = (margins.op("ReduceMin", [1], keepdims=0) < 0).argwhere().take(0, 1)
        found = (margins.take(rows) < 0).argwhere()
        pairs = hstack([rows.take(found.take([0], 1)), found.take([1], 1)])
        return squares.op("ScatterND", pairs, by_rows(direct, pairs).take(0, 1))

    def _is_smooth(self, space: Space) -> bool:
        """Say whether no profile shows the cancellation in a squared distance."""
        if (slope := self.slopes.get(space, math.inf)) == math.inf:
            return False
        centre = self.centres.centre(space)
        if self.centres.stays_sparse(space):
            sizes = self.centres.sparse(space, centre).power(2).sum(axis=1)
        else:
            offsets = (as_dense(self.centres.native(space)) - centre) * (space.scales or 1)
            sizes = np.einsum("ij,ij->i", offsets, offsets)
        return bool(slope * float(sizes.max()) <= _SAFE_SIZE)

    def _sparse_distance(self, metric: str, space: Space, X: Tensor) -> Tensor:
        """Add the terms of a centre's entries, and those that only the row has."""
        term, centre = _TERMS[metric][0], 0.0 if metric == "chi2" else self.centres.centre(space)
        if metric == "squared_l2" and self._is_smooth(space):
            sizes = self.row_dot(space, centre) + self.column_dot(space, centre)
            return sizes - 2 * self.dot(space, centre)
        X, Z = (X - centre) * (space.scales or 1), self.centres.sparse(space, centre)

        def beyond(values: Tensor) -> Tensor:
            return values.sum() - sums_over_entries(values, Z, lambda x, _: x)

        # The sum beyond the entries cancels. A count does not, and shows when that sum is empty.
        alone = term(X, X.like(0))
        rest = beyond(alone).at_least(0) * beyond(alone.op("Sign")).op("Sign")
        return sums_over_entries(X, Z, term) + rest

    def _coordinates(self, space: Space, centre: Floats | float) -> Tensor:
        return coordinates(space._replace(transforms=()), self.centres.tensor(space), centre)

    def _chosen(self, Z: Tensor) -> Tensor:
        return Z if self.places is None else Z.take(self.places)


METRICS: dict[str, Callable[[Pairs, Space], Tensor]] = {
    "none": lambda pairs, _: pairs.X.for_each_row(0.0),
    "dot": Pairs.dot,
    "centred_dot": lambda pairs, space: pairs.dot(space, pairs.centres.centre(space)),
    "row_dot": Pairs.row_dot,
    "centred_row_dot": lambda pairs, space: pairs.row_dot(space, pairs.centres.centre(space)),
    "column_dot": Pairs.column_dot,
    "squared_l2": lambda pairs, space: pairs.distance("squared_l2", space),
    "l1": lambda pairs, space: pairs.distance("l1", space),
    "chi2": lambda pairs, space: pairs.distance("chi2", space),
    "tanimoto": Pairs.tanimoto,
    "angle": Pairs.angle,
}
