"""Ridge on explicit features, from sums over the rows. The sums of any two sets of rows add up."""

import copy
import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgWarning, blas, eigh, lapack

from mercer._arrays import Floats, Rows
from mercer._native import core
from mercer._threads import safe_blas

_EPS = float(np.finfo(np.float64).eps)


class LinearModel(NamedTuple):
    coef: Floats  # features × targets
    intercept: Floats


def warn_of_least_squares(system: str, alpha: float) -> None:
    warnings.warn(
        f"{system} is singular or indefinite at alpha={alpha:g}, so this is a least-squares "
        "solution. A larger alpha is faster and more stable.",
        LinAlgWarning,
        stacklevel=2,
    )


class Moments:
    """Σ w·z·zᵀ for z = [features, targets, 1], as an upper triangle.

    Features and targets are measured from an origin near their means, so that centring the sums
    later cancels few digits.
    """

    def __init__(self, feature_origin: Floats, target_origin: Floats) -> None:
        self.width = len(feature_origin)
        self.origin = np.concatenate([feature_origin, target_origin])
        self.sums = np.zeros((len(self.origin) + 1,) * 2, order="F")

    def add(
        self, features: Rows, targets: Floats, weights: Floats, threads: int, sign: float = 1
    ) -> None:
        """Sparse features need an origin of zero."""
        roots, rest = np.sqrt(weights), np.column_stack([targets, np.ones(len(weights))])
        origin = np.append(self.origin, 0)
        if sparse.issparse(features):
            z = sparse.hstack([features, rest - origin[self.width :]], dtype=np.float64)
            z = z.multiply(roots[:, None]).tocsr()
            self.sums += sign * (z.T @ z).toarray(order="F")
        else:
            core.add_outer_products(self.sums.T, features, rest, origin, roots, sign, threads)

    @property
    def origins(self) -> tuple[Floats, Floats]:
        """Of the features, and of the targets."""
        return self.origin[: self.width], self.origin[self.width :]

    def emptied(self) -> Self:
        return type(self)(*self.origins)

    def plus(self, other: Self | None = None, sign: float = 1) -> Self:
        """A copy, with the sums of other rows about the same origin added or taken away."""
        total = copy.copy(self)
        total.sums = self.sums.copy("F") if other is None else self.sums + sign * other.sums
        return total

    @property
    def weight(self) -> float:
        return float(self.sums[-1, -1])

    @property
    def means(self) -> Floats:
        means: Floats = self.origin + self.sums[:-1, -1] / self.weight
        return means

    def variances(self) -> Floats:
        """Of the features; 1 for one that is constant."""
        squares = self.sums.diagonal()[: self.width] / self.weight
        variances = squares - (self.sums[: self.width, -1] / self.weight) ** 2
        rounding = 64 * _EPS * squares + (64 * _EPS) ** 2 * (
            self.means[: self.width] ** 2 + variances.max()
        )
        return np.where(variances > rounding, variances, 1)

    def _products(self, rows: slice, columns: slice, centred: bool) -> Floats:
        """A block of the sums, about the means or about zero."""
        totals, block = self.sums[:-1, -1], self.sums[:-1, :-1][rows, columns].copy("F")
        block = blas.dger(-1 / self.weight, totals[rows], totals[columns], a=block, overwrite_a=1)
        if not centred:
            means = self.means
            block = blas.dger(self.weight, means[rows], means[columns], a=block, overwrite_a=1)
        return np.asarray(block)

    def inverse(self, alpha: float, penalty: Floats, centred: bool) -> Callable[[Floats], Floats]:
        """Applies (ΦᵀWΦ + alpha · penalty)⁻¹. The penalty is a symmetric matrix, or a diagonal."""

        def system() -> Floats:
            matrix = self._products(slice(self.width), slice(self.width), centred)
            if penalty.ndim == 1:
                np.fill_diagonal(matrix, matrix.diagonal() + alpha * penalty)
            else:
                blas.daxpy(penalty.ravel("K"), matrix.ravel("K"), a=alpha)
            if not np.isfinite(matrix.diagonal()).all():
                raise ValueError("The features overflow when they are squared. Scale them.")
            return matrix

        matrix = system()
        rounding = 4 * np.sqrt(self.width) * _EPS * matrix.diagonal()
        with safe_blas(self.width):
            factor, failed = lapack.dpotrf(matrix, overwrite_a=1, clean=0)
        if not failed and (factor.diagonal() ** 2 > rounding).all():
            return lambda right: np.asarray(lapack.dpotrs(factor, right)[0])
        warn_of_least_squares("The features' system", alpha)
        values, vectors = eigh(system(), lower=False, overwrite_a=True)
        kept = values > self.width * _EPS * max(values[-1], 0)
        root = vectors[:, kept] / np.sqrt(values[kept])
        return lambda right: root @ (root.T @ right)

    def solve(self, alphas: Floats, penalty: Floats, *, intercept: bool) -> LinearModel:
        """Minimises Σ w·(y − φ·θ − b)² + α·θᵀ·penalty·θ, with an α for each target."""
        coef = self._products(slice(self.width), slice(self.width, None), intercept)
        for alpha in np.unique(alphas):
            coef[:, alphas == alpha] = self.inverse(alpha, penalty, intercept)(
                coef[:, alphas == alpha]
            )
        return self.with_intercept(coef, intercept)

    def with_intercept(self, coef: Floats, intercept: bool) -> LinearModel:
        features, targets = np.split(self.means, [self.width])
        return LinearModel(coef, targets - features @ coef if intercept else 0 * targets)

    def mean_squared_errors(self, model: LinearModel) -> Floats:
        """Of each target, on these rows."""
        features, targets = self.origins
        constants = model.intercept + features @ model.coef - targets
        residual = np.vstack([model.coef, -np.eye(len(targets)), constants])
        errors: Floats = (residual * blas.dsymm(1, self.sums, residual)).sum(axis=0) / self.weight
        return errors


def times_penalty(penalty: Floats, coef: Floats) -> Floats:
    """A penalty is a matrix, or the diagonal of one."""
    return np.asarray(penalty @ coef if penalty.ndim == 2 else (penalty * coef.T).T)
