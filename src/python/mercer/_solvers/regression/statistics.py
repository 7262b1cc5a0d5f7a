"""Ridge on explicit features, from sums over the rows. The sums of any two sets of rows add up."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from mercer._engine import linalg
from mercer._engine.scales import typical
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.inverses import (
    diagonal_of,
    inverse,
    lengths_of,
    spectral_inverses,
    suits_one_spectrum,
)
from mercer._solvers.regression.outliers import (
    LinearModel,
    WeightedRows,
    weight_of_mean,
    with_far_rows,
)
from mercer._support.arrays import Floats, Indices, Rows, as_dense, batches
from mercer._support.memory import memory_budget

__all__ = [
    "MAX_FAR_ROWS",
    "LinearModel",
    "NormalEquations",
    "Origins",
    "SufficientStatistics",
    "equal_alphas",
]

_EPS = float(np.finfo(np.float64).eps)

# A row is far if its weighted squared length is this many times the typical one. More far rows than
# `MAX_FAR_ROWS` are no exception, so they go into the sums.
_FAR_RATIO = 1e6
MAX_FAR_ROWS = 256

_FEW_TARGETS = 16

Columns: TypeAlias = Indices | slice


class Origins(NamedTuple):
    """What sums must share to add up."""

    features: Floats
    targets: Floats
    limit: float  # beyond which a row is far; 0 if none is

    @classmethod
    def of(cls, features: Floats, targets: Floats, weights: Floats) -> Self:
        """From a sample of the rows. Medians lie among the ordinary ones."""
        middle = _middle(features)
        with np.errstate(over="ignore"):
            limit = _FAR_RATIO * typical(_sizes(features - middle, weights))
        return cls(middle, _middle(targets), limit if limit < np.inf else 0.0)

    def of_target(self, column: int) -> Self:
        return self._replace(targets=self.targets[[column]])


class SufficientStatistics:
    """With z = [features, 1]: the lower triangle of Σ w·z·zᵀ, and each target's Σ w·z·y and Σ w·y².

    Features and targets are measured from an origin among them, so that centring the sums later
    cancels few digits. Far rows are kept whole instead, as [features, targets, weight].
    """

    def __init__(self, feature_origin: Floats, target_origin: Floats, limit: float) -> None:
        self.feature_origin, self.target_origin, self.limit = feature_origin, target_origin, limit
        size, targets = len(feature_origin) + 1, len(target_origin)
        self.sums = np.zeros((size, size))
        self.cross, self.squares = np.zeros((size, targets)), np.zeros(targets)
        self.far = np.empty((0, size + targets))

    @property
    def width(self) -> int:
        return len(self.feature_origin)

    @property
    def origins(self) -> Origins:
        return Origins(self.feature_origin, self.target_origin, self.limit)

    @property
    def weight(self) -> float:
        return float(self.sums[-1, -1] + self.far[:, -1].sum())

    def add(
        self, features: Rows, targets: Floats, weights: Floats, threads: int, sign: float = 1
    ) -> None:
        if self._add_in_one_product(features, targets, weights, threads, sign):
            return
        shifted, origin = self._near_zero(features)
        far = np.flatnonzero(_sizes(shifted, weights) > (self.limit or np.inf))
        if 0 < len(far) <= MAX_FAR_ROWS:
            rows = np.column_stack([as_dense(features[far]), targets[far], sign * weights[far]])
            weights = weights.copy()
            weights[far] = 0
            self._keep_far(rows, threads)
        self._sum(shifted, origin, targets, weights, threads, sign)

    def _add_in_one_product(
        self, features: Rows, targets: Floats, weights: Floats, threads: int, sign: float
    ) -> bool:
        """With few targets, their whole square costs less than another pass over the features.

        It declines if that square is large beside the block, or if a row may be far.
        """
        width, size = self.width, self.width + 1 + targets.shape[1]
        is_small = size**2 <= max(len(weights) * width / 2, 2**14)
        if sparse.issparse(features) or targets.shape[1] > _FEW_TARGETS or not is_small:
            return False
        square, extras = np.zeros((size, size)), np.column_stack([np.ones(len(weights)), targets])
        origin = np.concatenate([self.feature_origin, [0], self.target_origin])
        linalg.add_outer_products(square, features, extras, origin, np.sqrt(weights), sign, threads)
        if not abs(square.diagonal()[:width].sum()) <= (self.limit or np.inf):
            return False
        self.sums += square[: width + 1, : width + 1]
        self.cross += square[width + 1 :, : width + 1].T
        self.squares += square.diagonal()[width + 1 :]
        return True

    def _near_zero(self, features: Rows) -> tuple[Rows, Floats]:
        """The features, less their origin if that dwarfs their spread; and what is left of it."""
        origin = self.feature_origin
        if sparse.issparse(features):  # a column with a median other than zero is dense already
            ones = sparse.csr_array(np.ones((features.shape[0], 1)))
            return sparse.csr_array(features - ones @ sparse.csr_array(origin[None])), 0 * origin
        spread = np.sort(np.abs(features[:16] - origin), axis=0)[-2:][0]
        if (np.abs(origin) > 30 * spread).any():
            return features - origin, 0 * origin
        return np.ascontiguousarray(features, np.float64), origin

    def _sum(
        self,
        features: Rows,
        origin: Floats,
        targets: Floats,
        weights: Floats,
        threads: int,
        sign: float,
    ) -> None:
        roots, ones = np.sqrt(weights), np.ones((len(weights), 1))
        values = targets - self.target_origin
        pulls = (sign * weights)[:, None] * values
        totals = pulls.sum(axis=0)
        if sparse.issparse(features):
            z = sparse.hstack([features, ones]).multiply(roots[:, None]).tocsr()
            for rows, strip in batches(z.T.tocsr(), 64 * self.width):
                self.sums[rows] += sign * np.tril((strip @ z).toarray(), rows.start)
            self.cross[:-1] += features.T @ pulls
        else:
            origins = np.append(origin, 0)
            linalg.add_outer_products(self.sums, features, ones, origins, roots, sign, threads)
            self.cross[:-1] += linalg.matmul(features.T, pulls, threads) - np.outer(origin, totals)
        self.cross[-1] += totals
        self.squares += np.einsum("ij,ij->j", pulls, values)

    def _far_rows(self) -> WeightedRows:
        return WeightedRows(
            self.far[:, : self.width], self.far[:, self.width : -1], self.far[:, -1]
        )

    def far_sizes(self) -> Floats:
        features, _, weights = self._far_rows()
        return _sizes(features - self.feature_origin, weights)

    def _keep_far(self, rows: Floats, threads: int) -> None:
        """A row that is taken away cancels its own entry, and so leaves no rounding behind."""
        far = np.vstack([self.far, rows])
        features, rest = far[:, : self.width], far[:, self.width :]
        kept = np.ones(len(far), bool)
        for gone in np.flatnonzero(far[:, -1] < 0):
            alike = (rest[:, :-1] == rest[gone, :-1]).all(axis=1) & (rest[:, -1] == -rest[gone, -1])
            alike = np.flatnonzero(alike & kept)
            # A map may round a row differently in another block.
            gaps = np.abs(features[alike] - features[gone]).max(axis=1)
            if (
                gaps.min(initial=np.inf)
                <= 1e-6 * np.abs(features[gone] - self.feature_origin).max()
            ):
                kept[[gone, alike[gaps.argmin()]]] = False
        self.far = far[kept]
        if len(self.far) > MAX_FAR_ROWS:
            ranks = np.argsort(np.argsort(-np.abs(self.far_sizes())))
            self._fold((ranks >= MAX_FAR_ROWS).astype(np.float64), threads)

    def _fold(self, shares: Floats, threads: int) -> None:
        """Moves these shares of the far rows' weights into the sums."""
        features, targets, weights = self._far_rows()
        shifted, zero = features - self.feature_origin, np.zeros(self.width)
        for sign in (1, -1):
            if (moved := np.maximum(sign * shares * weights, 0)).any():
                self._sum(shifted, zero, targets, moved, threads, sign)
        self.far = np.column_stack([features, targets, (1 - shares) * weights])[shares < 1]

    def emptied(self) -> Self:
        return type(self)(*self.origins)

    def of_target(self, column: int) -> Self:
        """A copy with only one of the targets."""
        one = type(self)(*self.origins.of_target(column))
        one.sums[:], one.cross[:, 0] = self.sums, self.cross[:, column]
        one.squares[0] = self.squares[column]
        one.far = self.far[:, [*range(self.width), self.width + column, -1]]
        return one

    def plus(self, other: Self | None = None, sign: float = 1) -> Self:
        """A copy, with the sums of other rows about the same origins added or taken away."""
        total, combine = copy.copy(self), np.add if sign > 0 else np.subtract
        for name in ("sums", "cross", "squares"):
            own = getattr(self, name)
            setattr(
                total, name, own.copy() if other is None else combine(own, getattr(other, name))
            )
        if other is not None and len(other.far):
            total._keep_far(np.column_stack([other.far[:, :-1], sign * other.far[:, -1]]), 1)
        return total

    def __add__(self, other: Self | float) -> Self:
        """A number stands for no rows, as at the start of `sum`."""
        return self.plus(other) if isinstance(other, SufficientStatistics) else self

    __radd__ = __add__

    def typical_squares(self) -> Floats:
        """Return each feature's weighted sum of squares about its mean, without the far rows."""
        totals = self.sums[-1, :-1]
        squares: Floats = self.sums.diagonal()[:-1] - totals * (totals / (self.sums[-1, -1] or 1))
        return np.maximum(squares, 0)

    def variances(self, *, are_mixed: bool) -> Floats:
        """Return the features' variances, and 1 for one that is constant.

        Features that `are_mixed` have rounding errors of the size of the largest.
        """
        features, _, weights = self._far_rows()
        shifted = features - self.feature_origin
        squares = self.sums.diagonal()[:-1] + np.einsum("i,ij,ij->j", weights, shifted, shifted)
        means = (self.sums[-1, :-1] + np.einsum("i,ij->j", weights, shifted)) / self.weight
        variances = squares / self.weight - means**2
        magnitudes = (self.feature_origin + means) ** 2 + are_mixed * variances.max()
        rounding = 64 * _EPS * squares / self.weight + (64 * _EPS) ** 2 * magnitudes
        return np.where(variances > rounding, variances, 1)

    def equations(
        self, least_alpha: float, penalty: Floats, threads: int, *, intercept: bool
    ) -> "NormalEquations":
        ordinary = self
        if len(self.far):
            # An ordinary row's worth of each goes into the sums, which may have no other row in its
            # direction. So does a row that is taken away from sums that hold it.
            sizes, ordinary = self.far_sizes(), self.plus()
            with np.errstate(divide="ignore"):
                shares = np.where(sizes > 0, np.minimum(self.limit / _FAR_RATIO / sizes, 1), 1)
            ordinary._fold(shares, threads)
        if not np.isfinite(ordinary.sums.diagonal()).all():
            raise ValueError("The features overflow when they are squared. Scale them.")
        return NormalEquations(ordinary, least_alpha, penalty, threads, intercept=intercept)

    def solve(
        self,
        alphas: Floats,
        penalty: Floats,
        threads: int,
        *,
        intercept: bool,
        memory: float | None = None,
    ) -> LinearModel:
        """Minimise Σ w·(y − φ·θ − b)² + α·θᵀ·penalty·θ, with an α for each target."""
        equations = self.equations(alphas.min(), penalty, threads, intercept=intercept)
        model = LinearModel(np.empty((self.width, len(alphas))), np.empty(len(alphas)))
        distinct, groups = equal_alphas(alphas)
        for columns, solve in zip(groups, equations.solvers(distinct, memory), strict=True):
            model.coef[:, columns], model.intercept[columns] = solve(columns)
        return model

    def path(
        self, alphas: Floats, penalty: Floats, threads: int, *, intercept: bool
    ) -> Iterator[LinearModel | None]:
        """Yield the model of all the targets for each alpha, or `None` if it is singular there."""
        equations = self.equations(alphas.min(), penalty, threads, intercept=intercept)
        for solve in equations.solvers(alphas, strict=True):
            model = None
            with suppress(NotPositiveDefiniteError):
                model = solve(slice(None))
            yield model

    def mean_squared_errors(self, model: LinearModel, threads: int) -> Floats:
        """Return the error of each target on these rows."""
        coef, intercept = model
        at_origin = linalg.matmul(self.feature_origin, coef, threads) + intercept
        line = np.vstack([coef, at_origin - self.target_origin])
        half = linalg.matmul(self.sums, line, threads) - self.sums.diagonal()[:, None] / 2 * line
        errors: Floats = self.squares + 2 * np.einsum("ij,ij->j", line, half - self.cross)
        if len(self.far):
            features, targets, weights = self._far_rows()
            residuals = linalg.matmul(features, coef, threads) + intercept - targets
            errors += np.einsum("i,ij,ij->j", weights, residuals, residuals)
        return errors / self.weight


