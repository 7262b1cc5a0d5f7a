"""Recognise a column that only names or counts the rows, whatever it is called.

Such a column says nothing of new rows. But if the file is sorted by its target, a row's number
gives the target away. Values alone cannot tell a count of rows from a count of days, so the target
settles those cases.
"""

from collections.abc import Callable

import numpy as np

from mercer._engine import linalg
from mercer._support.arrays import Floats, Indices
from mercer.kernels import RBF, Linear

_FEWEST_ROWS = 10
_DISTINCT_SHARE, _GAP_SHARE = 0.9, 0.05

# Measurements repeat by chance. A counter repeats far less than chance would have it: this many
# repeats must be expected, and this many more for each one that is found.
_EXPECTED_REPEATS, _EXPECTED_PER_REPEAT = 7, 20
# A counter fills the first share of its range. A random sample of it may fill only the second.
_DENSE, _SPARSE = 1 / 3, 1 / 20
_FIRST_SERIAL_NUMBER = 1000
# Years, and Unix times from 1980 to 2100 in seconds, ms, µs and ns.
_TIME_RANGES = [(1500, 2100), *((3.15e8 * unit, 4.1e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]

# Two successive steps a and b of a sorted sample have a mean |a − b| / (a + b) of 1/2. Those of a
# smooth curve have about 0.
_ROUGHNESS = 0.375
MOST_COUNTERS = 10  # A table with more of them holds ranks.
TREND_ROWS = 400  # A trend is looked for in this many rows.
# A trend must explain this share of what the other columns leave, and this many standard errors.
_TREND_SHARE, _TREND_ERRORS = 0.5, 3


def names_rows(counts: Indices, rows: int) -> bool:
    """Return whether a column of text, whose levels have these counts, is nearly all different."""
    known = counts.sum()
    is_full = known >= max(_FEWEST_ROWS, (1 - _GAP_SHARE) * rows)
    return bool(is_full and np.count_nonzero(counts == 1) > _DISTINCT_SHARE * known)


def may_count_rows(low: Floats, high: Floats, rows: int) -> Indices:
    """Return the positions of the columns whose range allows them to be counters."""
    is_whole = (low == np.floor(low)) & (high == np.floor(high)) & (low >= 0)
    suits = (high >= low + _DISTINCT_SHARE * rows - 1) & (high <= low + rows / _SPARSE)
    return np.flatnonzero(is_whole & suits & (rows >= _FEWEST_ROWS))


def are_days(values: Floats) -> bool:
    """Return whether all the values are like 20240131."""
    return _are_months(values // 100) and bool(np.isin(values % 100, range(1, 32)).all())


def _are_months(values: Floats) -> bool:
    is_recent = values.min() >= 1900_01 and values.max() <= 2100_12
    return bool(is_recent and np.isin(values % 100, range(1, 13)).all())


def are_times(values: Floats) -> bool:
    """Return whether the values are years, Unix times, or like 202401 or 20240131."""
    in_range = any(first <= values.min() and values.max() <= last for first, last in _TIME_RANGES)
    return in_range or _are_months(values) or are_days(values)


def counts_rows(values: Floats, targets: Callable[[], Floats] | None) -> bool:
    known = values[~np.isnan(values)]
    if len(known) < (1 - _GAP_SHARE) * len(values) or (known != np.floor(known)).any():
        return False
    distinct = np.unique(known)
    low, high, count, steps = distinct[0], distinct[-1], len(known), np.diff(distinct)
    if steps.min() > 1 or are_times(distinct):
        return False
    span, repeats = high - low + 1, count - len(distinct)
    if low <= 1 and span == count and not repeats:
        return True
    density, expected = count / span, count * (count - 1) / (2 * span)
    repeats_rarely = expected >= _EXPECTED_REPEATS + _EXPECTED_PER_REPEAT * repeats
    if density >= _DENSE:
        # The later half of a count is still one. Wavelengths from 400 to 700 are not.
        is_count = low <= span + 1 or low >= _FIRST_SERIAL_NUMBER
    else:
        # The steps of a random sample are geometric. Those of a running total are more even.
        is_count = low <= 8 / density and steps.std() > 0.75 * np.sqrt(1 - density) / density
    if is_count and repeats_rarely:
        return True
    is_doubtful = not repeats and (density >= _DENSE or low >= max(span, _FIRST_SERIAL_NUMBER))
    return bool(is_doubtful and targets and follows_sort(values, targets()))


def in_order(counter: Floats) -> Indices:
    """Return a row for each value of the counter, from the lowest to the highest."""
    distinct, rows = np.unique(counter, return_index=True)
    return rows[~np.isnan(distinct)]


def is_quantity(targets: Floats) -> bool:
    return targets.shape[1] == 1 and len(np.unique(targets)) > 2


def follows_sort(counter: Floats, targets: Floats) -> bool:
    """Return whether the rows were numbered after they had been sorted by their target."""
    rows = in_order(counter)
    steps = np.diff(targets[rows], axis=0)
    if not is_quantity(targets):
        runs = targets[rows[np.append(steps.any(axis=1), True)]]  # one row of each run of a class
        return len(runs) <= len(rows) / 2 and len(runs) == len(np.unique(runs, axis=0))
    steps = steps[:, 0] / np.diff(counter[rows])
    back, forward = sorted([steps[steps > 0], -steps[steps < 0]], key=len)
    # Rows that are sorted within groups go back only in a few long jumps.
    if len(back) and (4 * len(back) > len(forward) or np.median(back) < 3 * np.median(forward)):
        return False
    sizes = np.abs(steps)
    sums = sizes[1:] + sizes[:-1]
    changes = np.divide(np.abs(np.diff(sizes)), sums, out=np.ones(len(sums)), where=sums > 0)
    return bool(changes.mean() > _ROUGHNESS)


def has_trend(others: Floats, targets: Floats) -> bool:
    """Return whether the targets change smoothly along these rows, beyond what `others` explain."""
    steps = np.diff(others, axis=0)
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    if (is_sorted & (np.count_nonzero(steps, axis=0) >= _FEWEST_ROWS)).any():
        return False  # The counter only ranks another column.
    # These are the leave-one-out errors of kernel ridge, on standardised columns.
    columns = (others - others.mean(axis=0)) / np.maximum(others.std(axis=0), 1e-12)
    kernel = Linear() + 10 * RBF(gamma=1 / others.shape[1])
    values, vectors = linalg.eigh(kernel(columns), 1)
    inverse = linalg.matmul(vectors / (values + 1), vectors.T, 1)
    errors = (inverse * targets.T).sum(axis=1) / inverse.diagonal()
    least = max(_TREND_SHARE, _TREND_ERRORS / np.sqrt(len(errors)))
    return bool(np.mean(np.diff(errors) ** 2) < 2 * (1 - least) * errors.var())
