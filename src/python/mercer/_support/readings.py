"""Rows that hold strings or series, as a native kernel reads them.

Checked rows have one of two forms. If each row is one string or series, they are a 1-D array of
objects. Otherwise they are a table of objects, in which a column holds strings, series or floats.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import (
    Floats,
    MatrixLike,
    Rows,
    check_rows,
    column_names,
    frame_columns,
    is_frame,
    is_sparse,
    read_only,
)
from mercer._support.columns import require_columns
from mercer._support.objects import object_rows
from mercer._support.raw_columns import has_numeric_types
from mercer._support.sequences import MAX_LENGTH, as_text, check_series, check_strings

# A kernel that is written in Python reads "objects", which may be anything.
RowKind: TypeAlias = Literal["vectors", "strings", "series", "objects"]
Objects: TypeAlias = NDArray[np.object_]

_CHOOSE = 'Give each kernel its columns, as in Spectrum().on("text") + RBF().on(["age", "dose"]).'


class Reading(NamedTuple):
    """What one leaf of a kernel expects in the columns that it sees. None stands for them all."""

    kind: RowKind
    columns: tuple[int, ...] | None = None
    alphabet: str | None = None  # the symbols that its strings may hold, if they are limited
    max_length: int | None = MAX_LENGTH  # of a string

    @property
    def is_of_sequences(self) -> bool:
        return self.kind in ("strings", "series")

    def on(self, columns: Sequence[int]) -> "Reading":
        """Return this reading of the given columns of a wider table."""
        require_columns(self.columns or (), len(columns))
        own = columns if self.columns is None else [columns[at] for at in self.columns]
        return self._replace(columns=tuple(own))


def reads_whole_sequences(readings: Sequence[Reading]) -> bool:
    """Return whether each row is one string, or each row one series."""
    is_whole = all(each.is_of_sequences and each.columns is None for each in readings)
    return is_whole and len({each.kind for each in readings}) == 1


def read_rows(
    X: MatrixLike, readings: Sequence[Reading], name: str = "X", *, as_objects: bool = False
) -> Rows | None:
    """Return X in the form that these leaves read, or None if that is a plain table of numbers.

    `object_rows` describes `as_objects`.
    """
    native = [each for each in readings if each.kind != "objects"]
    has_sequences = any(each.is_of_sequences for each in native)
    if len(native) < len(readings):
        if has_sequences:  # a block could not say which row is wrong
            read_rows(X, native, name)
        return object_rows(X, name, as_objects=as_objects)
    if reads_whole_sequences(native):
        return _checked(_items(X, native[0].kind, name), native, name)
    if has_sequences or (native and all(each.columns for each in native) and has_text(X)):
        return _table(X, native, name)
    return None


def has_text(X: MatrixLike) -> bool:
    """Return whether X is a table that may hold more than numbers."""
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.dtype.kind in "OUST"
    return column_names(X) is not None and not has_numeric_types(X)


def _as_objects(X: MatrixLike, name: str) -> NDArray[Any]:
    """Return a container of rows as an array. A list's items are not looked into."""
    if hasattr(X, "to_pylist"):
        X = X.to_pylist()
    elif is_frame(X) and not hasattr(X, "iloc"):
        X = X.to_list()
    is_listed = isinstance(X, Sequence) and not isinstance(X, str | bytes | bytearray)
    if is_sparse(X) or not (is_listed or (hasattr(X, "__array__") and np.ndim(X))):
        raise ValueError(f"{name} must be a list or an array of rows; got {type(X).__name__}.")
    if not len(X):
        raise ValueError(f"{name} must be a sequence of at least one row; got 0 samples.")
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has a masked value in row {np.nonzero(X.mask)[0][0]}.")
    return np.fromiter(X, object, len(X)) if is_listed else np.asarray(X)


def _column(X: MatrixLike, at: int, name: str) -> NDArray[Any]:
    if not is_frame(X):
        return np.asarray(X[:, at])
    if hasattr(X, "iloc"):
        return _as_objects(X.iloc[:, at], name)
    frame = nw.from_native(X, eager_only=True)
    return _as_objects(frame[frame.columns[at]].to_native(), name)


def _items(X: MatrixLike, kind: RowKind, name: str) -> NDArray[Any]:
    """Return an array with a string or a series in each row. It may be a table's only column."""
    if column_names(X) is None:
        X = _as_objects(X, name)
        if kind == "strings" and all(isinstance(row, list | tuple) and len(row) == 1 for row in X):
            X = _as_table(X, name)
    if len(X.shape) != 2:
        return np.asarray(X)
    if X.shape[1] == 1 and not _holds_numbers(column := _column(X, 0, name)):
        return column
    if kind == "strings":
        raise ValueError(
            f"The kernel reads a string in each row, but {name} is a table of shape {X.shape}. "
            'Pass a list of strings, or choose their column with kernel.on("column").'
        )
    return _as_objects(np.asarray(X), name)


def _holds_numbers(column: NDArray[Any]) -> bool:
    return all(isinstance(cell, Real) for cell in column)


