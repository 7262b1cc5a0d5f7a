"""Read the columns of a pandas, polars or Arrow frame, or of an array, in a few plain forms.

Whatever holds it, a column becomes an array of numbers, an array of durations, `Instants` or
`Texts`. So the rest of the encoder knows no library's types.
"""

import datetime
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import Floats, Indices, MatrixLike, is_frame, is_sparse, take_rows

# Up to this many cells, it is quicker to convert each than to find the distinct ones first.
_FEW_CELLS = 16


class Texts(NamedTuple):
    """Row i holds `texts[codes[i]]`, or has no value if its code is -1."""

    codes: Indices
    texts: list[str]
    is_categorical: bool = False  # The frame's own type says that these are categories.

    def counts(self) -> Indices:
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    def spread(self, values: Sequence[float]) -> Floats:
        """Return each row's value from those of the texts, and NaN for a row that has none."""
        return np.array([*values, np.nan])[self.codes]


class Instants(NamedTuple):
    """Dates as `datetime64`. They are in UTC if they have a time zone."""

    values: NDArray[np.datetime64]
    zone: str | None


Column: TypeAlias = NDArray[Any] | Texts | Instants


class RawTable:
    """A table whose columns are taken by position. `names` is `None` for an array."""

    def __init__(self, X: MatrixLike) -> None:
        if is_sparse(X):
            raise TypeError("TableEncoder takes no sparse matrix. Give it to the model as it is.")
        if hasattr(type(X), "collect"):
            raise TypeError("TableEncoder takes a table in memory. Call collect() on it first.")
        if type(X).__name__ == "RecordBatch":  # NumPy would take it, but lose its names.
            X = nw.from_arrow(X, backend="pyarrow").to_native()
        self._is_pandas = nw.dependencies.is_pandas_dataframe(X)
        self.names: list[Any] | None = None
        if self._is_pandas:
            self.names = X.columns.tolist()
        elif is_frame(X) and len(getattr(X, "shape", ())) == 2:
            X = nw.from_native(X, eager_only=True)
            self.names = X.columns
        elif np.ma.isMaskedArray(X):
            X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
        else:
            # NumPy would turn a list's numbers into text, and pad each text to the longest.
            X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if len(X.shape) != 2:
            raise ValueError(
                f"Expected a 2D array or a frame, but X has shape {X.shape}. Reshape your data, so "
                "that it has rows and columns."
            )
        self._X = X
        self.rows, self.width = X.shape
        if 0 in X.shape:
            what = "feature(s)" if self.rows else "sample(s)"
            raise ValueError(f"X has 0 {what} (shape={X.shape}) while a minimum of 1 is required.")

    def take(self, rows: Indices) -> "RawTable":
        X = self._X.to_native() if isinstance(self._X, nw.DataFrame) else self._X
        return RawTable(take_rows(X, rows))

    @cached_property
    def _dtypes(self) -> list[Any]:
        if self.names is None:
            return [self._X.dtype] * self.width
        return list(self._X.dtypes if self._is_pandas else self._X.schema.values())

    @cached_property
    def is_numeric(self) -> NDArray[np.bool_]:
        """Whether each column has a type of real numbers."""
        if isinstance(self._X, nw.DataFrame):
            return np.array([each.is_integer() or each.is_float() for each in self._dtypes])
        return np.array([each.kind in "iuf" for each in self._dtypes])

    def numbers(self, positions: Indices) -> Floats:
        """Return a new array with a row for each of these numeric columns."""
        if self.names is None:
            block = self._X[:, positions]
        elif self._is_pandas:
            frame = self._X if len(positions) == self.width else self._X.take(positions, axis=1)
            block = frame.to_numpy(np.float64, na_value=np.nan)
            block = block[:, positions] if frame is self._X else block
        else:
            block = self._X[:, positions.tolist()].to_numpy()
        return np.array(block.T, np.float64, order="C")

    def column(self, at: int) -> Column:
        if self.names is None:
            return _from_array(self._X[:, at])
        if self._is_pandas:
            is_unique = self._X.columns.is_unique and isinstance(self.names[at], str)
            return _from_pandas(self._X[self.names[at]] if is_unique else self._X.iloc[:, at])
        series, dtype = self._X.get_column(self.names[at]), self._dtypes[at]
        if dtype == nw.Datetime:
            return Instants(series.to_numpy(), dtype.time_zone)
        if dtype in (nw.Categorical, nw.Enum):
            return as_texts(series.cast(nw.String).to_numpy())._replace(is_categorical=True)
        if dtype.is_integer() and series.null_count():  # Floats would merge long codes.
            return as_texts(series.cast(nw.String).to_numpy())
        if dtype.is_nested():
            return as_texts(np.fromiter(series.to_list(), object))
        return _from_array(series.to_numpy())


