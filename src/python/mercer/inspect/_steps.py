"""What the steps of a pipeline do to its columns: where each output comes from, and its slopes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer

from mercer._engine import linalg
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.pca import KernelPCA
from mercer._model import SCALERS, column_parts, steps_of
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    as_dense,
    column_names,
    is_frame,
    is_sparse,
)
from mercer._support.columns import take_columns
from mercer._tables.raw import RawTable
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.table_encoder import TableEncoder
from mercer.inspect._curves import curve_slopes, is_curve
from mercer.inspect._feature_slopes import components_backward, map_backward

_CODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)


def as_table(X: MatrixLike) -> MatrixLike:
    """Return X in a form whose rows and columns can be taken by position."""
    if is_sparse(X):
        return X.tocsr()
    if is_frame(X) or isinstance(X, np.ndarray):
        return X
    table = np.array(X, object)  # NumPy would turn the numbers beside any text into text.
    return np.asarray(X) if all(isinstance(x, float | int) for x in table.flat) else table


def sources_of(step: Any, X: MatrixLike) -> Indices | None:
    """Return the column of X behind each output, or None if an output may depend on several."""
    columns = np.arange(X.shape[1])
    if isinstance(step, TableEncoder):
        return np.asarray(step._places(RawTable(X))[step._sources])
    if isinstance(step, SparseEncoder):
        return np.arange(step.n_features_in_)
    if (
        type(step) in (*SCALERS, preprocessing.OrdinalEncoder)
        or _is_identity(step)
        or is_curve(step)
    ):
        return columns
    if isinstance(step, SelectorMixin):
        return np.asarray(step.get_support(indices=True))
    if type(step) is SimpleImputer:
        is_kept = ~pd.isna(step.statistics_)
        return np.append(
            columns[is_kept], step.indicator_.features_ if step.add_indicator else []
        ).astype(np.int64)
    if type(step) is preprocessing.TargetEncoder:
        return np.repeat(columns, len(step.encodings_) // len(columns))
    if type(step) is preprocessing.OneHotEncoder:
        return np.repeat(columns, _one_hot_widths(step))
    return _joined_sources(step, X) if type(step) is ColumnTransformer else None


def _is_identity(step: Any) -> bool:
    return type(step) is preprocessing.FunctionTransformer and step.func is None


def _one_hot_widths(encoder: Any) -> list[int]:
    count = encoder.n_features_in_
    pools = getattr(encoder, "infrequent_categories_", [None] * count)
    drops = [None] * count if encoder.drop_idx_ is None else encoder.drop_idx_
    return [
        len(levels) - (0 if pool is None else len(pool) - 1) - (drop is not None)
        for levels, pool, drop in zip(encoder.categories_, pools, drops, strict=True)
    ]


def _branches(step: Any, X: MatrixLike) -> Iterator[tuple[str, list[Any], Indices]]:
    """Yield the name, the steps and the columns of X of a `ColumnTransformer`'s parts."""
    fitted, given = getattr(step, "feature_names_in_", None), column_names(X)
    for name, part, places in column_parts(step):
        columns = np.ravel(places)
        if fitted is not None and given is not None:
            columns = pd.Index(given).get_indexer(fitted[columns])
        # A step that gets a list of items, such as documents, has no slopes.
        yield name, steps_of(part) if places.ndim else [None], columns


def _joined_sources(step: Any, X: MatrixLike) -> Indices | None:
    sources = np.zeros(max(each.stop for each in step.output_indices_.values()), np.int64)
    for name, inner, columns in _branches(step, X):
        if len(columns) > 1:
            count, own, _ = separable_part(inner, take_columns(X, columns))
            if count < len(inner):
                return None
            columns = columns[own]
        sources[step.output_indices_[name]] = columns
    return sources


def separable_part(steps: list[Any], X: MatrixLike) -> tuple[int, Indices, MatrixLike]:
    """Apply the first steps, as long as each of their outputs depends on one column of X.

    Return the number of those steps, that column for each output, and the outputs.
    """
    count, sources = 0, np.arange(X.shape[1])
    for step in steps:
        result = step.transform(X)  # This also checks X.
        if (own := sources_of(step, X)) is None:
            break
        # A first step may pad sparse rows with more columns than X has.
        count, sources, X = count + 1, sources[own] if count else own, as_table(result)
    return count, sources, X


def inputs_of(steps: list[Any], X: MatrixLike) -> list[MatrixLike]:
    """Return what each step gets, and then the result of the last."""
    tables = [X]
    for step in steps:
        tables.append(as_table(step.transform(tables[-1])))
    return tables


def steps_backward(
    steps: list[Any], tables: list[MatrixLike], slopes: Floats, threads: int
) -> Floats:
    """Turn each row's slopes by the steps' outputs into its slopes by their first input.

    `tables` is the result of `inputs_of`. The slope by a category or a gap is NaN.
    """
    for at in reversed(range(len(steps))):
        slopes = _backward(steps[at], tables[at], tables[at + 1], slopes, threads)
    return slopes


