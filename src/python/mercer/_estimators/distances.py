"""Distances in feature space, for kernels that are a monotone function of one plain distance.

The formula k(x, x) − 2k(x, z) + k(z, z) loses the order of far rows, whose k(x, z) rounds to zero,
and it cancels for near rows. The plain distance, here called the ranking metric, does neither.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from mercer._engine.compiled import Program, constant_diagonal
from mercer._engine.program import Leaf, Space
from mercer._support.arrays import Floats, Values
from mercer.kernels import Kernel
from mercer.kernels._programs import ProgramKernel

# A squared distance below this share of k(x, x) loses over half of its digits in that formula.
NEAR = 1e-8


def ranking_metric(kernel: Kernel) -> Kernel | None:
    """Return a plain distance that orders pairs as the distance in feature space does, or None."""
    steps = kernel._steps() or []
    leaves = [step for step in steps if isinstance(step, Leaf) and step.metric != "none"]
    if len({(leaf.metric, leaf.space) for leaf in leaves}) != 1 or not kernel.is_positive_definite:
        return None
    leaf = leaves[0]
    if (terms := Program(steps).linear_terms) and not leaf.space.unit_rows:
        return ProgramKernel([Leaf("squared_l2", "power", gamma=terms[0][2], space=leaf.space)])
    decreases = all(each.falls for each in leaves)
    return ProgramKernel([Leaf(leaf.metric, "power", space=leaf.space)]) if decreases else None


def squared_distances(kernel: Kernel, metrics: Floats, threads: int) -> Floats:
    """Convert values of the kernel's `ranking_metric` to squared distances in feature space."""
    if (diagonal := constant_diagonal(kernel._steps() or [])) is None:  # the kernel is linear
        return metrics
    squares = _plain_squares(kernel, diagonal, metrics, threads)
    is_near = (squares < NEAR * diagonal) & (metrics > 0)
    if is_near.any() and (law := NearLaw.of(kernel, diagonal)):
        squares[is_near] = law(metrics[is_near])
    return squares


class NearLaw(NamedTuple):
    """The squared distance near zero, where k(x, x) − k(x, z) cancels.

    There it is proportional to a power of the metric. So it is extrapolated from the smallest
    metric at which it is still accurate.
    """

    metric: float
    square: float
    exponent: float

    @classmethod
    def of(cls, kernel: Kernel, diagonal: float) -> Self | None:
        probes = 4.0 ** np.arange(-240, 240)
        found = _plain_squares(kernel, diagonal, probes, 1)
        if not 0 < (first := np.argmax(found >= NEAR * diagonal)) < len(probes) - 1:
            return None
        # The two probes give that power to about six digits.
        exponent = round(float(np.log2(found[first + 1] / found[first])) / 2, 5)
        return cls(probes[first], found[first], exponent)

    def __call__(self, metrics: Any) -> Any:
        return (metrics / self.metric) ** self.exponent * self.square


def _plain_squares(kernel: Kernel, diagonal: float, metrics: Values, threads: int) -> Floats:
    # With one feature, the L1 distance from zero is the value itself. So this is the kernel as a
    # function of its metric.
    profile = [
        step._replace(metric="none" if step.metric == "none" else "l1", space=Space())
        if isinstance(step, Leaf)
        else step
        for step in kernel._steps() or []
    ]
    values = Program(profile).against(np.zeros((1, 1)))(metrics.reshape(-1, 1), threads).to_array()
    return np.asarray(2 * (diagonal - values).reshape(metrics.shape))
