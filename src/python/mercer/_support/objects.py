"""Rows of any type, which only a kernel written in Python can read."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from mercer._support.arrays import (
    MatrixLike,
    Rows,
    column_names,
    is_frame,
    is_sparse,
    without_padding,
)
from mercer._support.raw_columns import holds_times, time_column


def object_rows(X: MatrixLike, name: str = "X", *, as_objects: bool = False) -> Rows | None:
    """Return X as an array or a data frame, or None if it is an ordinary table of floats.

    Integers keep their type, because they may be codes or bits. `as_objects` keeps the items of a
    list as they are, even if they happen to form a table.
    """
    if is_sparse(X):
        return None
    if isinstance(X, str | bytes) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise ValueError(f"{name} must be a sequence of rows; got {type(X).__name__}.")
    if column_names(X) is not None and len(X) and time_column(X) is not None:
        return X  # as one array, its dates might become numbers
    try:
        array = _as_array(X, as_objects)
    except ValueError:  # rows of different lengths
        array = np.fromiter(X, object)
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"{name} must be a sequence of at least one row; got 0 samples.")
    if array.dtype.kind in "biu":
        return array
    if array.ndim == 2 and _holds_numbers(array):
        return None
    if is_frame(X) and array.ndim == 2:
        return X
    if isinstance(X, list | tuple) and array.dtype.kind != "f":
        return np.fromiter(X, object)
    return array


def _as_array(X: MatrixLike, as_objects: bool) -> Rows:
    """Keep text in Python strings, because NumPy would pad each to the length of the longest."""
    if isinstance(X, list | tuple):
        return np.fromiter(X, object) if as_objects or _holds_text(X) else np.asarray(X)
    return np.asarray(without_padding(X) if is_frame(X) else X)


def _holds_text(items: Sequence[object]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return True
    is_nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return is_nested and any(_holds_text(x) for x in items if isinstance(x, list | tuple))


def holds_objects(rows: Rows) -> bool:
    return isinstance(rows, np.ndarray) and rows.ndim == 1 and rows.dtype == object


def _holds_numbers(array: Rows) -> bool:
    if array.dtype == object:
        return all(isinstance(value, Real) for value in array.flat) and not holds_times(array)
    return array.dtype.kind in "fc"


def is_vector(X: MatrixLike) -> bool:
    """Return whether X is one row of numbers."""
    if is_frame(X):
        return len(getattr(X, "shape", [0])) == 1 and np.asarray(X).dtype.kind in "biuf"
    if is_sparse(X) or hasattr(X, "shape"):
        return len(X.shape) == 1 and X.dtype.kind in "biuf"
    return isinstance(X, list | tuple) and all(isinstance(value, Real) for value in X)
