"""From the caller's samples and `kernel` argument to the Gram matrices of the pooled rows."""

import functools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from mercer._engine.gram import Gram
from mercer._estimators.centring import centre_linear_terms
from mercer._solvers.permutations import Powers
from mercer._support.arrays import (
    MatrixLike,
    Rows,
    canonical_if_sparse,
    check_rows,
    column_names,
    is_frame,
    is_sparse,
    join_rows,
)
from mercer._support.objects import holds_objects, object_rows
from mercer._support.parameters import check_choice
from mercer._support.raw_columns import holds_times
from mercer._tables.raw import RawTable
from mercer.kernels import Kernel, Laplacian, _gamma
from mercer.kernels._blocks import BlockFunction
from mercer.kernels._custom import as_kernel
from mercer.kernels._named import NAMED_KERNELS, named_kernel
from mercer.stats._raw_tables import encoded, is_raw_table
from mercer.stats._widths import default_kernels, ranked_rows

OneKernel: TypeAlias = Kernel | BlockFunction | str
Kernels: TypeAlias = OneKernel | Sequence[OneKernel] | None

# Between whole numbers, this kernel is 1 or 0.
_DELTA = Laplacian(gamma=1000)
# Text is taken for class labels unless nearly every row has a value of its own.
_MAX_DISTINCT_SHARE = 0.9


class Sample(NamedTuple):
    """An argument of a test, before a kernel has checked its rows."""

    rows: MatrixLike  # a 1-D sample of numbers is a column here
    name: str
    size: int
    values: list[Any] | None  # the rows as Python objects, if each is a single value
    is_text: bool  # or a column of categories

    @classmethod
    def of(cls, X: MatrixLike, name: str, least: int) -> Self:
        X = canonical_if_sparse(X)
        if is_sparse(X):
            X = X.toarray() if X.ndim == 1 else X
        elif isinstance(X, range):
            X = np.asarray(X)
        elif not (isinstance(X, list | tuple) or is_frame(X) or np.ndim(X)):
            raise ValueError(f"{name} must be a sequence of rows; got {type(X).__name__}.")
        if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
            raise ValueError(f"{name} has masked values. Remove their rows.")
        if (size := X.shape[0] if is_sparse(X) else len(X)) < least:
            raise ValueError(f"{name} needs at least {least} rows for this test; got {size}.")
        if (values := _single_values(X, name)) is None:
            return cls(X, name, size, None, False)
        is_number = all(issubclass(kind, Real | np.bool_) for kind in set(map(type, values)))
        is_text = _is_categorical(X) or any(isinstance(each, str | bytes) for each in values)
        if column_names(X) is None and (is_number or holds_times(values)):
            X = np.reshape(values, (size, 1))
        return cls(X, name, size, values, is_text)


def _single_values(X: MatrixLike, name: str) -> list[Any] | None:
    """Return the values of a sample of one column with no gap, or else None.

    Only a data frame may have gaps.
    """
    if isinstance(X, list | tuple):
        values = list(X)
        if all(isinstance(row, list) and len(row) == 1 and isinstance(row[0], str) for row in X):
            values = [row[0] for row in X]
    elif is_sparse(X) or tuple(getattr(X, "shape", ())[1:]) not in ((), (1,)):
        return None
    else:
        array = np.asarray(X, dtype=object if is_frame(X) else None).ravel()
        if len(array) != len(X):  # a column of arrays
            return None
        values = list(array) if holds_times(array) else array.tolist()
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, values))):
        return None
    for row, value in enumerate(values):
        is_nan = isinstance(value, float | np.floating) and math.isnan(value)
        if is_nan or value is None or type(value).__name__ == "NAType":
            if column_names(X) is not None:
                return None
            raise ValueError(f"Input {name} contains NaN: row {row} is missing.")
    return values


def _is_categorical(X: MatrixLike) -> bool:
    if hasattr(X, "iloc"):
        X = X.iloc[:, 0] if X.ndim == 2 else X
    if getattr(getattr(X, "dtype", None), "name", None) == "category":
        return True
    if not is_frame(X) or hasattr(X, "iloc"):
        return False
    column = nw.from_native(X, allow_series=True)
    return (column if column_names(X) is None else column[:, 0]).dtype in (nw.Categorical, nw.Enum)


def _label_codes(samples: Sequence[Sample]) -> Rows:
    """Return a column that has one whole number for each distinct label."""
    codes: dict[Any, int] = {}
    column = []
    for sample in samples:
        if sample.values is None:
            raise ValueError(f'The "delta" kernel needs one label in each row of {sample.name}.')
        column += [codes.setdefault(value, len(codes)) for value in sample.values]
    return np.array(column, np.float64)[:, None]


def _label_count(samples: Sequence[Sample]) -> float:
    """Return the number of distinct labels, or infinity unless the samples are text."""
    return _label_codes(samples).max() + 1 if all(each.is_text for each in samples) else math.inf


def kernel_for_second(kernel: Kernels, x: Sample, y: Sample) -> Kernels:
    """Return the kernel that was given for both variables, or None if it can only suit x."""
    if kernel is None:
        return None
    reads_sequences = isinstance(kernel, Kernel) and kernel._reads_sequences()
    if _holds_numbers(x) and not (reads_sequences and y.values):  # a table may hold series
        return None if y.is_text else kernel
    # Unlike strings, classes have few distinct values.
    has_classes = _label_count([y]) <= 2 * math.sqrt(y.size) < _label_count([x])
    return None if has_classes or _holds_numbers(y) else kernel


