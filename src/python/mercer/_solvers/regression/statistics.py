"""The sufficient statistics of least squares: sums over the rows, from which ridge can be solved.

The statistics of two sets of rows add up. So the rows can be streamed, taken away again, or spread
over a cluster.
"""

import copy
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from mercer._engine import linalg
from mercer._engine.scales import typical
from mercer._solvers.regression.outliers import MAX_OUTLIERS, LinearModel, WeightedRows
from mercer._support.arrays import Floats, Rows, as_dense, batches, is_sparse

_EPS = float(np.finfo(np.float64).eps)

# A row is an outlier if its size is this many times the typical one. A row's size is its weight
# times its squared distance from the origin.
_OUTLIER_RATIO = 1e6

_FEW_TARGETS = 16


class Origins(NamedTuple):
    """The reference values that two sets of statistics must share in order to add up."""

    features: Floats
    targets: Floats
    outlier_size: float  # A larger row is an outlier. 0 means that no row is.

    @classmethod
    def of(cls, features: Floats, targets: Floats, weights: Floats) -> Self:
        """Choose them from a sample of the rows. Medians lie among the ordinary rows."""
        middle = _medians(features)
        with np.errstate(over="ignore"):
            limit = _OUTLIER_RATIO * typical(_sizes(features - middle, weights))
        return cls(middle, _medians(targets), limit if limit < np.inf else 0.0)


