"""Errors that name the column of a raw table which cannot be read as numbers."""

import datetime
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_REMEDY = "Encode the table with mercer.TableEncoder, as in make_pipeline(TableEncoder(), model)."
_ARRAY_REMEDY = (
    "This kernel needs a column for each number, as np.stack makes of arrays of one length. For "
    "time series, use mercer.kernels.GlobalAlignment()."
)


def holds_times(values: Any) -> bool:
    """Return whether an array or a list holds dates or durations, which NumPy makes integers."""
    if isinstance(values, np.ndarray):
        if values.dtype != object:
            return values.dtype.kind in "mM"
        values = values.ravel().tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, _TIMES) for kind in kinds):
        return True
    nests = (list, tuple, np.ndarray)
    is_nested = any(issubclass(kind, nests) for kind in kinds)
    return is_nested and any(holds_times(each) for each in values if isinstance(each, nests))


def _columns(X: Any, *, with_numbers: bool) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each column of a table with its label. A frame's numeric ones may be left out."""
    if nw.dependencies.is_pandas_dataframe(X):  # unlike narwhals, pandas allows a name to repeat
        for at, dtype in enumerate(X.dtypes):
            if with_numbers or dtype.kind not in "biuf":
                yield repr(X.columns[at]), np.asarray(X.iloc[:, at])
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        for name, dtype in frame.schema.items():
            if with_numbers or not (dtype.is_numeric() or dtype == nw.Boolean):
                yield repr(name), np.asarray(frame[name].to_native())
    elif isinstance(X, np.ndarray | list | tuple) and (with_numbers or holds_times(X)):
        table = X if isinstance(X, np.ndarray) else np.array([_cells(row) for row in X], object)
        for at in range(table.shape[1] if table.ndim == 2 else 0):
            yield str(at), np.asarray(table[:, at])


def _cells(row: Any) -> Any:
    """Return a row whose dates stay dates in an array of objects."""
    return list(row) if isinstance(row, np.ndarray) and row.ndim else row


def has_numeric_types(frame: Any) -> bool:
    """Return whether each column of a frame has a type of numbers or of flags."""
    return next(_columns(frame, with_numbers=False), None) is None


def time_column(X: Any) -> str | None:
    """Return the label of the first column of dates or durations, if the table has one."""
    return next((name for name, x in _columns(X, with_numbers=False) if holds_times(x)), None)


def _first_problem(values: NDArray[Any]) -> tuple[int, Any] | None:
    """Return the first row that has a gap or no number, and its value, which is None for a gap."""
    try:
        if not np.isnan(values.astype(np.float64, copy=False)).any():
            return None
    except (TypeError, ValueError):
        pass
    for row, value in enumerate(values.tolist()):
        if value is None or type(value).__name__ == "NAType":
            return row, None
        try:
            if math.isnan(float(value)):
                return row, None
        except (TypeError, ValueError):
            return row, value
    return None


def _is_text(X: Any) -> bool:
    """Return whether the first row of an array or a list is a string."""
    return isinstance(next(iter(X), None), str | bytes)


@contextmanager
def naming_raw_columns(X: Any, name: str = "X") -> Iterator[None]:
    """Wrap the conversion of X to numbers, so that a failure names the column that causes it."""
    if (label := time_column(X)) is not None:
        raise ValueError(
            f"Column {label} of {name} holds dates or durations, not numbers. {_REMEDY}"
        )
    try:
        yield
    except (TypeError, ValueError) as error:
        if "Complex data" in str(error) or "feature names" in str(error).lower():
            raise
        if not hasattr(X, "columns") and "could not convert string" in str(error) and _is_text(X):
            raise ValueError(
                f"{name} holds strings, but the kernel reads numbers: {error!s:.80}. Use a string "
                "kernel, such as mercer.kernels.Spectrum()."
            ) from None
        is_nested = "setting an array element with a sequence" in str(error)
        for label, values in _columns(X, with_numbers=True):
            if (problem := _first_problem(values)) is None:
                continue
            row, value = problem
            if value is None:
                found = f"Input {name} contains NaN: column {label} has a gap in row {row}."
            elif isinstance(value, str | bytes):
                found = (
                    f"Column {label} of {name} holds text in row {row}: could not convert string "
                    f"to float: {value!r:.60}."
                )
            elif is_nested:
                found = f"Column {label} of {name} holds an array in row {row}."
                raise ValueError(f"{found} {_ARRAY_REMEDY}") from None
            else:
                found = f"Column {label} of {name} holds {value!r:.60} in row {row}: {error}."
                raise type(error)(f"{found} {_REMEDY}") from None
            raise ValueError(f"{found} {_REMEDY}") from None
        if is_nested:
            raise ValueError(f"{name} is not a table of numbers: {error} {_ARRAY_REMEDY}") from None
        raise
