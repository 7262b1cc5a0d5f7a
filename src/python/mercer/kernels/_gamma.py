"""The rules that choose gamma from the training rows. A weight counts as that many copies."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from mercer._arrays import Floats, Indices, Rows, native_input
from mercer._native import core
from mercer._parameters import check_choice, check_real
from mercer._programs import Leaf
from mercer._sources import ProgramSource

_MEDIAN_SAMPLE_ROWS = 1000

# "scale" is suspect once the columns' offsets make it this many times too small.
_OFFSET_WARNING_RATIO = 100


class Sample(NamedTuple):
    """Some rows of X, each with a positive weight."""

    X: Rows
    rows: Indices
    weights: Floats

    @classmethod
    def unweighted(cls, X: Rows) -> "Sample":
        return cls(X, np.arange(X.shape[0]), np.ones(X.shape[0]))


def choose_gamma(gamma: object, sample: Sample, *, of_distances: bool) -> float:
    if gamma is not None and not isinstance(gamma, str):
        return check_real("gamma", gamma, at_least=0)
    rule = check_choice("gamma", "auto" if gamma is None else gamma, ("scale", "median", "auto"))
    if rule == "auto":
        return 1 / int(sample.X.shape[1])
    spread = _scale(sample, of_distances) if rule == "scale" else median_distance(sample)
    if spread == 0:
        return 1.0
    if not 0 < 1 / spread < math.inf:
        raise ValueError(f'The features are too large or small for gamma="{rule}". Scale them.')
    return 1 / spread


def _scale(sample: Sample, of_distances: bool) -> float:
    """The number of features times the variance of all values."""
    count = sample.X.shape[1]
    features, means, variances = native_input(sample.X).moments(sample.rows, sample.weights)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = means.sum() / count
        within = variances.sum()
        between = np.square(means - mean).sum() + (count - len(means)) * mean**2
    if of_distances and 0 < _OFFSET_WARNING_RATIO * within < between < math.inf:
        farthest = np.abs(means).argmax()
        warnings.warn(
            f'gamma="scale" is {between / within:.3g} times too small for the distances between '
            f"these rows, because column {features[farthest]} has a mean of {means[farthest]:.6g}, "
            'far from the others. Standardise the features, or use gamma="median".',
            stacklevel=2,
        )
    return float(within + between)


def median_distance(sample: Sample, metric: str = "squared_l2") -> float:
    """Over the pairs of different points among some evenly spaced rows."""
    step = math.ceil(len(sample.rows) / _MEDIAN_SAMPLE_ROWS)
    gram = ProgramSource([Leaf(metric, "power")]).square(sample.X, sample.rows[::step])
    distances = core.to_array(gram, single=False, threads=1)
    first, second = np.nonzero(np.triu(distances))
    if len(first) == 0:
        return 0.0
    weights = sample.weights[::step] / sample.weights.max()
    pair_weights = weights[first] * weights[second]
    order = np.argsort(distances[first, second])
    ranked, below = distances[first, second][order], np.cumsum(pair_weights[order])
    half = below[-1] / 2
    middle = np.searchsorted(below, [half * (1 - 1e-12), half * (1 + 1e-12)])
    return float(ranked[middle].mean())
