"""Scale each column to (x − offset) · factor. A constant column gets a factor of 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer._engine.scales import outlying_rows, robust_deviation
from mercer._support.arrays import Floats, Indices
from mercer._support.parameters import check_choice

SCALES = ("standard", "minmax", "none")

_ROUNDING = 1e-10  # The rounding error of a mean of many values, as a share of the largest.
_WIDE_RANGE = 3
# Outliers are left out of a column's scale if they would shrink all its other values this much.
_DENSE_OUTLIER_FACTOR = 10
# Sparse counts have long tails. So their outliers must exceed the other values by a larger factor,
# and may be at most this share of a column's non-zeros.
_SPARSE_OUTLIER_FACTOR, _OUTLIER_SHARE = 1000, 0.1


def dense_scaling(X: Floats, scale: str) -> tuple[Floats, Floats]:
    """Return the offset and the factor of each column."""
    if check_choice("scale", scale, SCALES) == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    low, high = X.min(axis=0), X.max(axis=0)
    # In units of a power of two near the largest value, no square overflows and no digit is lost.
    unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    shrunk = X / unit
    means, deviations = shrunk.mean(axis=0), shrunk.std(axis=0)
    # A few cells can dominate the deviation only if the column's range is far wider than it.
    for at in np.flatnonzero(high / unit - low / unit > _WIDE_RANGE * deviations):
        if 0 < _DENSE_OUTLIER_FACTOR * (robust := robust_deviation(shrunk[:, at])) < deviations[at]:
            means[at], deviations[at] = np.median(shrunk[:, at]), robust
            # The low end stays, because the chi2 kernel takes no negative values.
            high[at] = X[~outlying_rows((shrunk[:, at] - means[at]) ** 2), at].max()
    if scale == "minmax":
        return low, _inverse(high / 2 - low / 2) / 2
    return means * unit, _inverse(deviations * unit * (low < high))


def sparse_factors(X: Any, scale: str) -> Floats:
    """Return factors only, so that zeros stay zeros. "minmax" divides by the largest magnitude."""
    rows, width = X.shape
    largest, is_inlier = _largest_inliers(np.abs(X.data), X.indices, width)
    factors = _inverse(largest)
    if check_choice("scale", scale, SCALES) == "minmax":
        return factors
    shrunk = X.data * is_inlier * factors[X.indices]
    means = np.bincount(X.indices, shrunk, width) / rows
    squares = np.bincount(X.indices, (shrunk - means[X.indices]) ** 2, width)
    squares += (rows - np.bincount(X.indices, minlength=width)) * means**2
    deviations = np.sqrt(squares / rows)
    return factors * _inverse(deviations * (deviations > _ROUNDING))


def _largest_inliers(
    sizes: Floats, columns: Indices, width: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each column's largest magnitude apart from outliers, and which cells are inliers."""
    is_inlier = np.ones(len(sizes), bool)
    allowed = np.bincount(columns, sizes > 0, width) * _OUTLIER_SHARE
    while True:
        largest = np.zeros(width)
        np.maximum.at(largest, columns, sizes * is_inlier)
        is_large = sizes > (largest / _SPARSE_OUTLIER_FACTOR)[columns]
        is_outlier = is_large & (np.bincount(columns, is_large, width) <= allowed)[columns]
        if not (is_outlier & is_inlier).any():
            return largest, is_inlier
        is_inlier &= ~is_outlier


def _inverse(spreads: Floats) -> Floats:
    varies = spreads >= np.finfo(np.float64).tiny
    inverse: Floats = np.divide(1, spreads, out=np.zeros(len(spreads)), where=varies)
    return inverse
