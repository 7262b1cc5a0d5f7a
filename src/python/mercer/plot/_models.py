"""Find the estimator inside pipelines, searches and other wrappers, and hold the rows to draw."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from mercer._estimators.mkl import MKLClassifier, MKLRegressor
from mercer._estimators.tasks import kernel_of
from mercer._model import inner_estimator, require_fitted
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    as_dense,
    check_rows,
    column_names,
    is_frame,
    take_rows,
)
from mercer._support.wording import counted
from mercer._tables.models import SignClassifier, TableRegressor


class UnwrappedModel:
    """The innermost `estimator` of a model, and the steps that its rows and targets go through."""

    def __init__(self, model: Any) -> None:
        require_fitted(model)
        self.estimator = model
        self.transformers: list[Any] = []
        self.target_transformers: list[Any] = []
        self.search: Any = None
        while (inner := self._unwrap(self.estimator)) is not None:
            self.estimator = inner
        first = [*self.transformers, self.estimator][0]
        named = first if hasattr(first, "feature_names_in_") else model
        self.feature_names = getattr(named, "feature_names_in_", None)

    def _unwrap(self, outer: Any) -> Any:
        """Record a wrapper's steps and return what it wraps, or None if it is not a wrapper."""
        if isinstance(outer, TransformedTargetRegressor):
            self.target_transformers.append(outer.transformer_)
        if isinstance(outer, TableRegressor):
            offset, unit = outer.offset_, outer.unit_
            scaler = FunctionTransformer(lambda y: (y - offset) / unit, outer._in_units)
            self.target_transformers.append(scaler)
        if isinstance(outer, MKLClassifier | MKLRegressor):
            return outer.estimator_
        if hasattr(outer, "cv_results_") and not isinstance(outer, FrozenEstimator):
            self.search = outer
        if isinstance(outer, SignClassifier) or (parts := inner_estimator(outer)) is None:
            return None
        self.transformers += parts[0]
        return parts[1]

    def transform(self, X: MatrixLike) -> MatrixLike:
        for step in self.transformers:
            X = step.transform(X)
        return X

    def transform_targets(self, y: Floats) -> Floats:
        for step in self.target_transformers:
            y = np.ravel(step.transform(y[:, None]))
        return y

    def restore_targets(self, y: Floats) -> Floats:
        for step in reversed(self.target_transformers):
            y = np.ravel(step.inverse_transform(y[:, None]))
        return y

    def support(self, X: MatrixLike) -> Indices | None:
        """Return the support vectors' row numbers, or None unless X is an SVM's training set."""
        if getattr(self.estimator, "shape_fit_", [None])[0] != X.shape[0]:
            return None
        support: Indices = self.estimator.support_
        rows = np.asarray(as_dense(take_rows(self.transform(X), support)), np.float64)
        vectors = as_dense(self.estimator.support_vectors_)
        if (kernel := kernel_of(self.estimator)) is not None:
            rows, vectors = kernel._without_unread(rows), kernel._without_unread(vectors)
        is_same = rows.shape == vectors.shape and np.allclose(rows, vectors, rtol=1e-5, atol=1e-6)
        return support if is_same else None


class PlotData:
    """The rows to draw. Their `width` columns are the axes of the picture."""

    def __init__(self, inner: UnwrappedModel, X: MatrixLike, width: int, function: str) -> None:
        if get_tags(inner.estimator).input_tags.pairwise:
            raise ValueError(
                f"{function} has to evaluate the model at new points, which a precomputed kernel "
                "cannot. Fit it with a kernel object or a function."
            )
        self._needs_names = inner.feature_names is not None
        if is_frame(X) and hasattr(X, "to_frame") and column_names(X) is None:
            X = X.to_frame()
        names = self._names = column_names(X) or inner.feature_names
        # A step of a pipeline may take the frames of only one library.
        self._library = pd if column_names(X) is None else nw.get_native_namespace(X)
        rows = check_rows(np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X, "X")
        self.values = np.asarray(as_dense(rows), np.float64)
        if self.values.shape[1] != width:
            raise ValueError(
                f"{function} draws a model of {counted(width, 'feature')}, but X has "
                f"{self.values.shape[1]}. Fit one on fewer columns, or on principal components."
            )
        unnamed = ["x"] if width == 1 else ["x₁", "x₂"]
        is_named = names is not None and all(isinstance(name, str) for name in names)
        self.labels: list[str] = list(names) if names is not None and is_named else unnamed

    def for_model(self, rows: Floats) -> MatrixLike:
        """Return the rows as the model expects them: as a data frame if it was fitted on one."""
        if not self._needs_names:
            return rows
        if self._library is pd:
            return pd.DataFrame(rows, columns=self._names)
        return nw.from_numpy(rows, self._names, backend=self._library).to_native()

    def span(self, column: int, margin: float) -> tuple[float, float]:
        """Return a column's range, widened at each end by this share of it."""
        low, high = self.values[:, column].min(), self.values[:, column].max()
        extra = margin * (high - low) if high > low else max(abs(low) / 10, 1)
        return low - extra, high + extra


def check_one_per_row(y: ArrayLike, count: int) -> NDArray[Any]:
    values = np.asarray(y)
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(f"y must have one value for each of {count} rows; got {values.shape}.")
    return values.ravel()