def _holds_numbers(sample: Sample) -> bool:
    objects = object_rows(sample.rows, sample.name)
    return objects is None or (
        not is_frame(objects) and objects.ndim == 2 and objects.dtype.kind in "biu"
    )


def matrices(samples: Sequence[Sample], kernels: Kernels, threads: int) -> list[Powers]:
    """Return the matrices of the samples' pooled rows."""
    _require_same_columns(samples)
    if kernels is None:
        return [_default_matrices(samples, threads)]
    each_kernel = kernels if isinstance(kernels, list | tuple) else [kernels]
    if not each_kernel:
        raise ValueError("A list of kernels must not be empty. Pass None for the default.")
    return [Powers(_gram(samples, kernel, threads)) for kernel in each_kernel]


def _default_matrices(samples: Sequence[Sample], threads: int) -> Powers:
    if _label_count(samples) <= _MAX_DISTINCT_SHARE * sum(each.size for each in samples):
        return Powers(_gram(samples, "delta", threads))
    is_one_text = all(each.is_text for each in samples)
    if not is_one_text and any(is_raw_table(each.rows, each.name) for each in samples):
        tables = [RawTable(each.rows) for each in samples]
        _require_same_width((tables[0].width,), (tables[-1].width,))
        label = " and ".join(each.name for each in samples)
        return default_kernels(encoded(tables, label), threads)
    if samples[0].is_text != samples[-1].is_text:
        plain, text = sorted(samples, key=lambda each: each.is_text)
        raise ValueError(f"{text.name} holds text or categories, but {plain.name} does not.")
    for sample in samples:
        if sample.is_text or _holds_series(sample):
            raise ValueError(
                f"{sample.name} holds neither a table of numbers nor labels that repeat, so it has "
                "no default kernel. Pass one, such as Spectrum() for strings, GlobalAlignment() "
                'for series, or "delta" for labels.'
            )
    return default_kernels(_pooled([check_rows(each.rows, each.name) for each in samples]), threads)


def _holds_series(sample: Sample) -> bool:
    """Return whether the rows differ in length, or have several channels."""
    objects = None if sample.values else object_rows(sample.rows, sample.name)
    if objects is None or not holds_objects(objects):
        return objects is not None and np.ndim(objects) > 2
    return len(set(map(np.shape, objects))) > 1


def _gram(samples: Sequence[Sample], given: Any, threads: int) -> Gram:
    if not isinstance(given, str):
        kernel = as_kernel(given)
    elif check_choice("kernel", given, [*NAMED_KERNELS, "delta"]) == "delta":
        return _DELTA._gram(_label_codes(samples), threads)
    else:
        kernel = NAMED_KERNELS[given]
    names = (each for sample in samples if (each := column_names(sample.rows)) is not None)
    kernel = kernel._by_position(next(names, None))
    parts = [kernel._check_rows(each.rows, each.name) for each in samples]
    if len(set(map(holds_objects, parts))) > 1:
        parts = [kernel._check_rows(each.rows, each.name, as_objects=True) for each in samples]
    X = _pooled(parts)
    if kernel._reads_sequences() and isinstance(X, np.ndarray):
        _require_same_channels(parts[0], parts[-1])
    if isinstance(given, str) and hasattr(kernel, "gamma"):
        sample = _gamma.Sample(X, ranked_rows(X), np.ones(X.shape[0]))
        rule = "median" if kernel._gamma_metric else "scale"
        kernel = named_kernel(given, sample, gamma=rule, degree=None, coef0=None)
    kernel = _gamma.with_data_scales(kernel, _gamma.Sample.unweighted(X))
    # Neither statistic changes when the rows are moved in feature space.
    return centre_linear_terms(kernel)._gram(X, threads)


def _pooled(parts: Sequence[Rows]) -> Rows:
    _require_same_width(parts[0].shape[1:], parts[-1].shape[1:])
    return functools.reduce(join_rows, parts)


def _require_same_width(first: tuple[int, ...], last: tuple[int, ...]) -> None:
    if first != last:
        widths = ["×".join(map(str, shape)) or "1" for shape in (first, last)]
        raise ValueError(
            f"X and Y need the same columns, but X has {widths[0]} features and Y has {widths[1]}."
        )


def _require_same_columns(samples: Sequence[Sample]) -> None:
    first, last = column_names(samples[0].rows), column_names(samples[-1].rows)
    if first is not None and last is not None and first != last:
        raise ValueError(
            f"X and Y need the same columns in the same order; got {first!r:.200} and "
            f"{last!r:.200}."
        )


def _require_same_channels(first: Rows, last: Rows) -> None:
    """Each sample's series already agree with each other, so its first row stands for all."""
    for one, other in zip(first[:1].flat, last[:1].flat, strict=True):
        if np.ndim(one) == np.ndim(other) == 2 and one.shape[1] != other.shape[1]:
            raise ValueError(
                f"X has series of {one.shape[1]} channels, but those of Y have {other.shape[1]}."
            )