def _checked(items: NDArray[Any], readings: Sequence[Reading], name: str) -> Objects:
    if readings[0].kind == "series":
        # A model keeps these, so they must not change with the caller's arrays.
        return np.fromiter((read_only(each.copy()) for each in check_series(items, name)), object)
    limit = min((each.max_length for each in readings if each.max_length), default=None)
    strings = check_strings(items, name, limit)
    if not set(map(type, strings)) <= {str, bytes}:  # such as NumPy's scalars
        plain = (str.__str__(x) if isinstance(x, str) else bytes(memoryview(x)) for x in strings)
        strings = np.fromiter(plain, object)
    for alphabet in dict.fromkeys(each.alphabet for each in readings if each.alphabet):
        if stray := first_stray(strings, alphabet):
            raise ValueError(
                f"Row {stray[0]} of {name} holds {stray[1]!r}, which is not in the kernel's "
                f"alphabet {alphabet!r:.80}."
            )
    return strings


def first_stray(strings: Objects, alphabet: str) -> tuple[int, str] | None:
    """Return the first row that has a symbol outside the alphabet, and that symbol."""
    removal = dict.fromkeys(map(ord, alphabet))
    others = (as_text(string).translate(removal) for string in strings)
    return next(((row, found[0]) for row, found in enumerate(others) if found), None)


def _table(X: MatrixLike, readings: Sequence[Reading], name: str) -> Rows | None:
    """Return the checked table. A column that no leaf reads becomes zeros."""
    has_strings = any(each.kind == "strings" for each in readings)
    if (names := column_names(X)) is None:
        if is_sparse(X) and not has_strings:
            return None
        X = _as_table(_as_objects(X, name), name)
    if not (has_strings or has_text(X)):
        return None
    count, width = X.shape
    labels = [f"column {each!r} of {name}" for each in names or range(width)]
    readers: dict[int, list[Reading]] = {}
    for each in readings:
        require_columns(each.columns or (), width)
        columns = [at % width for at in each.columns or range(width)]
        if each.kind == "strings" and len(columns) != 1:
            raise ValueError(f"A string kernel reads one column, not {len(columns)}. {_CHOOSE}")
        # A series may also lie across columns of numbers.
        is_across = each.kind == "series" and (
            len(columns) > 1 or _holds_numbers(_column(X, columns[0], name))
        )
        for at in columns:
            readers.setdefault(at, []).append(Reading("vectors") if is_across else each)
    for at, own in readers.items():
        if len(kinds := sorted({each.kind.replace("vectors", "numbers") for each in own})) > 1:
            raise ValueError(
                f"The kernel reads {labels[at]} as {' and as '.join(kinds)}. {_CHOOSE}"
            )
    numeric = sorted(at for at, own in readers.items() if own[0].kind == "vectors")
    table = np.full((count, width), 0.0, object if len(numeric) < len(readers) else np.float64)
    for at in sorted(readers.keys() - numeric):
        table[:, at] = _checked(_column(X, at, name), readers[at], labels[at])
    if numeric:
        table[:, numeric] = _numbers(X, numeric, name)
    return table


def _as_table(rows: NDArray[Any], name: str) -> NDArray[Any]:
    """Return an array of rows, each of which may be a list of cells, with two axes."""
    if rows.ndim == 2:
        return rows
    is_nested = rows.ndim == 1 and all(
        isinstance(row, list | tuple) or np.ndim(row) for row in rows
    )
    if not is_nested or len(set(map(len, rows))) > 1:
        raise ValueError(
            f"{name} must be a table, such as a data frame, because the kernel chooses columns or "
            f"reads several kinds of values. {_CHOOSE}"
        )
    cells = np.fromiter((cell for row in rows for cell in row), object)
    return cells.reshape(len(rows), -1)


def _numbers(X: MatrixLike, columns: list[int], name: str) -> Floats:
    """Return some columns as numbers. An error gives a column's name, or its place in X."""
    if is_frame(X):
        return np.asarray(check_rows(frame_columns(X, columns), name))
    others = np.full(X.shape, 0.0, object)
    others[:, columns] = X[:, columns]
    # A number that is None becomes NaN only in this conversion, which the check then finds.
    return np.asarray(check_rows(others, name)[:, columns])


def cell_kinds(rows: Rows) -> list[RowKind] | None:
    """Return what each column of checked rows holds, or None if they are not such objects."""
    if not (isinstance(rows, np.ndarray) and rows.dtype == object and rows.ndim in (1, 2)):
        return None
    kinds: list[RowKind] = []
    for column in columns_of(rows):
        if (types := set(map(type, column))) <= {float}:
            kinds.append("vectors")
        elif types <= {str, bytes}:
            kinds.append("strings")
        elif types == {np.ndarray} and _are_series(column):
            kinds.append("series")
        else:
            return None
    return kinds


def _are_series(cells: Objects) -> bool:
    form = (np.float64, 2, cells[0].shape[1:])
    return all((each.dtype, each.ndim, each.shape[1:]) == form for each in cells)


def columns_of(rows: Objects) -> Objects:
    return rows[None] if rows.ndim == 1 else rows.T


def numbers_only(rows: Rows) -> Rows:
    """Return a table of checked rows with zeros for its strings and series, or other rows as is."""
    if len(rows.shape) != 2 or not (kinds := cell_kinds(rows)):
        return rows
    return np.where([kind == "vectors" for kind in kinds], rows, 0.0).astype(np.float64)


def unboxed_columns(table: Rows) -> Rows:
    """Return some columns of checked rows as one leaf reads them: as sequences, or as floats."""
    if not (isinstance(table, np.ndarray) and table.dtype == object and table.ndim == 2):
        return table
    if all(isinstance(cell, Real) for cell in table[:1].flat):
        return table.astype(np.float64)
    return table[:, 0] if table.shape[1] == 1 else table
