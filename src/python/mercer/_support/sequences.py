"""Checks of rows that are strings or time series, and their flat form for native code."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import Floats, Indices, Rows, is_sparse

# The time for one pair grows with the product of the two lengths. At this limit it is a minute.
MAX_LENGTH = 100_000


class Packed(NamedTuple):
    """Sequences laid end to end. Sequence i is values[starts[i] : starts[i + 1]]."""

    values: NDArray[Any]
    starts: Indices


def check_strings(items: Rows, name: str = "X", max_length: int | None = MAX_LENGTH) -> Rows:
    """Return a 1-D array of `str` or `bytes` objects. `items` may also be a single column."""
    if is_sparse(items):
        raise ValueError(f"{name} must hold strings, but it is a sparse matrix.")
    strings = _objects(items)
    if strings.ndim == 2 and strings.shape[1] == 1:
        strings = strings[:, 0]
    if strings.ndim != 1:
        raise ValueError(
            f"{name} must hold one string for each row, but has shape {strings.shape}. Choose the "
            "column of strings with kernel.on(column)."
        )
    for row, item in enumerate(strings):
        if not isinstance(item, str | bytes):
            raise ValueError(f"Row {row} of {name} must be a string; got {_described(item)}.")
        if max_length is not None and len(item) > max_length:
            raise _too_long(f"Row {row} of {name}", len(item), "letters", max_length)
    return strings


def check_series(items: Rows, name: str = "X") -> Rows:
    """Return a 1-D array of objects, each a finite float64 array of shape (time, channels).

    `items` is a sequence or a column of arrays, a 2-D array with one series in each row, or a 3-D
    array of shape (rows, time, channels).
    """
    if is_sparse(items):
        raise ValueError(f"{name} must hold series, but it is a sparse matrix. Use toarray().")
    rows = items if isinstance(items, np.ndarray) else _objects(items)
    if (
        rows.dtype == object
        and rows.shape[1:] == (1,)
        and any(isinstance(x, Sized) for x in rows.flat)
    ):
        rows = rows[:, 0]
    checked = (_checked(item, f"Row {row} of {name}") for row, item in enumerate(rows))
    series = np.fromiter(checked, object)
    for row, each in enumerate(series):
        if each.shape[1] != series[0].shape[1]:
            raise ValueError(
                f"Row {row} of {name} has {each.shape[1]} channels, but row 0 has "
                f"{series[0].shape[1]}. A series has the shape (time, channels)."
            )
    return series


def as_text(string: str | bytes) -> str:
    """Return the symbols that a kernel sees. A byte counts as that code point."""
    return string.decode("latin-1") if isinstance(string, bytes) else string


def pack_strings(strings: Rows) -> Packed:
    """Return the code points of checked strings, as uint32."""
    text = "".join(map(as_text, strings))
    return Packed(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4"), _starts(strings))


def pack_series(series: Rows) -> Packed:
    """Return the points of checked series, with a column for each channel."""
    return Packed(np.concatenate(list(series) or [np.empty((0, 1))]), _starts(series))


def _checked(item: Any, label: str) -> Floats:
    values = _numbers(item)
    if values is None or values.ndim not in (1, 2):
        raise ValueError(
            f"{label} must be a series: numbers of shape (time,) or (time, channels); got "
            f"{_described(item)}."
        )
    if values.size == 0:
        raise ValueError(f"{label} is an empty series. It needs at least one point.")
    if len(values) > MAX_LENGTH:
        raise _too_long(label, len(values), "points", MAX_LENGTH)
    values = values.reshape(len(values), -1)
    if not (is_finite := np.isfinite(values)).all():
        time, channel = np.argwhere(~is_finite)[0]
        found = "NaN" if np.isnan(values[time, channel]) else "infinity"
        raise ValueError(
            f"{label} contains {found} at time {time}. Fill any gaps, and pass series of different "
            "lengths as a list, without padding."
        )
    return values


def _numbers(item: Any) -> Floats | None:
    """Return the item as floats, with NaN for None or a masked value. Only real numbers pass."""
    try:
        array = np.asarray(np.where(item.mask, None, item) if np.ma.is_masked(item) else item)
        is_text = array.dtype == object and any(isinstance(x, str | bytes) for x in array.flat)
        return None if is_text or array.dtype.kind not in "biufO" else np.asarray(array, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None


def _objects(items: Any) -> Rows:
    is_listed = isinstance(items, list | tuple)
    return np.fromiter(items, object) if is_listed else np.asarray(items, object)


def _described(item: Any) -> str:
    if isinstance(item, np.ndarray):
        return f"an array of {item.dtype} with shape {item.shape}"
    return f"the {type(item).__name__} {item!s:.40}" if item is not None else "None"


def _too_long(label: str, length: int, unit: str, limit: int) -> ValueError:
    return ValueError(f"{label} has {length:,} {unit}, but the limit is {limit:,}. Shorten it.")


def _starts(sequences: Rows) -> Indices:
    return np.cumsum([0, *map(len, sequences)], dtype=np.int64)
