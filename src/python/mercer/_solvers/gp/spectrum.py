"""The clearest waves in a series, whose rows may be unevenly spaced and may follow a trend.

The periodogram of the rows is that of their sums on a fine grid, which one FFT gives. Each wave
that is found is subtracted before the next search, so that its side lobes are not taken for others.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from mercer._engine import linalg
from mercer._support.arrays import Floats, Indices
from mercer.kernels._parameters import Bounds

# The grid has this many points for each of the shortest cycles, and the spectrum as many for each
# frequency that the rows can tell apart. The grid's size is limited, in all and for each row.
_OVERSAMPLING = 4
_MAX_GRID, _MAX_GRID_PER_ROW = 2**21, 256

_LEAST_CYCLES = 1.5
_LEAST_ROWS = 8
_FAR = 10  # a row this many interquartile ranges from the median would only stretch the grid
_BAND = 16  # the fewest distinct frequencies whose median power is their background

_ODDS = 100  # against a peak of noise having a clarity of 1
_MAX_DOUBTFUL = 2
_TREND_DEGREE = 3


class Wave(NamedTuple):
    clarity: float  # its power over the background, in units of the most that chance would give
    length: float


def _residuals(y: Floats, basis: Floats, weights: Floats) -> Floats:
    """Return what least squares on the rows of `basis` leaves of y."""
    weighted = basis * weights
    moments, right = linalg.matmul(weighted, basis.T, 1), linalg.matmul(weighted, y, 1)
    coef = np.linalg.lstsq(moments, right, rcond=1e-10)[0]
    return np.asarray(y - linalg.matmul(basis.T, coef, 1))


def _trends(column: Floats) -> Floats:
    """Return polynomials of the column as rows. A few far values do not set their scale."""
    low, high = np.quantile(column[:: len(column) // 10_000 + 1], [0.01, 0.99])
    scaled = np.clip((column - low) / (high - low or 1) * 2 - 1, -2, 2)
    return np.asarray(np.polynomial.legendre.legvander(scaled, _TREND_DEGREE).T)


def detrended(y: Floats, column: Floats, weights: Floats) -> Floats:
    return _residuals(y, _trends(column), weights)


def span_of(times: Floats) -> float:
    return float(np.ptp(times[_near(times)]))


def _near(times: Floats) -> NDArray[np.bool_]:
    low, middle, high = np.quantile(times, [0.25, 0.5, 0.75])
    return np.asarray(np.abs(times - middle) <= _FAR * (high - low or math.inf))


def clearest_waves(
    times: Floats, y: Floats, weights: Floats, bounds: Bounds, count: int
) -> Iterator[Wave]:
    """Yield up to `count` waves of the columns of y, whose lengths are within the bounds."""
    from scipy.signal import periodogram  # it is slow to import

    near = _near(times)
    times, y, weights = times[near] - times[near].min(), y[near], weights[near] / weights.max()
    if len(gaps := np.diff(np.unique(times))) < _LEAST_ROWS:
        return
    # From here on the span is 1, so a frequency is a number of cycles.
    span = times.max()
    times /= span
    slowest = max(_LEAST_CYCLES, span / bounds[1])
    fastest, allowed = span / np.median(gaps) / 2, span / bounds[0] if bounds[0] else math.inf
    # Waves faster than half the usual rate of the rows are sought only if the bounds ask for them.
    fastest = min(fastest, allowed) if fastest > slowest else allowed
    size = math.ceil(min(_OVERSAMPLING * fastest, _MAX_GRID, _MAX_GRID_PER_ROW * len(times)))
    length = fft.next_fast_len(_OVERSAMPLING * (size + 2), real=True)
    step = size / length
    first, last = math.ceil(slowest / step), int(min(fastest, size / _OVERSAMPLING) / step)
    if first > last:
        return
    cells, shares = np.divmod(times * size, 1)
    cells, basis = cells.astype(np.int64), np.vstack([np.zeros((2, len(y))), _trends(times)])
    y = _residuals(y / (np.abs(y).max() or 1), basis, weights)

    # The power of noise is exponentially distributed.
    by_chance, doubtful = math.log2(_ODDS * (last - first + 1)), 0
    for _ in range(count):
        power = np.zeros(last + 2)
        for values in y.T * weights:  # each row is shared between the two points beside it
            grid = np.bincount(cells, values * (1 - shares), size + 2)
            grid += np.bincount(cells + 1, values * shares, size + 2)
            power += periodogram(grid.astype(np.float32), nfft=length, detrend=False)[1][: last + 2]
        if not power.any():
            return
        middle = power[first:-1]
        is_peak = (middle >= power[first - 1 : -2]) & (middle >= power[first + 1 :])
        if not len(peaks := first + np.flatnonzero(is_peak)):
            return
        clarities = power[peaks] / _background(power, peaks) / by_chance
        peak, clarity = peaks[clarities.argmax()], float(clarities.max())
        left, top, right = np.sqrt(power[peak - 1 : peak + 2])
        cycles = step * (peak + (right - left) / (2 * (2 * top - left - right) or 1))
        yield Wave(clarity, float(span / cycles))
        if (doubtful := doubtful + (clarity < 1)) == _MAX_DOUBTFUL:
            return
        angles = math.tau * cycles * times
        basis[:2] = np.cos(angles), np.sin(angles)  # the trend had taken a part of a slow wave
        y = _residuals(y, basis, weights)


def _background(power: Floats, places: Indices) -> Floats:
    """Return the usual power near some frequencies. The rest of a trend raises it at low ones."""
    edges = [0, _BAND * _OVERSAMPLING]
    while 3 * edges[-1] < len(power):
        edges.append(2 * edges[-1])
    bands = [*pairwise([*edges[:-1], len(power)])]
    medians = np.array([np.median(power[a : b : (b - a) // 1000 + 1]) for a, b in bands])
    logarithms = np.log(medians + 1e-12 * power.max())
    return np.asarray(np.exp(np.interp(places, np.mean(bands, axis=1), logarithms)))
