"""The transformers, which take a table and give another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.kmeans import KernelKMeans
from mercer._estimators.pca import KernelPCA
from mercer._model import column_parts
from mercer._onnx.columns import Table, as_matrix, join, select
from mercer._onnx.control import require_finite
from mercer._onnx.features import FEATURE_MAPS
from mercer._onnx.functions import function_values
from mercer._onnx.graph import ExportError, Tensor
from mercer._onnx.programs import centres_of, self_values
from mercer._onnx.rules import rule_for
from mercer._onnx.sklearn_steps import SCALERS, impute, one_hot
from mercer._onnx.tables import encode_table, scale_features
from mercer._solvers.kmeans import ROUNDING
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.table_encoder import TableEncoder


def transform(step: Any, table: Table) -> Table:
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return table
    rule = rule_for(STEPS, step)
    check_is_fitted(step)
    return rule(step, table)


def finite_rows(table: Table) -> Tensor:
    return require_finite(as_matrix(table), "The rows contain NaN or infinity.")


def cluster_distances(model: KernelKMeans, X: Tensor, values: Tensor) -> Tensor:
    """`values` are those of the model's expansion."""
    kernel = (f := model._expansion()).kernel
    own = self_values(kernel, X, centres_of(X.graph, kernel, f.centres))
    squares = values.take(np.arange(model._n_features_out) % values.width, 1) + own
    return (squares > ROUNDING * abs(own)).choose(squares, 0).sqrt()


def _k_means(model: KernelKMeans, table: Table) -> Tensor:
    X = finite_rows(table)
    return cluster_distances(model, X, function_values(model._expansion(), X))


def _components(pca: KernelPCA, X: Tensor) -> Tensor:
    return function_values(pca._expansion(), X) if pca._n_features_out else X.columns(0, 0)


def _pipeline(pipeline: Pipeline, table: Table) -> Table:
    for _, step in pipeline.steps:
        table = transform(step, table)
    return table


def _columns(transformer: ColumnTransformer, table: Table) -> Table:
    parts = []
    for name, step, places in column_parts(transformer):
        part = transform(step, select(table, np.ravel(places)))
        weight = (transformer.transformer_weights or {}).get(name)
        parts.append(part if weight is None else as_matrix(part) * weight)
    return join(parts)


def _function(step: FunctionTransformer, table: Table) -> Table:
    if step.func is not None:
        raise ExportError(
            f"{step!r} cannot be exported, because it calls Python code, which an ONNX file "
            "cannot hold. Apply it before the model."
        )
    return table


def _on(
    rows: Callable[[Table], Tensor], rule: Callable[[Any, Tensor], Tensor]
) -> Callable[[Any, Table], Table]:
    return lambda step, table: rule(step, rows(table))


STEPS: dict[type, Callable[[Any, Table], Table]] = {
    **{kind: _on(finite_rows, rule) for kind, rule in FEATURE_MAPS.items()},
    **{kind: _on(as_matrix, rule) for kind, rule in SCALERS.items()},
    ColumnTransformer: _columns,
    FrozenEstimator: lambda frozen, table: transform(frozen.estimator, table),
    FunctionTransformer: _function,
    KernelKMeans: _k_means,
    KernelPCA: _on(finite_rows, _components),
    OneHotEncoder: one_hot,
    Pipeline: _pipeline,
    SimpleImputer: impute,
    SparseEncoder: _on(finite_rows, scale_features),
    TableEncoder: encode_table,
}