def _backward(step: Any, X: MatrixLike, result: MatrixLike, slopes: Floats, threads: int) -> Floats:
    if isinstance(step, FeatureMap):
        return map_backward(step, step._as_rows(X), slopes, threads)
    if isinstance(step, KernelPCA):
        return components_backward(step, step._check_queries(X), slopes, threads)
    if type(step) is preprocessing.Normalizer:
        return _normalizer_backward(step.norm, X, slopes)
    if type(step) in (PCA, TruncatedSVD):
        if getattr(step, "whiten", False):
            slopes = slopes / np.maximum(np.sqrt(step.explained_variance_), np.finfo(float).eps)
        return linalg.matmul(slopes, step.components_, threads)
    total = np.zeros((X.shape[0], max(X.shape[1], getattr(step, "n_features_in_", 0))))
    if type(step) is ColumnTransformer:
        for name, inner, columns in _branches(step, X):
            weight = (step.transformer_weights or {}).get(name, 1)
            own = slopes[:, step.output_indices_[name]] * weight
            if inner == [None]:
                total[:, columns] = np.nan
            else:
                tables = inputs_of(inner, take_columns(X, columns))
                np.add.at(total.T, columns, steps_backward(inner, tables, own, threads).T)
    else:
        factors = _column_slopes(step, X, result)
        np.add.at(total.T, np.asarray(sources_of(step, X)), (slopes * factors).T)
    return total[:, : X.shape[1]]


def _normalizer_backward(norm: str, X: MatrixLike, slopes: Floats) -> Floats:
    """The result is x / ‖x‖. A row of zeros has no direction, and gets no slope."""
    x = np.asarray(as_dense(X), np.float64)
    sizes = np.linalg.norm(x, {"l1": 1, "l2": 2, "max": np.inf}[norm], axis=1, keepdims=True)
    sizes[sizes == 0] = np.inf
    of_size = x / sizes if norm == "l2" else np.sign(x)
    if norm == "max":
        of_size *= np.arange(x.shape[1]) == abs(x).argmax(axis=1, keepdims=True)
    return np.asarray((slopes - of_size * (slopes * x / sizes).sum(axis=1, keepdims=True)) / sizes)


def _column_slopes(step: Any, X: MatrixLike, result: MatrixLike) -> Floats | float:
    """Return the slope of each output by its own column."""
    if isinstance(step, TableEncoder):
        return step._encoding.slopes(table := RawTable(X), step._places(table))
    if isinstance(step, SparseEncoder):
        factors = 1.0 if step.factors_ is None else as_dense(step.factors_)
        is_cut = step.offsets_ is not None and step.scale == "positive"
        return np.asarray(factors * (result > 0 if is_cut else 1), np.float64)
    if type(step) in SCALERS:
        return _scaler_slopes(step, result)
    if is_curve(step):
        return curve_slopes(step, X, result)
    if type(step) in _CODERS:
        return np.nan
    if type(step) is SimpleImputer:
        cells, gap = np.asarray(as_dense(X), object), step.missing_values
        is_gap = (pd.isna(cells) if pd.isna(gap) else cells == gap)[:, sources_of(step, X)]
        is_value = np.arange(is_gap.shape[1]) < np.count_nonzero(~pd.isna(step.statistics_))
        return np.where(is_gap, np.nan, is_value)
    if _is_identity(step) or isinstance(step, SelectorMixin):
        return 1.0
    raise TypeError(
        f"The derivative of the step {type(step).__name__} is not known. Pass the steps after it, "
        "with the rows that they get, or use attributions, which takes any step."
    )


def inverse_slopes(transformer: Any, values: Floats) -> Floats:
    """Return the slopes of the `inverse_transform` of a regressor's targets."""
    if not (is_curve(transformer) or _is_identity(transformer) or type(transformer) in SCALERS):
        raise TypeError(
            f"The derivative of the targets' {type(transformer).__name__} is not known. Pass the "
            "model's regressor_, or use attributions."
        )
    slopes = _column_slopes(transformer, transformer.inverse_transform(values), values)
    return 1 / np.where(slopes == 0, np.inf, slopes)  # Beyond the quantiles, both ways are flat.


def _scaler_slopes(scaler: Any, result: MatrixLike) -> Floats | float:
    if isinstance(scaler, preprocessing.MinMaxScaler):
        factors, (low, high) = scaler.scale_, scaler.feature_range
    else:
        factors, (low, high) = 1.0 if scaler.scale_ is None else 1 / scaler.scale_, (-1, 1)
    if getattr(scaler, "clip", False):
        values = np.asarray(as_dense(result), np.float64)
        factors = factors * ((low < values) & (values < high))
    return np.asarray(factors, np.float64)