def _from_pandas(series: Any) -> Column:
    dtype, cells = series.dtype, series.array
    if isinstance(dtype, np.dtype):
        return _from_array(series.to_numpy())
    if dtype.name == "category":
        return _factorized(cells)._replace(is_categorical=True)
    if dtype.name.startswith("dictionary"):
        return as_texts(np.fromiter(cells, object))._replace(is_categorical=True)
    if dtype.kind == "M" and (zone := getattr(dtype, "tz", None) or _arrow_zone(dtype)):
        return Instants(series.dt.tz_convert(None).to_numpy("M8[us]"), _zone_name(zone))
    if dtype.kind == "m":
        return np.asarray(series.astype("m8[us]"))
    return _factorized(cells)


def _arrow_zone(dtype: Any) -> str | None:
    return getattr(getattr(dtype, "pyarrow_dtype", None), "tz", None)


def _zone_name(zone: Any) -> str:
    """Return the name of a zone, or else its fixed offset, or else UTC."""
    if isinstance(zone, str):
        return zone
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return str(name or datetime.timezone(zone.utcoffset(None) or datetime.timedelta()))


def _from_array(cells: NDArray[Any]) -> Column:
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported. Split it into real and imaginary columns.")
    if cells.dtype.kind == "M":
        return Instants(cells, None)
    if cells.dtype.kind in "iufm":
        return cells
    if cells.dtype.kind == "O" and {*map(type, cells[:_FEW_CELLS])} <= {float, int}:
        import pandas as pd

        if pd.api.types.infer_dtype(cells) == "floating":
            return np.asarray(pd.to_numeric(cells), np.float64)
    return as_texts(cells)


def as_texts(column: Column) -> Texts:
    """Return any column as text. A value has the same text in every type that can hold it."""
    import pandas as pd

    if isinstance(column, Texts):
        return column
    cells = column.values if isinstance(column, Instants) else column
    if cells.dtype.kind in "Mm":
        return _factorized(pd.array(cells.astype(f"{cells.dtype.kind}8[us]")))
    if cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) not in ("string", "boolean"):
        # Other objects may have no hash, or be equal although they are written differently.
        cells = np.array([_text(cell) for cell in cells], object)
    return _factorized(cells.astype(object) if cells.dtype.kind in "UST" else cells)


def _factorized(cells: Any) -> Texts:
    import pandas as pd

    if len(cells) <= _FEW_CELLS:
        found: dict[str, int] = {}
        texts = map(_text, cells)
        places = [-1 if text is None else found.setdefault(text, len(found)) for text in texts]
        return Texts(np.array(places), list(found))
    try:
        codes, values = pd.factorize(cells)
    except NotImplementedError:  # Arrow does not compare lists.
        return as_texts(np.fromiter(cells, object))
    values = np.asarray(values, object) if values.dtype.kind in "OU" else values
    return Texts(codes, [each if type(each) is str else _text(each) or "" for each in values])


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return str(cell)
    import pandas as pd

    if pd.isna(cell) is True:
        return None
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(cell))
    if isinstance(cell, pd.Period):
        cell = cell.start_time
    if isinstance(cell, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(cell)).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0")
