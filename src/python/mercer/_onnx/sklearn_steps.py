"""The transformers of scikit-learn that a model file holds, apart from those that nest others."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from mercer._onnx.columns import (
    NUMBERS,
    Lookup,
    NeedsTextError,
    Table,
    as_matrix,
    columns_of,
    given,
    join,
    text_codes,
)
from mercer._onnx.control import refuse
from mercer._onnx.graph import TEXT, ExportError, Tensor, hstack
from mercer._support.arrays import Indices


def _is_gap(value: object) -> bool:
    import pandas as pd

    return bool(pd.isna(value))


def _standardised(X: Tensor, centre: Any, scale: Any) -> Tensor:
    X = X if centre is None else X - centre
    return X if scale is None else X / scale


def _standard(scaler: StandardScaler, X: Tensor) -> Tensor:
    return _standardised(X, scaler.mean_ if scaler.with_mean else None, scaler.scale_)


def _min_max(scaler: MinMaxScaler, X: Tensor) -> Tensor:
    X = X * scaler.scale_ + scaler.min_
    return _clipped(X, *scaler.feature_range) if scaler.clip else X


def _max_abs(scaler: MaxAbsScaler, X: Tensor) -> Tensor:
    X = X / scaler.scale_
    return _clipped(X, -1, 1) if getattr(scaler, "clip", False) else X


def _clipped(values: Tensor, low: float, high: float) -> Tensor:
    """A NaN stays, for a later step to fill or refuse."""
    return (values < low).choose(low, (values > high).choose(high, values))


SCALERS: dict[type, Callable[[Any, Tensor], Tensor]] = {
    MaxAbsScaler: _max_abs,
    MinMaxScaler: _min_max,
    RobustScaler: lambda scaler, X: _standardised(X, scaler.center_, scaler.scale_),
    StandardScaler: _standard,
}


def impute(imputer: SimpleImputer, table: Table) -> Table:
    fills, missing = imputer.statistics_, imputer.missing_values
    is_kept = [imputer.keep_empty_features or not _is_gap(each) for each in fills]
    marked = imputer.indicator_.features_ if imputer.indicator_ else []
    if not (any(isinstance(each, str) for each in fills) or isinstance(missing, str)):
        X = as_matrix(table)
        is_gap = X.op("IsNaN") if _is_gap(missing) else X.equals(missing)
        dtype = getattr(imputer, "_fill_dtype", NUMBERS)  # The fills are rounded to this type.
        fills = np.where(is_kept, fills, 0).astype(dtype if dtype.kind == "f" else NUMBERS)
        filled = is_gap.choose(fills, X).take(np.flatnonzero(is_kept), 1)
        return hstack([filled, *([is_gap.astype(NUMBERS).take(marked, 1)] if len(marked) else [])])

    columns, flags = [], []
    for at, column in enumerate(columns_of(table)):
        if not (is_kept[at] or at in marked):
            continue
        if isinstance(fill := fills[at], str):
            vector = _as_text(column(TEXT))
            is_gap = text_codes(vector, [("" if _is_gap(missing) else str(missing), 1)], 0) > 0
        else:
            vector, fill = column(NUMBERS), fill if is_kept[at] else 0
            is_number = isinstance(missing, Real) and not _is_gap(missing)
            is_gap = vector.equals(float(missing)) if is_number else vector.op("IsNaN")
        columns += [given(is_gap.choose(fill, vector))] * is_kept[at]
        flags += [given(is_gap.astype(NUMBERS))] * (at in marked)
    return join([columns, flags])


def _as_text(vector: Tensor) -> Tensor:
    if vector.dtype != TEXT:
        raise NeedsTextError("A step reads text, but gets numbers.")
    return vector


def one_hot(encoder: OneHotEncoder, table: Table) -> Tensor:
    parts = []
    for column, values, (slots, width) in zip(
        columns_of(table), encoder.categories_, _slots(encoder), strict=True
    ):
        lookup, is_text = _category_lookup(values), any(isinstance(each, str) for each in values)
        codes = lookup.codes(_as_text(column(TEXT)) if is_text else column(NUMBERS))
        if encoder.handle_unknown == "error":
            codes = refuse(codes, codes < 0, "A OneHotEncoder found an unknown category.")
        chosen = codes.like(slots).take(codes).unsqueeze(1)
        parts += [chosen.equals(np.arange(width)).astype(NUMBERS)] if width else []
    return hstack(parts)


def _category_lookup(values: NDArray[Any]) -> Lookup:
    """An unknown value gets −1. In text, an empty string stands for a gap."""
    texts, numbers, of_nan = {"": -1}, {}, -1
    for code, value in enumerate(values.tolist()):
        if _is_gap(value):
            of_nan = code
        elif isinstance(value, str):
            texts[value] = code
        elif isinstance(value, Real):
            numbers[float(value)] = texts[str(value)] = code
        else:
            raise ExportError(f"The category {value!r} cannot be exported. Convert it to text.")
    return Lookup(texts | ({"": of_nan} if texts[""] < 0 else {}), numbers, of_nan, -1)


def _slots(encoder: OneHotEncoder) -> list[tuple[Indices, int]]:
    """Return each column's output for each category and for an unknown one, and their number."""
    slots = []
    rare = getattr(encoder, "infrequent_categories_", [None] * len(encoder.categories_))
    for at, values in enumerate(encoder.categories_):
        infrequent = {*map(repr, [] if rare[at] is None else rare[at].tolist())}
        is_common = np.array([repr(each) not in infrequent for each in values.tolist()] + [False])
        own = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())
        if not (infrequent and encoder.handle_unknown in ("infrequent_if_exist", "warn")):
            own[-1] = -1
        if encoder.drop_idx_ is not None and encoder.drop_idx_[at] is not None:
            dropped = own[encoder.drop_idx_[at]]
            own = np.where(own == dropped, -1, own - (own > dropped))
        slots.append((own, int(own.max()) + 1))
    return slots
