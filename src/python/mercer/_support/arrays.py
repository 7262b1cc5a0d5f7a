"""Checks and conversions of the caller's arrays, which never change the originals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array

from mercer._support.raw_columns import holds_times, naming_raw_columns

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Values: TypeAlias = NDArray[np.floating[Any]]

# Anything two-dimensional that a caller may pass: an array, a list, a data frame, a sparse matrix.
MatrixLike: TypeAlias = Any
# Sparse rows, in CSR form with sorted and distinct indices. A caller's `csr_matrix` stays one.
Sparse: TypeAlias = sparse.csr_array
# A pandas, polars or PyArrow table. Its type is `Any` because those libraries are optional.
Frame: TypeAlias = Any
# Checked rows. A native kernel gets finite float32 or float64 values, in a C-ordered array or a
# sparse one, or else the objects that `readings.py` describes. A kernel that is written in Python
# may also get any other array, or a frame. One that reads fingerprints may get integers or
# booleans, except as training rows.
Rows: TypeAlias = NDArray[Any] | sparse.csr_array | Frame

ROW_FORMAT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}
# This format leaves integers as they are, because fingerprints are 8 times as large in float64.
FINGERPRINT_FORMAT = ROW_FORMAT | {"dtype": [np.float64, np.float32, *map(np.dtype, "?bBhHiIlLqQ")]}
# This format is for rows that are read a batch at a time. They may be a memory map, which must not
# be copied.
LAZY_FORMAT = {"accept_sparse": "csr", "dtype": "numeric"}

_FLOAT_TYPES = np.dtype(np.float64), np.dtype(np.float32)
_FEW_VALUES = 128  # Python adds up this many before NumPy would have begun.
_BATCH_ENTRIES = 2**22
_MIN_BATCH_ROWS = 256
_LONGEST_PADDED_TEXT = 64


def is_sparse(X: object) -> TypeGuard[Sparse]:
    return type(X) is not np.ndarray and bool(sparse.issparse(X))


def _verified(X: MatrixLike) -> MatrixLike:
    """Return the sparse matrix, after checking its indices against its data and its shape."""
    if X.format == "lil":
        lengths = [len(row) for row in X.rows]
        if len(lengths) != X.shape[0] or lengths != [len(row) for row in X.data]:
            raise ValueError("its rows and its data differ in length")
        X = X.tocsr()
    if X.format == "coo":
        return type(X)((X.data, X.coords), shape=X.shape)
    if X.format == "dia":
        return type(X)((X.data, X.offsets), shape=X.shape)
    if X.format in ("csr", "csc", "bsr"):
        if (np.diff(X.indptr) < 0).any():  # SciPy skips this if the last entry is 0
            raise ValueError("indptr must not decrease")
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
        X.check_format(full_check=True)
    return X


def canonical_if_sparse(X: MatrixLike) -> MatrixLike:
    """Return sparse input as CSR with sorted, distinct indices, and other input as it is.

    Call it before any other conversion, because SciPy trusts the indices, and sums repeated
    entries in place.
    """
    if not is_sparse(X):
        return X
    try:
        X = _verified(X)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"The sparse matrix is malformed: {error}.") from None
    if X.ndim != 2:
        return X
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def is_clean(X: MatrixLike) -> bool:
    """Return whether X needs no conversion. This is far quicker than scikit-learn's check."""
    if type(X) is not np.ndarray or not (is_float_table(X) and X.flags.c_contiguous and X.size):
        return False
    return has_finite_sum(X)


def has_finite_sum(X: Values) -> bool:
    """Return whether a matrix has no NaN or infinity, and its sum does not overflow."""
    if X.size <= _FEW_VALUES:
        return math.isfinite(sum(X.ravel().tolist()))
    return math.isfinite(np.einsum("ij->", X))  # unlike `sum`, it does not warn of an overflow


def is_clean_target(y: Any, count: int) -> bool:
    if type(y) is not np.ndarray or y.shape != (count,) or not y.flags.c_contiguous:
        return False
    if y.dtype.kind == "U":
        return not _is_wide_text(y)
    return y.dtype.kind in "biu" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))


