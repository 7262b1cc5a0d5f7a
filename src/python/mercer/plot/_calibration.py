"""Draw how often a model's probabilities, intervals or quantiles come true."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binom

from mercer._estimators.svm.quantile import KernelQuantileRegressor
from mercer._support.arrays import Floats, Indices, MatrixLike, check_targets
from mercer._support.parameters import check_integer, check_level
from mercer._tables.models import TableClassifier
from mercer.plot import _style
from mercer.plot._models import UnwrappedModel, check_one_per_row

_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class _Points(NamedTuple):
    promised: Floats
    observed: Floats
    counts: Indices | int  # the rows behind each point
    xlabel: str
    ylabel: str


def calibration(
    model: Any,
    X: MatrixLike,
    y: ArrayLike,
    *,
    n_bins: int = 10,
    levels: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what a model promises against what happens. An honest model lies on the diagonal.

    A classifier's rows are grouped by their probability: that of the second of two classes, or else
    that of the predicted class. A `KernelQuantileRegressor` gets a point for each quantile, and any
    other model with `predict_interval` gets one for each level. A grey bar shows where chance would
    put an honest model's point 95% of the time.

    Parameters
    ----------
    model : estimator
        A fitted model. It may be in a pipeline or a search.
    X : array-like of shape (n_samples, n_features)
        Rows that the model was not fitted on.
    y : array-like of shape (n_samples,)
        Their labels or targets.
    n_bins : int, default=10
        The number of a classifier's groups, which have about equally many rows.
    levels : array-like, default=None
        The levels of the intervals. None means ten, from 0.1 to 0.95, or a model's own quantiles.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    inner, n_bins = UnwrappedModel(model), check_integer("n_bins", n_bins, at_least=1)
    if hasattr(model, "predict_proba"):
        points = _of_classes(model, X, y, n_bins)
    elif isinstance(inner.estimator, KernelQuantileRegressor) and levels is None:
        points = _of_quantiles(inner, X, y)
    elif hasattr(inner.estimator, "predict_interval"):
        points = _of_intervals(inner, X, y, _LEVELS if levels is None else levels)
    else:
        raise TypeError(
            "calibration draws a model with predict_proba or predict_interval, but this "
            f"{type(inner.estimator).__name__} has neither."
        )
    promised, observed, counts, xlabel, ylabel = points
    low, high = np.divide(binom.interval(0.95, counts, promised), counts)

    ax = _style.axes(ax)
    ax.plot([0, 1], [0, 1], color=_style.LINE_COLOUR, linewidth=0.8, linestyle="--", label="honest")
    ax.vlines(promised, low, high, color="#BBBBBB", linewidth=3, label="95% by chance", zorder=1)
    name = type(inner.estimator).__name__
    ax.plot(promised, observed, color=_style.colour(0), marker="o", markersize=4, label=name)
    _style.label_axes(ax, xlabel, ylabel)
    ax.legend(loc="upper left", fontsize=8)
    return ax


def _of_classes(model: Any, X: MatrixLike, y: ArrayLike, n_bins: int) -> _Points:
    probabilities = np.asarray(model.predict_proba(X))
    codes = _class_numbers(model, check_one_per_row(y, len(probabilities)))
    if probabilities.shape[1] == 2:
        chances, happened = probabilities[:, 1], codes == 1
        labels = f"probability of class {model.classes_[1]}", "share of rows in that class"
    else:
        chances, happened = probabilities.max(axis=1), codes == probabilities.argmax(axis=1)
        labels = "probability of the predicted class", "share of right predictions"
    # Equal probabilities stay together, or the order of the rows would decide their groups.
    edges = np.quantile(chances, np.linspace(0, 1, min(n_bins, len(chances)) + 1)[1:-1])
    _, groups, counts = np.unique(
        np.searchsorted(edges, chances), return_inverse=True, return_counts=True
    )
    promised, observed = (np.bincount(groups, each) / counts for each in (chances, happened))
    return _Points(promised, observed, counts, *labels)


def _class_numbers(model: Any, y: NDArray[Any]) -> Indices:
    if isinstance(model, TableClassifier):
        codes = model._codes(y)
    else:
        codes = pd.Index(model.classes_, dtype=object).get_indexer(y.astype(object))
    if (codes < 0).any():
        raise ValueError(f"y has the label {y[codes < 0].tolist()[0]!r}, which the model lacks.")
    return np.asarray(codes)


def _of_quantiles(inner: UnwrappedModel, X: MatrixLike, y: ArrayLike) -> _Points:
    values = inner.estimator._quantiles_of(inner.transform(X))
    quantiles = inner.estimator.quantiles_
    below, order = _targets(inner, y, len(values))[:, None] <= values, quantiles.argsort()
    shares = below.mean(axis=0)[order]
    return _Points(quantiles[order], shares, len(values), "quantile", "share of targets below it")


def _of_intervals(inner: UnwrappedModel, X: MatrixLike, y: ArrayLike, levels: ArrayLike) -> _Points:
    promised = np.unique([check_level("levels", each) for each in np.ravel(levels).tolist()])
    if not len(promised):
        raise ValueError("levels must hold at least one level.")
    rows, shares = inner.transform(X), []
    targets = _targets(inner, y, np.shape(rows)[0])
    for level in promised:
        lower, upper = inner.estimator.predict_interval(rows, level).T
        shares.append(np.mean((lower <= targets) & (targets <= upper)))
    labels = "level of the interval", "share of targets inside it"
    return _Points(promised, np.array(shares), len(targets), *labels)


def _targets(inner: UnwrappedModel, y: ArrayLike, count: int) -> Floats:
    return inner.transform_targets(check_targets(check_one_per_row(y, count)))
