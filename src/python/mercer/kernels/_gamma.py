"""The rules that choose widths from the training rows. A weight counts as that many copies."""

import functools
import math
from typing import NamedTuple, Self

import numpy as np

from mercer import kernels  # its classes are defined after this module
from mercer._engine.compiled import Program, column_moments
from mercer._engine.program import Leaf
from mercer._engine.scales import outlying_rows, quantile, without_huge_weights
from mercer._engine.transforms import Chain, Transform, TransformedRows
from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    batches,
    check_rows,
    is_float_table,
    is_sparse,
    take_rows,
)
from mercer._support.parameters import check_choice, check_real
from mercer._support.sequences import check_series, pack_series

_SAMPLE_ROWS = 1000
_FEW_ROWS = 24

# "scale" is scikit-learn's value, unless outlying rows make that this many times too small.
_OUTLIER_RATIO = 10
# A median is at most twice the mean, so a variance below this many times the median's estimate
# cannot be that far off.
_PLAIN_RATIO = 4
# "scale" also differs from scikit-learn's value if that is wrong by this factor, because of the
# columns' offsets or because the kernel's distance has another unit.
_GROSS_RATIO = 100
# "scale" treats a weight above this many times the typical one as a typical weight.
_MAX_WEIGHT_RATIO = 1e6


class Sample(NamedTuple):
    """Some rows of X, each with a positive weight."""

    X: Rows
    rows: Indices
    weights: Floats

    @classmethod
    def unweighted(cls, X: Rows) -> "Sample":
        return cls(X, np.arange(X.shape[0]), np.ones(X.shape[0]))

    @classmethod
    def weighted(cls, X: Rows, weights: Floats) -> Self:
        """Return the rows of X whose weight is not zero."""
        rows = np.flatnonzero(weights)
        return cls(X, rows, weights[rows])

    @property
    def size(self) -> int:
        """Return the number of rows that have weight."""
        return len(self.rows)

    def at(self, places: Indices) -> tuple[Rows, Indices, Floats]:
        """Return the rows at these places, their numbers, and their weights."""
        return take_rows(self.X, self.rows[places]), self.rows[places], self.weights[places]

    def some(self, count: int) -> "Sample":
        """Return up to `count` evenly spaced rows, as a matrix of their own."""
        return self._gathered(np.arange(0, self.size, math.ceil(self.size / count)))

    def scattered(self, count: int) -> "Sample":
        """Return rows as `some` does, but at uneven steps, so that periodic data cannot bias it."""
        return self._gathered(_scattered_places(self.size, count))

    def after(self, transform: Transform) -> "Sample":
        """Return some of the rows after a transform. They are enough to measure a scale."""
        X, rows, weights = self.some(_SAMPLE_ROWS)
        return Sample(transform._apply(X, 1), rows, weights)

    def few_rows(self) -> Rows:
        """Return a few rows from all parts of the sample. This is very cheap."""
        return self.scattered(_FEW_ROWS).X

    def without_huge_weights(self, ratio: float) -> "Sample":
        """Return the sample with no weight above `ratio` times the typical one."""
        weights = without_huge_weights(self.weights, ratio)
        return self if weights is self.weights else Sample(self.X, self.rows, weights)

    def _gathered(self, places: Indices) -> "Sample":
        X, _, weights = self.at(places)
        return Sample(check_rows(X, "X"), np.arange(len(weights)), weights)


@functools.lru_cache(maxsize=8)
def _scattered_places(size: int, count: int) -> Indices:
    """Return one place in each of `count` equal runs. The golden ratio says where in the run."""
    edges = np.arange(min(size, count) + 1) * size // min(size, count)
    shares = np.arange(len(edges) - 1) * (math.sqrt(5) - 1) / 2 % 1
    places: Indices = edges[:-1] + (shares * np.diff(edges)).astype(np.int64)
    return places


def choose_gamma(
    gamma: object, sample: Sample, *, of_distances: bool, metric: str = "squared_l2"
) -> float:
    """Return gamma if it is a number, or else the value of that rule on these rows.

    `of_distances` says that gamma multiplies the distance `metric`, and not a dot product.
    """
    if gamma is not None and not isinstance(gamma, str):
        return check_real("gamma", gamma, at_least=0)
    rule = check_choice("gamma", "auto" if gamma is None else gamma, ("scale", "median", "auto"))
    if rule == "auto":
        return 1 / int(sample.X.shape[1])
    if rule == "median":
        spread = median_distance(sample, metric)
    else:
        spread = _scale(sample, of_distances)
        if metric != "squared_l2":  # a variance has another unit, so it suits some data only
            distance = _median_among(sample.scattered(4 * _FEW_ROWS), metric)
            if distance and not distance / _GROSS_RATIO < spread < distance * _GROSS_RATIO:
                spread = median_distance(sample, metric)
    if spread == 0:
        return 1.0
    if not 0 < 1 / spread < math.inf:
        raise ValueError(f'The features are too large or small for gamma="{rule}". Scale them.')
    return 1 / spread


def measures_sigma(kernel: object) -> bool:
    """Return whether this is a leaf whose sigma is still to be measured on some rows."""
    return isinstance(kernel, kernels.GlobalAlignment) and kernel.sigma == "scale"