class NormalEquations:
    """The system of the ordinary rows: centred, plus as much of their mean as it can take."""

    def __init__(
        self,
        sums: SufficientStatistics,
        least_alpha: float,
        penalty: Floats,
        threads: int,
        *,
        intercept: bool,
    ) -> None:
        self._sums, self._penalty, self._threads = sums, penalty, threads
        self._intercept, weight = intercept, sums.sums[-1, -1:]
        self._shift = sums.sums[-1, :-1] / weight
        self.mean = WeightedRows(
            (sums.feature_origin + self._shift)[None],
            (sums.target_origin + sums.cross[-1] / weight)[None],
            weight,
        )
        diagonal = sums.typical_squares() + least_alpha * diagonal_of(penalty)
        self.mean_weight = 0.0 if intercept else weight_of_mean(self.mean, diagonal)
        self._squares = sums.sums.diagonal()[:-1] + self.mean_weight * self.mean.features[0] ** 2

    def _matrix(self) -> Floats:
        matrix, means = self._sums.sums[:-1, :-1].copy(), self.mean.features[0]
        left = np.column_stack([-self._sums.sums[-1, :-1], self.mean_weight * means])
        right = np.vstack([self._shift, means])
        linalg.add_product(matrix, left, right, self._threads, lower=True)
        return matrix

    def inverse(self, alpha: float, *, strict: bool = False) -> Operator:
        return inverse(
            self._matrix, alpha, self._penalty, self._squares, self._threads, strict=strict
        )

    def lengths(self, alpha: float) -> Floats:
        return lengths_of(self._squares + alpha * diagonal_of(self._penalty))

    def solvers(
        self, alphas: Floats, memory: float | None = None, *, strict: bool = False
    ) -> Iterator[Callable[[Columns], LinearModel]]:
        """Yield, for each alpha, a function that solves for some of the targets."""
        shared: Iterator[Operator | None] = repeat(None)
        if len(alphas) > 1 and suits_one_spectrum(
            len(self._shift), alphas, memory or memory_budget(None)
        ):
            shared = spectral_inverses(self._matrix(), alphas, self._penalty, self._threads)
        for alpha, known in zip(alphas, shared, strict=False):
            yield partial(self._solve, alpha, known, strict)

    def _solve(
        self, alpha: float, known: Operator | None, strict: bool, columns: Columns
    ) -> LinearModel:
        cross, mean = self._sums.cross[:, columns], self.mean.of_targets(columns)
        right = cross[:-1] - np.outer(self._shift, cross[-1])
        if self.mean_weight:
            right += np.outer(self.mean_weight * mean.features, mean.targets)
        apply = known or self.inverse(alpha, strict=strict)
        return with_far_rows(
            apply(right),
            apply,
            self.lengths(alpha),
            mean._replace(weights=mean.weights - self.mean_weight),
            self._sums._far_rows().of_targets(columns),
            self._threads,
            intercept=self._intercept,
        )


def equal_alphas(alphas: Floats) -> tuple[Floats, list[Indices]]:
    """Return the distinct alphas, and the targets that have each."""
    if len(alphas) == 1:
        return alphas, [np.zeros(1, np.int64)]
    order = np.argsort(alphas, kind="stable")
    distinct, starts = np.unique(alphas[order], return_index=True)
    return distinct, np.split(order, starts[1:])


def _middle(rows: Floats) -> Floats:
    """Return the median of each column, among a few dozen of the rows."""
    few = np.sort(rows[:: len(rows) // 32 + 1], axis=0)
    middle: Floats = few[len(few) // 2].copy()
    return middle


def _sizes(features: Rows, weights: Floats) -> Floats:
    if sparse.issparse(features):
        return np.asarray(weights * features.multiply(features).sum(axis=1))
    sizes: Floats = weights * np.einsum("ij,ij->i", features, features)
    return sizes
