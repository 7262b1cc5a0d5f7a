"""A linear or polynomial kernel as a product of monomials, for rows that its values cannot resolve.

Where x·z is 1e18, float64 has no digit left for what the small columns add. Each monomial has a
scale of its own, and loses nothing to the others.
"""

import math
from dataclasses import dataclass

import numpy as np

from mercer import _linalg
from mercer._arrays import Floats, Rows, as_dense, batches
from mercer._features.polynomial import MAX_DEGREE, MAX_MONOMIALS, ExplicitFeatures, monomial_count
from mercer._solvers.far_rows import LinearModel
from mercer.kernels import Kernel, Linear, Polynomial

_SAMPLE_ROWS = 256
_FAR_OFFSET = 10  # times the spread


class Monomials:
    """A polynomial kernel is (u·v)^degree for u = [√gamma · x, √coef0], and so for any reflection of u.

    The monomials of rows far from zero are nearly parallel. So u is reflected until the rows'
    `offset` lies along one axis, and the other coordinates are small.
    """

    def __init__(self, kernel: Kernel, offset: Floats) -> None:
        self.count, self._offset = int(self.count_of(kernel, len(offset))), offset
        self._map: ExplicitFeatures | None = None
        if isinstance(kernel, Polynomial):
            self._scales = np.sqrt(kernel.gamma)
            constant = [math.sqrt(kernel.coef0)] if kernel.coef0 else []
            self._centre = np.append(self._scales * offset, constant)
            homogeneous = Polynomial(gamma=1, degree=kernel.degree, coef0=0)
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
        if (
            isinstance(kernel, Polynomial)
            and kernel.is_positive_definite
            and 0 < kernel.degree <= MAX_DEGREE
        ):
            count = monomial_count(width, int(kernel.degree), only_top=kernel.coef0 == 0)
            return count if count <= MAX_MONOMIALS else math.inf
        return width if isinstance(kernel, Linear) else math.inf

    def __call__(self, X: Rows) -> Floats:
        rows = np.array(as_dense(X), np.float64)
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
            values[rows] = _linalg.matmul(self.monomials(batch), coef, threads) + intercept
        return values
