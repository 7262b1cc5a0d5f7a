"""Scale each column to (x − offset) · factor. A constant column gets a factor of 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer._engine.scales import outlying_rows, quantile, robust_deviation
from mercer._support.arrays import Floats, Indices
from mercer._support.parameters import check_choice
from mercer._tables.scale_names import SCALES

RANGE_SCALES = ("minmax", "positive")

# "robust" is linear within this many deviations of the mean.
LINEAR_RANGE = 3.0
# Its mean and deviation count a cell as no further from the median than either multiple of a
# quantile of the non-zero distances. For a normal variable, these are 5 and 10 deviations.
_REACHES = {0.9: 3.0, 0.5: 15.0}

_ROUNDING = 1e-10  # The rounding error of a mean of many values, as a share of the largest.
_WIDE_RANGE = 3
# Outliers are left out of a column's scale if they would shrink all its other values this much.
_DENSE_OUTLIER_FACTOR = 10
# Sparse counts have long tails. So their outliers must exceed the other values by a larger factor,
# and may be at most this share of a column's non-zeros.
_SPARSE_OUTLIER_FACTOR, _OUTLIER_SHARE = 1000, 0.1


def soften(z: Floats) -> Floats:
    """Shorten the tails of standardised values, in place. The map is smooth and keeps their order.

    Past the linear range it grows as the logarithm of a logarithm, so no float exceeds 10.
    """
    if (is_far := np.abs(z) > LINEAR_RANGE).any():
        excess = np.minimum(np.abs(z[is_far]), np.finfo(np.float64).max) - LINEAR_RANGE
        z[is_far] = np.copysign(LINEAR_RANGE + np.log1p(np.log1p(excess)), z[is_far])
    return z


def soften_slopes(z: Floats) -> Floats:
    excess = np.maximum(np.abs(z) - LINEAR_RANGE, 0)
    return np.asarray(1 / (1 + excess) / (1 + np.log1p(excess)))


def unsoften(values: Floats) -> Floats:
    excess = np.maximum(np.abs(values) - LINEAR_RANGE, 0)
    return np.asarray(values + np.copysign(np.expm1(np.expm1(excess)) - excess, values))


def _quantiles(columns: Floats, weights: Floats | None, *shares: float) -> list[Floats]:
    """Return quantiles of each row of the array, without its NaNs."""
    is_known = ~np.isnan(columns)
    if weights is not None:
        return [quantile(columns.T, (is_known * weights).T, share) for share in shares]
    # Sorting the values is several times quicker than sorting their positions.
    ordered, rows, counts = np.sort(columns), np.arange(len(columns)), is_known.sum(axis=1)
    found = []
    for share in shares:
        ranks = (np.ceil(share * counts * (1 + each)).astype(int) - 1 for each in (-1e-12, 1e-12))
        low, high = (ordered[rows, each] for each in ranks)
        found.append(np.where(low == high, low, low / 2 + high / 2))
    return found


def robust_scaling(columns: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Return the median, offset and factor of each row of the array, in which NaN is a gap."""
    [medians] = _quantiles(columns, weights, 0.5)
    halves = columns / 2 - medians[:, None] / 2  # A whole difference could overflow.
    distances = np.abs(halves)
    unit = np.fmax.reduce(distances, axis=1)
    distances[distances == 0] = np.nan
    spreads = _quantiles(distances, weights, *_REACHES)
    with np.errstate(over="ignore"):
        for spread, multiple in zip(spreads, _REACHES.values(), strict=True):
            unit = np.fmin(unit, multiple * spread)
        unit = np.where(unit > 0, unit, 1)
        shrunk = np.clip(halves / unit[:, None], -1, 1, out=halves)
    is_gap = np.isnan(shrunk)
    shrunk[is_gap] = 0
    shares = ~is_gap if weights is None else ~is_gap * (weights / weights.max())
    totals = np.maximum(shares.sum(axis=1), np.finfo(np.float64).tiny)
    means = (shrunk * shares).sum(axis=1) / totals
    deviations = np.sqrt(((shrunk - means[:, None]) ** 2 * shares).sum(axis=1) / totals)
    return medians, medians + means * unit + means * unit, _inverse(deviations * unit) / 2


def column_scaling(
    columns: Floats, weights: Floats | None, scale: str
) -> tuple[Floats, Floats, Floats]:
    """Do as `robust_scaling` for any scale. The others are those of the filled columns."""
    if scale == "robust":
        return robust_scaling(columns, weights)
    [medians] = _quantiles(columns, weights, 0.5)
    filled = np.where(np.isnan(columns), medians[:, None], columns)
    return medians, *dense_scaling(filled.T, scale, weights)


def dense_scaling(X: Floats, scale: str, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the offset and the factor of each column. Here, "robust" is "standard"."""
    if check_choice("scale", scale, SCALES) == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    low, high = X.min(axis=0), X.max(axis=0)
    # In units of a power of two near the largest value, no square overflows and no digit is lost.
    unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    shrunk = X / unit
    means = np.average(shrunk, axis=0, weights=weights)
    deviations = np.sqrt(np.average((shrunk - means) ** 2, axis=0, weights=weights))
    # A few cells can dominate the deviation only if the column's range is far wider than it.
    for at in np.flatnonzero(high / unit - low / unit > _WIDE_RANGE * deviations):
        robust = robust_deviation(shrunk[:, at], weights)
        if 0 < _DENSE_OUTLIER_FACTOR * robust < deviations[at]:
            [[means[at]]], deviations[at] = _quantiles(shrunk[None, :, at], weights, 0.5), robust
            with np.errstate(over="ignore"):
                squares = ((shrunk[:, at] - means[at]) / robust) ** 2
            inliers = X[~outlying_rows(squares, weights), at]
            low[at], high[at] = inliers.min(), inliers.max()
    if scale in RANGE_SCALES:
        return low, _inverse(high / 2 - low / 2) / 2
    return means * unit, _inverse(deviations * unit * (low < high))


def sparse_factors(X: Any, scale: str) -> Floats:
    """Return factors only, so that zeros stay zeros. "minmax" divides by the largest magnitude."""
    rows, width = X.shape
    largest, is_inlier = _largest_inliers(np.abs(X.data), X.indices, width)
    factors = _inverse(largest)
    if check_choice("scale", scale, SCALES) in RANGE_SCALES:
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
