"""The exact features of a linear or polynomial kernel, as basis functions for a solver.

They are faster than the kernel matrix if they are few. They are also more accurate on large
values: where x·z is 1e18, float64 has no digit left for what the small columns add, whereas each
monomial has a scale of its own.
"""

import math

import numpy as np
from scipy import sparse

from mercer._estimators.features import polynomial
from mercer._estimators.features.monomials import derivatives, factor_table
from mercer._solvers.regression.design_matrix import BasisFunctions
from mercer._support.arrays import Floats, Rows, as_dense
from mercer.kernels import Constant, Kernel, Linear, Polynomial, Power, Product, Sum

_SAMPLE_ROWS = 256
# A column has an offset if its median is this many times its spread.
_OFFSET_RATIO = 10
# Rows are made dense before a kernel selects its columns. So they must not have far more columns
# than the kernel uses.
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


def feature_count(kernel: Kernel, shape: tuple[int, ...]) -> float:
    """Return the number of exact features for rows of this shape, or inf if there are too many."""
    if len(shape) != 2:
        return math.inf
    width, form = shape[1], as_polynomial(kernel)
    if isinstance(kernel, Linear):
        return width
    if form and 0 < form.degree <= polynomial.MAX_DEGREE:
        count = polynomial.monomial_count(width, int(form.degree), only_top=form.coef0 == 0)
        return count if count <= polynomial.MAX_MONOMIALS else math.inf
    if form or width > _MAX_WIDTH or not kernel._is_linear():
        return math.inf
    linear = kernel._linear_features(row := np.ones((1, width)))
    terms = linear.of(row).shape[1] + bool(linear.constant)
    return terms if linear.constant >= 0 and width <= _WIDTH_PER_TERM * terms else math.inf


def column_offsets(X: Rows) -> Floats:
    """Return the median of each column that lies far from zero, and 0 for the others."""
    sample = np.asarray(as_dense(X[:: X.shape[0] // _SAMPLE_ROWS + 1]), np.float64)
    middle = np.median(sample, axis=0)
    spread = np.median(np.abs(sample - middle), axis=0)
    return np.where(np.abs(middle) > _OFFSET_RATIO * spread, middle, 0)


class ExactFeatures(BasisFunctions):
    """Features φ with φ(x)·φ(z) = k(x, z), for a kernel whose `feature_count` is finite.

    A polynomial kernel is (u·v)^degree for u = [√gamma · x, √coef0], or for any reflection of u.
    The monomials of rows far from zero are nearly parallel. So u is reflected until the rows'
    `offset` lies along one axis, and the other coordinates are small.

    Any other such kernel is a sum of dot products, like the cosine, and gives its own features.
    """

    def __init__(self, kernel: Kernel, offset: Floats) -> None:
        self.width = int(feature_count(kernel, (1, len(offset))))
        self._kernel, self._offset = kernel, offset
        self._form = form = None if isinstance(kernel, Linear) else as_polynomial(kernel)
        if form is None:
            return
        constant = [math.sqrt(form.coef0)] if form.coef0 else []
        centre = np.append(np.sqrt(form.gamma) * offset, [constant])
        # The reflection in the plane with this normal takes the centre to `_image` on `_axis`.
        length, self._axis = math.hypot(*centre), np.abs(centre).argmax()
        side = np.sign(centre[self._axis])
        self._normal, self._image = centre / (length or 1), -side * length
        self._normal[self._axis] += side
        homogeneous = Polynomial(gamma=1, degree=form.degree, coef0=0)
        self._monomials = polynomial.ExplicitFeatures(homogeneous).fit(np.zeros((1, len(centre))))

    def block(self, X: Rows, threads: int = 1) -> Floats:
        rows = np.array(as_dense(X), np.float64)
        if isinstance(self._kernel, Linear):
            return rows
        if self._form is None:
            linear = self._kernel._linear_features(rows[:1])
            constant = [np.full(len(rows), math.sqrt(linear.constant))] if linear.constant else []
            return np.column_stack([linear.of(rows), *constant])
        U = self.reflected(rows)
        return np.asarray(self._monomials._features(U, np.dtype(np.float64), threads))

    def reflected(self, X: Rows) -> Floats:
        """Return the reflection of each row's u."""
        assert self._form is not None
        U = np.zeros((X.shape[0], len(self._normal)))
        U[:, : X.shape[1]] = (as_dense(X) - self._offset) * np.sqrt(self._form.gamma)
        self.reflect(U)[:, self._axis] += self._image
        return U

    def reflect(self, U: Floats) -> Floats:
        """Reflect these vectors in place, and return them."""
        if self._image:
            normal = self._normal
            U -= np.outer(np.einsum("ij,j->i", U, normal) / abs(normal[self._axis]), normal)
        return U

    def unreflected(self, coef: Floats) -> Floats:
        """Return the same polynomials as weights of the outputs of `ExplicitFeatures`."""
        assert self._form is not None
        degree, normal = int(self._form.degree), self._normal
        if self._image:
            coef = _reflected(coef, normal / math.hypot(*normal), degree)
        # Those outputs rise in their degree in x, which does not count the factors √coef0.
        constants = (factor_table(len(normal), degree) == len(self._offset)).sum(axis=1)
        return coef[np.argsort(-constants, kind="stable")]


def _reflected(coef: Floats, normal: Floats, degree: int, order: int = 1) -> Floats:
    """Return the weights of f(u − 2(n·u)n), given those of f on the monomials uᵅ / √α!.

    This is Taylor's series, Σ (−2)ᵏ / k! · (n·u)ᵏ (n·∇)ᵏ f, by Horner's rule. On those monomials,
    multiplying by n·u is the transpose of taking the derivative n·∇.
    """
    if degree == 0:
        return coef
    monomials, features, parents, scales = derivatives(len(normal), degree)
    derivative = sparse.csr_array((normal[features] * scales, (parents, monomials)))
    rest = _reflected(derivative @ coef, normal, degree - 1, order + 1)
    return np.asarray(coef - 2 / order * (derivative.T @ rest))