def with_data_scales(
    kernel: "kernels.Kernel", sample: Sample, chain: Chain = ()
) -> "kernels.Kernel":
    """Return the kernel with a number for each sigma="scale". It sees the rows after `chain`."""
    if not kernel._reads_sequences():
        return kernel
    if measures_sigma(kernel):
        rows = TransformedRows(take_rows(sample.X, sample.rows), 1).after(chain)
        return kernel.with_params(sigma=_alignment_width(check_series(rows), sample.weights))
    if isinstance(kernel, kernels.OnColumns | kernels.Transformed):
        chain = (*chain, kernel._transform)
    return kernel._map_parts(lambda part: with_data_scales(part, sample, chain))


def _alignment_width(series: Rows, weights: Floats) -> float:
    """Return the points' deviation times the root of the median length.

    An alignment adds up about that many squared distances, so their sum then has a scale near 1.
    Only whole series can be outliers, because the rare peaks of every series are its signal.
    """
    weights = without_huge_weights(weights, _MAX_WEIGHT_RATIO)
    points, starts = pack_series(series)
    lengths = np.diff(starts)

    def each_mean(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, starts[:-1]) / lengths[:, None])

    def variance_of(shares: Floats) -> float:
        of_points = np.repeat(shares, lengths)
        kept = np.flatnonzero(of_points)
        return float(_moments(Sample(points, kept, of_points[kept]))[2].sum())

    with np.errstate(over="ignore", invalid="ignore"):
        squares = each_mean((points - quantile(each_mean(points), weights, 0.5)) ** 2).sum(axis=1)
        variance, bulk = map(variance_of, (weights, weights * ~outlying_rows(squares, weights)))
        if bulk > 0 and not variance <= _OUTLIER_RATIO * bulk:
            variance = bulk
        width = np.sqrt(variance * quantile(1.0 * lengths, weights, 0.5))
    if not np.isfinite(width) or (width == 0 and np.ptp(points, axis=0).any()):
        raise ValueError('The series are too large or small for sigma="scale". Scale them.')
    return float(width) or 1.0


def _moments(sample: Sample) -> tuple[Indices, Floats, Floats]:
    """Return the features that are not all zero, with their means and variances."""
    X, rows, weights = sample
    if is_sparse(X) or (is_float_table(X) and X.flags.c_contiguous):
        return column_moments(X if is_float_table(X) else X.astype(np.float64), rows, weights)
    # Any other array is converted a batch at a time.
    parts = [(weights[span] / weights.sum(), chosen) for span, chosen in batches(rows, X.shape[1])]
    total = functools.partial(np.einsum, "i,ij->j")
    means = np.sum([total(shares, X[chosen]) for shares, chosen in parts], axis=0)
    variances = np.sum([total(shares, (X[at] - means) ** 2) for shares, at in parts], axis=0)
    return np.arange(X.shape[1]), means, variances


def robust_moments(sample: Sample) -> tuple[Indices, Floats, Floats]:
    """Return `_moments`, but leave out the outlying rows if those swamp the variances."""
    moments = _moments(sample)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = moments[2].sum()
        # Half a squared distance estimates the variance. So the distances among a few rows are
        # enough to show that ordinary data has no outliers.
        squares = np.sort(_distances(sample.few_rows(), "squared_l2"), axis=None)
        if len(squares) == 1 or variance < _PLAIN_RATIO * squares[len(squares) // 2] / 2:
            return moments
        X, rows, weights = sample.scattered(_SAMPLE_ROWS)
        to_others = _distances(X, "squared_l2", _scattered_places(len(rows), _FEW_ROWS))
        kept = ~outlying_rows(np.median(to_others, axis=0), weights)
        trimmed = _moments(Sample(X, rows[kept], weights[kept]))
        bulk = trimmed[2].sum()
    # A user who standardises heavy-tailed data expects scikit-learn's value, so a larger ratio
    # applies.
    is_standardised = np.allclose(moments[2][moments[2] > 0], 1, rtol=0.25)
    ratio = _GROSS_RATIO if is_standardised else _OUTLIER_RATIO
    return trimmed if bulk > 0 and not variance <= ratio * bulk else moments


def _scale(sample: Sample, of_distances: bool) -> float:
    """Return n_features times the variance of all values, without huge outliers or offsets."""
    count = int(sample.X.shape[1])
    _, means, variances = robust_moments(sample.without_huge_weights(_MAX_WEIGHT_RATIO))
    with np.errstate(over="ignore", invalid="ignore"):
        mean = means.sum() / count
        within = variances.sum()
        between = np.square(means - mean).sum() + (count - len(means)) * mean**2
        # No distance depends on the columns' offsets.
        is_shifted = of_distances and 0 < _GROSS_RATIO * within < between
    return float(within if is_shifted else within + between)


def median_distance(sample: Sample, metric: str = "squared_l2") -> float:
    """Return the median of the non-zero distances between some evenly spaced rows."""
    return _median_among(sample.some(_SAMPLE_ROWS), metric)


def _median_among(sample: Sample, metric: str) -> float:
    distances = _distances(sample.X, metric)
    first, second = np.nonzero(np.triu(distances))
    if len(first) == 0:
        return 0.0
    weights = sample.weights / sample.weights.max()
    return float(quantile(distances[first, second], weights[first] * weights[second], 0.5))


def _distances(X: Rows, metric: str, rows: Indices | None = None) -> Floats:
    """Return the distances from these rows, or from all rows, to all rows."""
    gram = _distance_program(metric).gram(X, 1)
    return gram.subset(rows, None).to_array()


@functools.cache
def _distance_program(metric: str) -> Program:
    return Program([Leaf(metric, "power")])
