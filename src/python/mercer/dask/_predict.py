"""Apply a fitted model's methods lazily to each chunk."""

# mypy: allow-untyped-calls

import copy
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.low_rank.ridge import LowRankRidge
from mercer._support.arrays import MatrixLike, Rows, canonical_if_sparse, is_sparse, take_rows
from mercer.dask._graphs import (
    Call,
    KeepingAlive,
    constants,
    graph_of,
    new_name,
    reduced,
    require_lazy,
    row_parts,
)


def predict(model: Any, X: Any) -> da.Array:
    """Apply `model.predict` lazily to each chunk of X.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or pipeline. The graph holds one copy of it, as it is now.
    X : Dask array or data frame
        The rows.

    Returns
    -------
    dask.array.Array
        The results, with the same chunks of rows as X.
    """
    return _applied(model, "predict", X)


def decision_function(model: Any, X: Any) -> da.Array:
    """Apply `model.decision_function` lazily to each chunk of X.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or pipeline. The graph holds one copy of it, as it is now.
    X : Dask array or data frame
        The rows.

    Returns
    -------
    dask.array.Array
        The results, with the same chunks of rows as X.
    """
    return _applied(model, "decision_function", X)


def predict_proba(model: Any, X: Any) -> da.Array:
    """Apply `model.predict_proba` lazily to each chunk of X.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or pipeline. The graph holds one copy of it, as it is now.
    X : Dask array or data frame
        The rows.

    Returns
    -------
    dask.array.Array
        The results, with the same chunks of rows as X.
    """
    return _applied(model, "predict_proba", X)


def transform(model: Any, X: Any) -> da.Array:
    """Apply `model.transform` lazily to each chunk of X.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or pipeline. The graph holds one copy of it, as it is now.
    X : Dask array or data frame
        The rows.

    Returns
    -------
    dask.array.Array
        The results, with the same chunks of rows as X.
    """
    return _applied(model, "transform", X)


def _applied(model: Any, method: str, X: Any) -> da.Array:
    require_lazy(X, f"use the model's own {method}")
    check_is_fitted(model)
    getattr(model, method)  # If the model lacks it, its own error says why.
    parts, lengths = row_parts(X, optimize=True)
    if len(parts) != getattr(X, "numblocks", [X.npartitions])[0]:
        # Dask has merged small files, and the result could then not be assigned to the frame.
        parts, lengths = row_parts(X, optimize=False)
    empty = _empty_output(model, method, X, parts)
    [shared], name = constants("model", [_snapshot(model)]), new_name(method)
    of_part = KeepingAlive(partial(_of_part, method, empty), X)
    keys = [(name, at) + (0,) * (empty.ndim - 1) for at in range(len(parts))]
    layer = {
        key: Call(of_part, [shared.key, part.key]).task(key)
        for key, part in zip(keys, parts, strict=True)
    }
    chunks = (lengths, *((size,) for size in empty.shape[1:]))
    return da.Array(graph_of(name, layer, [shared, *parts]), name, chunks, meta=empty)


def _snapshot(model: Any) -> Any:
    """Return a copy that a later fit cannot change, without the sums that `partial_fit` needs."""
    model = copy.deepcopy(model)
    last = model[-1] if isinstance(model, Pipeline) else model
    if isinstance(last, LowRankRidge):
        last._state = last._model()
    return model


def _output(model: Any, method: str, X: MatrixLike) -> Rows:
    values = getattr(model, method)(X)
    return values.tocsr() if is_sparse(values) else np.asarray(values)


def _of_part(method: str, empty: Rows, model: Any, X: MatrixLike) -> Rows:
    return _output(model, method, X) if X.shape[0] else empty


def _empty_output(model: Any, method: str, X: Any, parts: list[Delayed]) -> Rows:
    """Return an output with no rows, which gives the result's type and columns.

    It tries a made-up row first. If the model refuses that, as for an unknown category, it fetches
    a real one.
    """
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return _output(model, method, _row_of_ones(X))[:0].copy()
    for part in parts:
        row = reduced("first-row", [Call(_first_row, [part.key])], _first_row, [part])
        if row.shape[0]:
            return _output(model, method, row)[:0].copy()
    raise ValueError("X has 0 samples.")


def _row_of_ones(X: Any) -> MatrixLike:
    if hasattr(X, "columns"):
        return pd.DataFrame(1, index=[0], columns=X.columns).astype(X.dtypes)
    row = np.ones((1, *X.shape[1:]), X.dtype)
    return sparse.csr_array(row) if is_sparse(da.utils.meta_from_array(X)) else row


def _first_row(part: MatrixLike) -> MatrixLike:
    return take_rows(canonical_if_sparse(part), slice(1)).copy()
