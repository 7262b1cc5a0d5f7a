"""A linear or polynomial kernel as a product of monomials, for rows that its values cannot resolve.

Where x·z is 1e18, float64 has no digit left for what the small columns add. Each monomial has a
scale of its own, and loses nothing to the others.
"""

import math
from dataclasses import dataclass

import numpy as np

from mercer._engine import linalg
from mercer._estimators.features.polynomial import (
    MAX_DEGREE,
    MAX_MONOMIALS,
    ExplicitFeatures,
    monomial_count,
)
from mercer._solvers.regression.outliers import LinearModel
from mercer._support.arrays import Floats, Rows, as_dense, batches
from mercer.kernels import Constant, Kernel, Linear, Polynomial, Power, Product, Sum

_SAMPLE_ROWS = 256
_FAR_OFFSET = 10  # times the spread
# Rows are made dense before a kernel picks its columns, so they must not be far wider than those.
_MAX_WIDTH, _WIDTH_PER_TERM = 10_000, 8


def as_polynomial(kernel: Kernel) -> Polynomial | None:
    """Return the one `Polynomial` that equals an expression such as 2 * (Linear() + 1) ** 3."""
    match kernel:
        case Polynomial():
            return kernel if kernel.is_positive_definite else None
        case Linear():
            return Polynomial(degree=1, gamma=1, coef0=0)
        case Constant(value=value) if value >= 0:
            return Polynomial(degree=1, gamma=0, coef0=value)
        case Power(exponent=exponent) if exponent % 1 == 0:
            base = as_polynomial(kernel.kernel)
            return base and base.with_params(degree=base.degree * exponent)
        case Sum():
            a, b = as_polynomial(kernel.k1), as_polynomial(kernel.k2)
            if a and b and a.degree == b.degree == 1:
                return Polynomial(degree=1, gamma=a.gamma + b.gamma, coef0=a.coef0 + b.coef0)
        case (
            Product(k1=Constant(value=value), k2=other)
            | Product(k1=other, k2=Constant(value=value))
        ):
            if value > 0 and (base := as_polynomial(other)) and base.degree:
                root = value ** (1 / base.degree)
                return base.with_params(gamma=root * base.gamma, coef0=root * base.coef0)
    return None


def _is_other_linear(kernel: Kernel) -> bool:
    """Return whether it is a sum of dot products, such as the cosine, but no one `Polynomial`."""
    return as_polynomial(kernel) is None and kernel._is_linear()


def _linear_features(kernel: Kernel, X: Floats) -> Floats:
    linear = kernel._linear_features(X[:1])
    constant = [np.full(len(X), math.sqrt(linear.constant))] if linear.constant else []
    return np.column_stack([linear.of(X), *constant])


class Monomials:
    """A polynomial kernel is (u·v)^degree for u = [√gamma · x, √coef0], or any reflection of u.

    The monomials of rows far from zero are nearly parallel. So u is reflected until the rows'
    `offset` lies along one axis, and the other coordinates are small.
    """

    def __init__(self, kernel: Kernel, offset: Floats) -> None:
        self.count, self._offset = int(self.count_of(kernel, len(offset))), offset
        self._map: ExplicitFeatures | None = None
        self._other_linear = kernel if _is_other_linear(kernel) else None
        if not isinstance(kernel, Linear) and (form := as_polynomial(kernel)):
            self._scales = np.sqrt(form.gamma)
            constant = [math.sqrt(form.coef0)] if form.coef0 else []
            self._centre = np.append(self._scales * offset, constant)
            homogeneous = Polynomial(gamma=1, degree=form.degree, coef0=0)
            self._map = ExplicitFeatures(homogeneous).fit(np.zeros((1, len(self._centre))))

    @staticmethod
    def offset_of(X: Rows) -> Floats:
        """Return the median of each column that lies far from zero, and 0 for the others."""
        sample = np.asarray(as_dense(X[:: X.shape[0] // _SAMPLE_ROWS + 1]), np.float64)
        middle = np.median(sample, axis=0)
        spread = np.median(np.abs(sample - middle), axis=0)
        return np.where(np.abs(middle) > _FAR_OFFSET * spread, middle, 0)

    @staticmethod
    def count_of(kernel: Kernel, width: int) -> float:
        """Infinite for any other kernel, and for one with too many."""
        if isinstance(kernel, Linear):
            return width
        if _is_other_linear(kernel) and width <= _MAX_WIDTH:
            row = np.ones((1, width))
            linear = kernel._linear_features(row)
            terms = linear.of(row).shape[1] + bool(linear.constant)
            return terms if linear.constant >= 0 and width <= _WIDTH_PER_TERM * terms else math.inf
        if not ((form := as_polynomial(kernel)) and 0 < form.degree <= MAX_DEGREE):
            return math.inf
        count = monomial_count(width, int(form.degree), only_top=form.coef0 == 0)
        return count if count <= MAX_MONOMIALS else math.inf

    def __call__(self, X: Rows) -> Floats:
        rows = np.array(as_dense(X), np.float64)
        if self._other_linear is not None:
            return _linear_features(self._other_linear, rows)
        if self._map is None:
            return rows
        U = np.zeros((len(rows), len(self._centre)))
        U[:, : rows.shape[1]] = (rows - self._offset) * self._scales
        if length := math.hypot(*self._centre):
            axis, normal = np.abs(self._centre).argmax(), self._centre / length
            side = np.sign(normal[axis])
            normal[axis] += side
            U -= np.outer(np.einsum("ij,j->i", U, normal) / abs(normal[axis]), normal)
            U[:, axis] -= side * length
        return np.asarray(self._map._features(U, np.dtype(np.float64), 1))


@dataclass(frozen=True)
class MonomialExpansion:
    monomials: Monomials
    model: LinearModel

    def __call__(self, X: Rows, threads: int) -> Floats:
        coef, intercept = self.model
        if len(coef) != self.monomials.count:
            raise ValueError(f"The model has {len(coef)} weights for {self.monomials.count} terms.")
        values = np.empty((X.shape[0], len(intercept)))
        for rows, batch in batches(X, sum(coef.shape)):
            values[rows] = linalg.matmul(self.monomials(batch), coef, threads) + intercept
        return values
