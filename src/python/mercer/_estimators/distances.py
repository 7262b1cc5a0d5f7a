"""Distances in feature space, for kernels that rise or fall with one distance between the rows."""

import numpy as np

from mercer._engine.compiled import Program, constant_diagonal
from mercer._engine.program import Leaf, Space, Steps
from mercer._support.arrays import Floats, Values
from mercer.kernels import Kernel

_FALLING = ("decay", "matern", "rational")
# Below this share of k(x, x), a squared distance keeps fewer than half of its digits in 2 − 2k.
NEAR = 1e-8


def ranking_metric(kernel: Kernel) -> Leaf | None:
    """A distance that puts rows in the kernel's order, and still does where 2 − 2k rounds to 2."""
    steps = kernel._steps() or []
    leaves = [step for step in steps if isinstance(step, Leaf) and step.metric != "none"]
    if len({(leaf.metric, leaf.space) for leaf in leaves}) != 1 or not kernel.is_positive_definite:
        return None
    leaf = leaves[0]
    if (terms := Program(steps).linear_terms) and not leaf.space.unit_rows:
        return Leaf("squared_l2", "power", gamma=terms[0][2], space=leaf.space)
    falls = all(each.profile in _FALLING for each in leaves)
    return Leaf(leaf.metric, "power", space=leaf.space) if falls else None


def feature_squares(steps: Steps, metrics: Floats, threads: int) -> Floats:
    """The squared distances in feature space, of pairs with these values of the ranking metric."""
    if (own := constant_diagonal(steps)) is None:  # the linear kernel
        return metrics
    # On one feature, the L1 distance from zero is the value itself.
    profile = [
        step._replace(metric="none" if step.metric == "none" else "l1", space=Space())
        if isinstance(step, Leaf)
        else step
        for step in steps
    ]
    program = Program(profile)

    def squares_at(metrics: Values) -> Floats:
        gram = program.between(np.zeros((1, 1)), metrics.reshape(-1, 1), threads)
        values = gram.to_array()
        return np.asarray(2 * (own - values).reshape(metrics.shape))

    squares = squares_at(metrics)
    # Near zero that difference cancels. There it is a power of the metric: the first, or its root.
    if (is_near := (squares < NEAR * own) & (metrics > 0)).any():
        probes = 4.0 ** np.arange(-240, 240)
        found = squares_at(probes)
        if 0 < (first := np.argmax(found >= NEAR * own)) < len(probes) - 1:
            exponent = 1 if found[first + 1] > 3 * found[first] else 0.5
            squares[is_near] = found[first] * (metrics[is_near] / probes[first]) ** exponent
    return squares
