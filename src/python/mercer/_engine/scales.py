"""Robust statistics, from which the automatic grids, starts and tolerances are derived.

A weight counts as that many copies of its row. A value is an outlier if its distance is over ten
times the 90% quantile of the non-zero distances. A variance is the ordinary one, unless outliers
make up most of it.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mercer._engine.gram import Gram
from mercer._support.arrays import Floats

_QUANTILE = 0.9
# An outlier's distance is this many times that quantile: 16 deviations of a normal variable.
_OUTLIER_RATIO = 10.0
# Outliers are left out only if they multiply a deviation by more than this.
_MAX_INFLATION = 2.0
_SAMPLE_ROWS = 200


def quantile(values: Floats, weights: Floats, share: float) -> Floats:
    """Return the weighted quantile along axis 0: the midpoint, if it falls between two values.

    `weights` has the shape of `values`, or one entry for each row.
    """
    order = np.argsort(values, axis=0)
    ranked = weights[order] if weights.ndim == 1 else np.take_along_axis(weights, order, axis=0)
    below = np.cumsum(ranked, axis=0)
    goals = share * below[-1] * (1 - 1e-12), share * below[-1] * (1 + 1e-12)
    places = np.minimum([(below < goal).sum(axis=0) for goal in goals], len(values) - 1)
    low, high = np.take_along_axis(values, np.take_along_axis(order, places, axis=0), axis=0)
    middle: Floats = np.where(low == high, low, low / 2 + high / 2)
    return middle


def typical(values: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the weighted median of the non-zero magnitudes, or 0 if there are none."""
    sizes = np.abs(np.asarray(values, dtype=np.float64)).ravel()
    return float(_nonzero_quantile(sizes, weights, 0.5)) if len(sizes) else 0.0


def without_huge_weights(weights: Floats, ratio: float) -> Floats:
    """Return the weights, with the typical one in place of any that is over `ratio` times it.

    Otherwise a few very heavy rows would decide every statistic, and the spread would seem to be
    zero.
    """
    if weights.max() / ratio <= weights.min():
        return weights
    usual = typical(weights)
    return np.where(weights / ratio > usual, usual, weights)


def outlying_rows(diagonal: ArrayLike, weights: ArrayLike | None = None) -> NDArray[np.bool_]:
    """Return a mask of the rows whose k(x, x), or squared distance, is an outlier."""
    return _is_outlier(np.sqrt(np.abs(np.asarray(diagonal, dtype=np.float64))), weights)


def robust_deviation(values: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """Return the standard deviation along axis 0, without a few outliers; 0 if constant."""
    table = np.asarray(values, dtype=np.float64)
    shares = _shares(weights, len(table))
    # After the median is subtracted, a constant column is exactly zero, and a large offset costs no
    # digits.
    centred = table - quantile(table, shares, 0.5)
    shares = np.broadcast_to(shares.reshape(-1, *[1] * (table.ndim - 1)), table.shape)
    plain = _deviation(centred, shares)
    trimmed = _deviation(centred, shares * ~_is_outlier(np.abs(centred), weights))
    deviation: Floats = np.where(plain > _MAX_INFLATION * trimmed, trimmed, plain)[()]
    return deviation


def feature_variance(gram: Gram, weights: ArrayLike | None = None) -> float:
    """Return the rows' robust variance in the kernel's feature space, or 0 if they are all alike.

    It reads the square matrix at up to 200 evenly spaced rows.
    """
    shares = _shares(weights, gram.shape[0])
    rows = np.flatnonzero(shares)
    rows = rows[:: math.ceil(len(rows) / _SAMPLE_ROWS)]
    K, shares = gram.subset(rows, rows).to_array(), shares[rows]
    halves = K.diagonal() / 2
    half_distances = halves[:, None] + halves - K
    central = np.einsum("ij,j->i", np.sqrt(np.abs(half_distances)), shares).argmin()
    plain, trimmed = (
        abs(float(np.einsum("i,ij,j->", kept, half_distances, kept) / kept.sum() ** 2))
        for kept in (shares, shares * ~outlying_rows(half_distances[central], shares))
    )
    return trimmed if plain > _MAX_INFLATION**2 * trimmed else plain


def _shares(weights: ArrayLike | None, count: int) -> Floats:
    if weights is None:
        return np.ones(count)
    given = np.asarray(weights, dtype=np.float64)
    shares: Floats = given / (given.max() or 1)
    return shares


def _nonzero_quantile(sizes: Floats, weights: ArrayLike | None, share: float) -> Floats:
    counted = np.where(sizes.T > 0, _shares(weights, len(sizes)), 0).T
    return np.where(counted.any(axis=0), quantile(sizes, counted, share), 0.0)


def _is_outlier(distances: Floats, weights: ArrayLike | None) -> NDArray[np.bool_]:
    return distances / _OUTLIER_RATIO > _nonzero_quantile(distances, weights, _QUANTILE)


def _deviation(values: Floats, shares: Floats) -> Floats:
    # In units of the largest value, squares neither overflow nor underflow.
    values = np.where(shares > 0, values, 0)
    unit = np.abs(values).max(axis=0)
    values = values / np.where(unit > 0, unit, 1)
    mean = np.average(values, axis=0, weights=shares)
    deviation: Floats = unit * np.sqrt(np.average((values - mean) ** 2, axis=0, weights=shares))
    return deviation
