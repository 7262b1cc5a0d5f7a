"""The estimator within pipelines, searches and other wrappers, and the rows that are drawn."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.mkl import MKLClassifier, MKLRegressor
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
from mercer._tables.models import TableModel, TableRegressor


class Parts:
    """`core` sees rows that have been through `front`, and targets through `target_maps`."""

    def __init__(self, model: Any) -> None:
        if not hasattr(model, "fit"):
            raise TypeError(f"The first argument must be a fitted model; got {model!r:.80}.")
        check_is_fitted(model)
        self.whole = self.core = model
        self.front: list[Any] = []
        self.target_maps: list[Any] = []
        self.search: Any = None
        while (inner := self._step_in(self.core)) is not None:
            self.core = inner

    def _step_in(self, outer: Any) -> Any:
        if isinstance(outer, FrozenEstimator):
            return outer.estimator
        if isinstance(outer, Pipeline):
            self.front += [step for _, step in outer.steps[:-1] if hasattr(step, "transform")]
            return outer[-1]
        if isinstance(outer, TransformedTargetRegressor):
            self.target_maps.append(outer.transformer_)
            return outer.regressor_
        if isinstance(outer, TableRegressor):
            offset, unit = outer.offset_, outer.unit_
            scaler = FunctionTransformer(lambda y: (y - offset) / unit, outer._in_units)
            self.target_maps.append(scaler)
        if isinstance(outer, TableModel):
            self.front.append(outer.encoder_)
            return outer.estimator_
        if isinstance(outer, MKLClassifier | MKLRegressor):
            return outer.estimator_
        if hasattr(outer, "cv_results_"):
            self.search = outer
        return getattr(outer, "best_estimator_", None)

    def inner_rows(self, X: MatrixLike) -> MatrixLike:
        for step in self.front:
            X = step.transform(X)
        return X

    def inner_targets(self, y: Floats) -> Floats:
        for step in self.target_maps:
            y = np.ravel(step.transform(y[:, None]))
        return y

    def outer_targets(self, y: Floats) -> Floats:
        for step in reversed(self.target_maps):
            y = np.ravel(step.inverse_transform(y[:, None]))
        return y

    def support(self, X: MatrixLike) -> Indices | None:
        """Which rows are the support vectors, if the core has them and X is its training set."""
        if getattr(self.core, "shape_fit_", [None])[0] != X.shape[0]:
            return None
        support: Indices = self.core.support_
        rows = np.asarray(as_dense(take_rows(self.inner_rows(X), support)), np.float64)
        vectors = as_dense(self.core.support_vectors_)
        is_same = rows.shape == vectors.shape and np.allclose(rows, vectors, rtol=1e-5, atol=1e-6)
        return support if is_same else None


class Table:
    """The few columns that are the axes of a picture."""

    def __init__(self, parts: Parts, X: MatrixLike, width: int, function: str) -> None:
        self._fitted_names = getattr([*parts.front, parts.core][0], "feature_names_in_", None)
        if self._fitted_names is None:
            self._fitted_names = getattr(parts.whole, "feature_names_in_", None)
        if is_frame(X) and hasattr(X, "to_frame") and column_names(X) is None:
            X = X.to_frame()
        names = column_names(X) or self._fitted_names
        # A step of a pipeline may take the frames of only one library.
        self._library = pd if column_names(X) is None else nw.get_native_namespace(X)
        self.values = np.asarray(
            as_dense(check_rows(np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X, "X")), np.float64
        )
        if self.values.shape[1] != width:
            raise ValueError(
                f"{function} draws a model of {width} feature{'s' * (width > 1)}, but X has "
                f"{self.values.shape[1]}. Fit one on fewer columns, or on principal components."
            )
        self._names = names
        unnamed = ["x"] if width == 1 else ["x₁", "x₂"]
        is_named = names is not None and all(isinstance(name, str) for name in names)
        self.labels: list[str] = list(names) if names is not None and is_named else unnamed

    def for_model(self, rows: Floats) -> MatrixLike:
        """With column names only if the model was fitted with them."""
        if self._fitted_names is None:
            return rows
        if self._library is pd:
            return pd.DataFrame(rows, columns=self._names)
        return nw.from_numpy(rows, self._names, backend=self._library).to_native()

    def span(self, column: int, margin: float) -> tuple[float, float]:
        low, high = self.values[:, column].min(), self.values[:, column].max()
        extra = margin * (high - low) if high > low else max(abs(low) / 10, 1)
        return low - extra, high + extra


def one_each(y: ArrayLike, count: int) -> NDArray[Any]:
    values = np.asarray(y)
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(f"y must have one value for each of {count} rows; got {values.shape}.")
    return values.ravel()


def refuse_precomputed(core: Any, function: str) -> None:
    kernel = getattr(core, "kernel", None)
    if isinstance(kernel, str) and kernel == "precomputed":
        raise ValueError(
            f"{function} has to evaluate the model at new points, which a precomputed kernel "
            "cannot. Fit it with a kernel object or a function."
        )