class SufficientStatistics:
    """Weighted sums over the rows, with z = [features, 1].

    `sums` is the lower triangle of Σ w·z·zᵀ. For each target, `cross` is Σ w·z·y and `squares` is
    Σ w·y². Features and targets are measured from an origin among them, so that centring the sums
    later cancels few digits. An outlier would swamp the sums, so it is kept whole instead, as a row
    [features, targets, weight] of `outliers`.
    """

    def __init__(self, origins: Origins) -> None:
        self.feature_origin, self.target_origin, self.outlier_size = origins
        size, targets = self.width + 1, len(self.target_origin)
        self.sums = np.zeros((size, size))
        self.cross, self.squares = np.zeros((size, targets)), np.zeros(targets)
        self.outliers = np.empty((0, size + targets))

    @property
    def width(self) -> int:
        return len(self.feature_origin)

    @property
    def origins(self) -> Origins:
        return Origins(self.feature_origin, self.target_origin, self.outlier_size)

    @property
    def weight(self) -> float:
        return float(self.sums[-1, -1] + self.outliers[:, -1].sum())

    def add(
        self, features: Rows, targets: Floats, weights: Floats, threads: int, sign: float = 1
    ) -> None:
        """Add these rows, or take them away if `sign` is −1."""
        if self._add_in_one_product(features, targets, weights, threads, sign):
            return
        shifted, origin = self._shifted(features)
        large = np.flatnonzero(_sizes(shifted, weights) > (self.outlier_size or np.inf))
        if 0 < len(large) <= MAX_OUTLIERS:
            rows = [as_dense(features[large]), targets[large], sign * weights[large]]
            self._add_outliers(np.column_stack(rows), threads)
            weights = weights.copy()
            weights[large] = 0
        self._add_to_sums(shifted, origin, targets, weights, threads, sign)

    def _add_in_one_product(
        self, features: Rows, targets: Floats, weights: Floats, threads: int, sign: float
    ) -> bool:
        """Add the rows by one product of [features, 1, targets] with itself, if that is faster.

        With few targets, that costs less than another pass over the features. Return False, and add
        nothing, if the product is large beside the block, or if a row may be an outlier.
        """
        width, size = self.width, self.width + 1 + targets.shape[1]
        is_small = size**2 <= max(len(weights) * width / 2, 2**14)
        if is_sparse(features) or targets.shape[1] > _FEW_TARGETS or not is_small:
            return False
        square, extras = np.zeros((size, size)), np.column_stack([np.ones(len(weights)), targets])
        origin = np.concatenate([self.feature_origin, [0], self.target_origin])
        linalg.add_outer_products(square, features, extras, origin, np.sqrt(weights), sign, threads)
        if not abs(square.diagonal()[:width].sum()) <= (self.outlier_size or np.inf):
            return False
        self.sums += square[: width + 1, : width + 1]
        self.cross += square[width + 1 :, : width + 1].T
        self.squares += square.diagonal()[width + 1 :]
        return True

    def _shifted(self, features: Rows) -> tuple[Rows, Floats]:
        """Subtract the origin if it dwarfs the features' spread. Also return what is left of it."""
        origin = self.feature_origin
        if is_sparse(features):  # A column with a median other than zero is dense already.
            ones = sparse.csr_array(np.ones((features.shape[0], 1)))
            return sparse.csr_array(features - ones @ sparse.csr_array(origin[None])), 0 * origin
        spread = np.sort(np.abs(features[:16] - origin), axis=0)[-2:][0]
        if (np.abs(origin) > 30 * spread).any():
            return features - origin, 0 * origin
        return np.ascontiguousarray(features, np.float64), origin

    def _add_to_sums(
        self, X: Rows, origin: Floats, targets: Floats, weights: Floats, threads: int, sign: float
    ) -> None:
        """Add rows whose features, measured from `feature_origin`, are X − origin."""
        roots, ones = np.sqrt(weights), np.ones((len(weights), 1))
        values = targets - self.target_origin
        weighted = (sign * weights)[:, None] * values
        totals = weighted.sum(axis=0)
        if is_sparse(X):
            z = sparse.hstack([X, ones]).multiply(roots[:, None]).tocsr()
            for rows, strip in batches(z.T.tocsr(), 64 * self.width):
                self.sums[rows] += sign * np.tril((strip @ z).toarray(), rows.start)
        else:
            origins = np.append(origin, [0])
            linalg.add_outer_products(self.sums, X, ones, origins, roots, sign, threads)
        self.cross[:-1] += linalg.times(X.T, weighted, threads) - np.outer(origin, totals)
        self.cross[-1] += totals
        self.squares += np.einsum("ij,ij->j", weighted, values)

    def outlier_rows(self) -> WeightedRows:
        rows, width = self.outliers, self.width
        return WeightedRows(rows[:, :width], rows[:, width:-1], rows[:, -1])

    def outlier_sizes(self) -> Floats:
        features, _, weights = self.outlier_rows()
        return _sizes(features - self.feature_origin, weights)

    def _add_outliers(self, rows: Floats, threads: int) -> None:
        """Keep these rows. A row of negative weight removes its stored copy, with no rounding."""
        rows = np.vstack([self.outliers, rows])
        features, targets, weights = rows[:, : self.width], rows[:, self.width : -1], rows[:, -1]
        kept = np.ones(len(rows), bool)
        for gone in np.flatnonzero(weights < 0):
            is_twin = kept & (targets == targets[gone]).all(axis=1) & (weights == -weights[gone])
            twins = np.flatnonzero(is_twin)
            # A map may round a row differently in another block.
            allowed = 1e-6 * np.abs(features[gone] - self.feature_origin).max()
            gaps = np.abs(features[twins] - features[gone]).max(axis=1)
            if gaps.min(initial=np.inf) <= allowed:
                kept[[gone, twins[gaps.argmin()]]] = False
        self.outliers = rows[kept]
        if len(self.outliers) > MAX_OUTLIERS:
            ranks = np.argsort(np.argsort(-np.abs(self.outlier_sizes())))
            self._absorb((ranks >= MAX_OUTLIERS).astype(np.float64), threads)

    def _absorb(self, shares: Floats, threads: int) -> None:
        """Move these shares of the outliers' weights into the sums."""
        features, targets, weights = self.outlier_rows()
        shifted, zero = features - self.feature_origin, np.zeros(self.width)
        for sign in (1, -1):
            if (moved := np.maximum(sign * shares * weights, 0)).any():
                self._add_to_sums(shifted, zero, targets, moved, threads, sign)
        self.outliers = np.column_stack([features, targets, (1 - shares) * weights])[shares < 1]

    def ready_to_solve(self, threads: int) -> Self:
        """Return statistics in which a small part of each outlier's weight is in the sums.

        That part has the size of an ordinary row. It is needed because the sums may have no other
        row in the outlier's direction. A row of negative weight goes into the sums whole, because
        they hold the row that it takes away.
        """
        if not len(self.outliers):
            return self
        sizes, ready = self.outlier_sizes(), copy.deepcopy(self)
        with np.errstate(divide="ignore"):
            shares = np.minimum(self.outlier_size / _OUTLIER_RATIO / sizes, 1)
        ready._absorb(np.where(sizes > 0, shares, 1), threads)
        return ready

    def of_target(self, column: int) -> Self:
        """Return a copy with only one of the targets."""
        one = type(self)(self.origins._replace(targets=self.target_origin[[column]]))
        one.sums[:], one.cross[:, 0] = self.sums, self.cross[:, column]
        one.squares[0] = self.squares[column]
        one.outliers = self.outliers[:, [*range(self.width), self.width + column, -1]]
        return one

    def _combined(self, other: Self, operation: np.ufunc) -> Self:
        total = copy.copy(self)
        for name in ("sums", "cross", "squares"):
            setattr(total, name, operation(getattr(self, name), getattr(other, name)))
        if len(rows := other.outliers):
            total._add_outliers(np.column_stack([rows[:, :-1], operation(0, rows[:, -1])]), 1)
        return total

    def __add__(self, other: Self | float) -> Self:
        """Return the statistics of both sets of rows. A number is ignored, so that `sum` works."""
        return self._combined(other, np.add) if isinstance(other, SufficientStatistics) else self

    __radd__ = __add__

    def __sub__(self, other: Self) -> Self:
        return self._combined(other, np.subtract)

    def centred_squares(self) -> Floats:
        """Return each feature's weighted sum of squares about its mean, without the outliers."""
        totals = self.sums[-1, :-1]
        squares: Floats = self.sums.diagonal()[:-1] - totals * (totals / (self.sums[-1, -1] or 1))
        return np.maximum(squares, 0)

    def variances(self, *, share_rounding: bool) -> Floats:
        """Return the features' variances, and 1 for a feature that is constant.

        Features that `share_rounding` all have rounding errors of the size of the largest.
        """
        features, _, weights = self.outlier_rows()
        shifted = features - self.feature_origin
        squares = self.sums.diagonal()[:-1] + np.einsum("i,ij,ij->j", weights, shifted, shifted)
        means = (self.sums[-1, :-1] + np.einsum("i,ij->j", weights, shifted)) / self.weight
        variances = squares / self.weight - means**2
        magnitudes = (self.feature_origin + means) ** 2 + share_rounding * variances.max()
        rounding = 64 * _EPS * squares / self.weight + (64 * _EPS) ** 2 * magnitudes
        return np.where(variances > rounding, variances, 1)

    def mean_squared_errors(self, model: LinearModel, threads: int) -> Floats:
        """Return the model's error on these rows, for each target."""
        coef, intercept = model
        at_origin = linalg.matmul(self.feature_origin, coef, threads) + intercept
        line = np.vstack([coef, at_origin - self.target_origin])
        half = linalg.matmul(self.sums, line, threads) - self.sums.diagonal()[:, None] / 2 * line
        errors: Floats = self.squares + 2 * np.einsum("ij,ij->j", line, half - self.cross)
        features, targets, weights = self.outlier_rows()
        residuals = linalg.matmul(features, coef, threads) + intercept - targets
        errors += np.einsum("i,ij,ij->j", weights, residuals, residuals)
        return errors / self.weight


def _medians(rows: Floats) -> Floats:
    """Return the median of each column, among a few dozen of the rows."""
    few = np.sort(rows[:: len(rows) // 32 + 1], axis=0)
    middle: Floats = few[len(few) // 2].copy()
    return middle


def _sizes(features: Rows, weights: Floats) -> Floats:
    if is_sparse(features):
        return np.asarray(weights * features.multiply(features).sum(axis=1))
    sizes: Floats = weights * np.einsum("ij,ij->i", features, features)
    return sizes