def _is_wide_text(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "U" and array.dtype.itemsize > 4 * _LONGEST_PADDED_TEXT


def without_padding(y: Any) -> Any:
    """Return labels as Python strings if any is long, or else as they are.

    NumPy would pad every label, and every prediction, to the length of the longest.
    """
    if isinstance(y, np.ndarray):
        return y.astype(object) if _is_wide_text(y) else y
    is_series = is_frame(y) and column_names(y) is None and not hasattr(y, "iloc")
    if is_series and nw.from_native(y, series_only=True).dtype == nw.String:
        return np.asarray(y, dtype=object)
    if isinstance(y, list | tuple) and y and isinstance(y[0], str):
        is_text = all(isinstance(label, str) for label in y)
        if is_text and max(map(len, y)) > _LONGEST_PADDED_TEXT:
            return np.array(y, dtype=object)
    return y


def unboxed(y: NDArray[Any]) -> NDArray[Any]:
    """Return a column of Python objects in NumPy's own type for them, unless any is text."""
    if y.dtype.kind == "O" and not any(isinstance(each, str) for each in y):
        return np.array(y.tolist())
    return y


def require_known_targets(y: Any) -> None:
    """Refuse missing labels. scikit-learn gives an unclear error, or reads NaN as a string."""
    if getattr(getattr(y, "dtype", None), "kind", "O") != "O" or not hasattr(y, "__len__"):
        return
    for place, value in enumerate(np.asarray(y, dtype=object).flat):
        is_nan = isinstance(value, float | np.floating) and math.isnan(value)
        if is_nan or value is None or type(value).__name__ == "NAType":
            raise ValueError(f"Input y contains NaN: the target at position {place} is missing.")


def check_rows(X: MatrixLike, name: str, form: Mapping[str, object] = ROW_FORMAT) -> Rows:
    if is_clean(X):
        return X
    with naming_raw_columns(X, name):
        return check_array(canonical_if_sparse(X), input_name=name, **form)


def check_targets(y: ArrayLike) -> Floats:
    if holds_times(y if isinstance(y, list | tuple) else np.asarray(y)):
        raise ValueError(
            "A regression target must be numeric, but y holds dates or durations. Convert them to "
            "a unit of your choice, such as days."
        )
    try:
        targets = np.require(
            np.asarray(as_dense(canonical_if_sparse(y)), np.float64), None, ["C", "A"]
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regression target must be numeric: {error}.") from None
    if not np.isfinite(targets).all():
        assert_all_finite(targets, input_name="y")
    return targets


def check_weights(
    sample_weight: ArrayLike | None, count: int, *, may_be_zero: bool = False
) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {count} rows.")
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"sample_weight must not be negative; row {row} has {weights[row]:g}.")
    if not (may_be_zero or weights.any()):
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    return weights


def as_dense(X: Rows) -> Values:
    dense: Values = X.toarray() if is_sparse(X) else X
    return dense


def is_frame(X: MatrixLike) -> TypeGuard[Frame]:
    """Return whether X is a pandas, polars or PyArrow table or column in memory."""
    if isinstance(X, np.ndarray) or is_sparse(X):
        return False
    return nw.dependencies.is_into_dataframe(X) or nw.dependencies.is_into_series(X)


def read_only(array: Rows) -> Rows:
    """Make an array that we own read-only and return it, so that cached results stay valid."""
    if is_sparse(array):
        # SciPy sorts the entries in place before most operations, unless they are sorted already.
        array.sum_duplicates()
        # Much of SciPy and scikit-learn refuses 64-bit indices.
        if max(array.nnz, *array.shape) <= np.iinfo(np.int32).max:
            array.indices = array.indices.astype(np.int32, copy=False)
            array.indptr = array.indptr.astype(np.int32, copy=False)
        array.data.flags.writeable = False
    elif not is_frame(array):
        array.flags.writeable = False
    return array


def is_float_table(X: Rows) -> bool:
    return not is_frame(X) and X.ndim == 2 and X.dtype in _FLOAT_TYPES


def is_single(X: Rows) -> bool:
    """Return whether X is a table of float32 (single-precision) values."""
    return is_float_table(X) and X.dtype.itemsize == 4


def row_width(X: Rows) -> int:
    """Return the number of columns. A row that is one string or one series has one."""
    return int(X.shape[1]) if len(X.shape) > 1 else 1


def take_rows(X: Rows, rows: Indices | slice) -> Rows:
    if not is_frame(X):
        return X[rows]
    # Unlike narwhals, pandas allows a name to repeat.
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return nw.from_native(X, allow_series=True)[rows].to_native()


def with_stand_ins(rows: Indices, count: int) -> Indices:
    """Return the numbers up to `count`, with the first of `rows` in place of any not among them.

    A model thus keeps no row of weight 0. Zeros would not do, as some kernels cannot read them.
    """
    numbers = np.full(count, rows[0])
    numbers[rows] = rows
    return numbers


def frame_columns(X: Frame, columns: Sequence[int]) -> Rows:
    """Return the columns of a data frame that are at these positions."""
    if hasattr(X, "iloc"):
        return X.iloc[:, list(columns)]
    return nw.from_native(X, eager_only=True)[:, list(columns)].to_native()


def column_names(X: MatrixLike) -> list[Any] | None:
    """Return the names of the columns of a data frame, or None for any other input."""
    if not is_frame(X) or len(getattr(X, "shape", ())) != 2:
        return None
    return list(X.columns if hasattr(X, "iloc") else nw.from_native(X, eager_only=True).columns)


def join_rows(first: Rows, second: Rows) -> Rows:
    if is_sparse(first) or is_sparse(second):
        return canonical_if_sparse(
            sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)])
        )
    if not (is_frame(first) and is_frame(second)):
        return np.concatenate([first, second])
    if hasattr(first, "iloc"):
        return nw.get_native_namespace(first).concat([first, second])
    return nw.concat([nw.from_native(first), nw.from_native(second)]).to_native()


def _row_size(X: Rows) -> int:
    """Return about how many values a row has. A string or a series counts by its length."""
    if not (isinstance(X, np.ndarray) and X.dtype == object and X.size):
        return math.prod(X.shape[1:])
    some = X[:: len(X) // _MIN_BATCH_ROWS + 1]
    sizes = (len(x) if isinstance(x, str | bytes) else getattr(x, "size", 1) for x in some.flat)
    return sum(sizes) // len(some) + 1


def batches(X: Rows, outputs: int) -> Iterator[tuple[slice, Rows]]:
    """Yield slices of X and their rows. A batch with its outputs takes tens of megabytes."""
    least = min(_MIN_BATCH_ROWS, 2 * _BATCH_ENTRIES // (outputs + 1) + 1)
    step = max(_BATCH_ENTRIES // (_row_size(X) + outputs), least)
    for start in range(0, X.shape[0], step):
        rows = slice(start, start + step)
        yield rows, X if step >= X.shape[0] else take_rows(X, rows)
