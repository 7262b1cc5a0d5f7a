"""The variance of the noise on each training row of a Gaussian process.

It is the noise, with any that is known for the row, divided by the row's weight. But it is at least
a small share of the row's own k(x, x). That share is the jitter. A smaller variance would be lost
in the rounding of k(x, x), and a valid kernel would seem indefinite.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats, Rows
from mercer.kernels import Kernel
from mercer.kernels._blocks import Diagonal, Side, values_of
from mercer.kernels._translation import may_have_noise

Result = TypeVar("Result")

_EPSILON = float(np.finfo(np.float64).eps)


def least_jitter(order: int) -> float:
    return 16 * math.sqrt(order) * _EPSILON


def with_least_jitter(order: int, attempt: Callable[[float], Result]) -> Result:
    """Call `attempt` with a growing jitter, from float64's rounding error up to float32's."""
    least = least_jitter(order)
    for jitter in (least, 1e4 * least):
        with suppress(NotPositiveDefiniteError):
            return attempt(jitter)
    return attempt(1e8 * least)


def resolvable_share(count: int) -> float:
    """Return the least noise, as a share of k(x, x), that keeps the variances above rounding.

    A posterior variance is k(x, x) less what the rows explain, and may be only noise / count.
    """
    return 8 * count * _EPSILON


def own_noise(kernel: Kernel, X: Rows) -> Floats | float:
    """Return what the kernel's parts from scikit-learn add to the training matrix's diagonal."""
    if not may_have_noise(kernel):
        return 0.0
    side = Side.of(X)
    plain, noisy = (values_of(kernel, Diagonal(side, each)) for each in (False, True))
    return np.where(np.isclose(plain, noisy, rtol=1e-12, atol=0), 0, noisy - plain)


class RowNoise(NamedTuple):
    """The noise of each row. `jitter` is the least share of k(x, x) that it may be."""

    variances: Floats
    wanted: Floats  # what they would be with no jitter
    given: Floats  # the part of `wanted` that is proportional to the noise
    jitter: float

    @classmethod
    def of(cls, given: Floats, own: Floats | float, diagonal: Floats, jitter: float) -> "RowNoise":
        wanted = given + own
        return cls(np.maximum(wanted, jitter * diagonal), wanted, given, jitter)

    def slopes(
        self, by_row: Floats, kernel: Kernel, X: Rows, weights: Floats | float, threads: int
    ) -> Floats:
        """Turn the slopes by each row's variance into those by log(theta) and log(noise)."""
        is_raised = self.variances > self.wanted
        raised, free = by_row * is_raised, by_row * ~is_raised
        slopes = np.zeros(len(kernel._parameters()))
        if raised.any():
            slopes += self.jitter * kernel._self_backward(X, raised, threads)
        by_own = free / weights * (self.wanted != self.given)
        if may_have_noise(kernel) and by_own.any():
            plain, noisy = (
                kernel._slopes(Diagonal(Side.of(X), each), by_own) for each in (False, True)
            )
            slopes += noisy - plain
        return np.append(slopes, (free * self.given).sum())
