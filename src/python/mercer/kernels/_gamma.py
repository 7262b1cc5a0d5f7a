"""The rules that choose gamma from the training rows. A weight counts as that many copies."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._arrays import Floats, Indices, Rows, batches, check_rows, is_float_table, native_input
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

    def some(self, count: int) -> "Sample":
        """Up to `count` evenly spaced rows, as a matrix of their own."""
        step = math.ceil(len(self.rows) / count)
        X = check_rows(self.X[self.rows[::step]], "X")
        return Sample(X, np.arange(X.shape[0]), self.weights[::step])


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


def _moments(sample: Sample) -> tuple[Indices, Floats, Floats]:
    """The features that are not all zero, with their means and variances."""
    X, rows, weights = sample
    if sparse.issparse(X) or (is_float_table(X) and X.flags.c_contiguous):
        return native_input(X if is_float_table(X) else X.astype(np.float64)).moments(rows, weights)
    # Any other array is converted a batch at a time.
    parts = [(weights[span] / weights.sum(), chosen) for span, chosen in batches(rows, X.shape[1])]
    means = np.sum([shares @ X[chosen] for shares, chosen in parts], axis=0)
    variances = np.sum([shares @ (X[chosen] - means) ** 2 for shares, chosen in parts], axis=0)
    return np.arange(X.shape[1]), means, variances


def _scale(sample: Sample, of_distances: bool) -> float:
    """The number of features times the variance of all values."""
    count = sample.X.shape[1]
    features, means, variances = _moments(sample)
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
    sample = sample.some(_MEDIAN_SAMPLE_ROWS)
    gram = ProgramSource([Leaf(metric, "power")]).square(sample.X)
    distances = core.to_array(gram, single=False, threads=1)
    first, second = np.nonzero(np.triu(distances))
    if len(first) == 0:
        return 0.0
    weights = sample.weights / sample.weights.max()
    pair_weights = weights[first] * weights[second]
    order = np.argsort(distances[first, second])
    ranked, below = distances[first, second][order], np.cumsum(pair_weights[order])
    half = below[-1] / 2
    middle = np.searchsorted(below, [half * (1 - 1e-12), half * (1 + 1e-12)])
    return float(ranked[middle].mean())
