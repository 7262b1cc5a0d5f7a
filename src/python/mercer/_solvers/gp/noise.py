"""The variance of the noise on each training row of a Gaussian process.

It is the noise over the row's weight, but at least a small share of the row's own k(x, x). Less
would be lost in the rounding of that entry, and a sound kernel would seem indefinite.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats, Rows
from mercer.kernels import Kernel
from mercer.kernels._blocks import Diagonal, Side, values_of
from mercer.kernels._translation import may_have_noise

Result = TypeVar("Result")

_EPSILON = float(np.finfo(np.float64).eps)


def with_least_jitter(order: int, attempt: Callable[[float], Result]) -> Result:
    """Try shares of the diagonal, from the rounding of float64 up to that of a float32 kernel."""
    least = 16 * math.sqrt(order) * _EPSILON
    for jitter in (least, 1e4 * least):
        with suppress(NotPositiveDefiniteError):
            return attempt(jitter)
    return attempt(1e8 * least)


def resolvable_share(count: int) -> float:
    """Return the least noise, as a share of k(x, x), at which deviations outlast the rounding.

    A posterior variance is k(x, x) less what the rows explain, and may be only noise / count.
    """
    return 8 * count * _EPSILON


def own_noise(kernel: Kernel, X: Rows) -> Floats:
    """Return what a kernel of scikit-learn's adds to the diagonal of the training matrix."""
    side = Side.of(X)
    plain, noisy = (values_of(kernel, Diagonal(side, each)) for each in (False, True))
    return np.where(np.isclose(plain, noisy, rtol=1e-12, atol=0), 0, noisy - plain)


class RowNoise(NamedTuple):
    variances: Floats
    wanted: Floats  # what they would be with no jitter
    given: Floats  # the part of `wanted` that does not come from the kernel
    jitter: float

    @classmethod
    def of(cls, given: Floats, own: Floats | float, diagonal: Floats, jitter: float) -> "RowNoise":
        wanted = given + own
        return cls(np.maximum(wanted, jitter * diagonal), wanted, given, jitter)

    @property
    def is_raised(self) -> NDArray[np.bool_]:
        return self.variances > self.wanted

    def slopes(
        self,
        by_row: Floats,
        derivatives: Sequence[Kernel],
        X: Rows,
        weights: Floats | float,
        threads: int,
    ) -> Floats:
        """Turn the slopes along each row's variance into those along the parameters and noise."""
        raised, free = by_row * self.is_raised, by_row * ~self.is_raised
        slopes = np.append(np.zeros(len(derivatives)), (free * self.given).sum())
        for place, each in enumerate(derivatives):
            if raised.any():
                diagonal = each._self_values(X, threads)
                slopes[place] += self.jitter * (raised * diagonal).sum()
            if (self.wanted != self.given).any():
                slopes[place] += (free * own_noise(each, X) / weights).sum()
        return slopes


def weighted_own_noise(kernel: Kernel, X: Rows, weights: Floats | float) -> Floats | float:
    return own_noise(kernel, X) / weights if may_have_noise(kernel) else 0.0
