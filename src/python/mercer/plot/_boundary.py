"""Draw the regions of a classifier on two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from mercer._engine.program import Leaf
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._estimators.tasks import kernel_of
from mercer._support.arrays import Floats, MatrixLike, as_dense
from mercer.plot import _style
from mercer.plot._models import PlotData, UnwrappedModel, check_one_per_row

_GRID_POINTS = 400
_ALPHA = 0.16  # the opacity of a region


def decision_boundary(
    model: Any, X: MatrixLike, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the regions of a fitted model on two features, and the rows of X.

    A support vector machine gets rings round its support vectors and, for two classes, its
    margins. In a pipeline, the rings are drawn only if X is the training set.

    Parameters
    ----------
    model : estimator
        A fitted classifier, one-class model or clustering. It may be in a pipeline or a search.
    X : array-like of shape (n_samples, 2)
        The rows to draw.
    y : array-like of shape (n_samples,), default=None
        The labels by which the rows are marked. None means the model's predictions.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    inner = UnwrappedModel(model)
    if is_regressor(model) or not hasattr(model, "predict"):
        raise TypeError(
            "decision_boundary draws a model that predicts labels, not "
            f"{type(inner.estimator).__name__}. For a regressor, use regression_curve."
        )
    data = PlotData(inner, X, 2, "decision_boundary")
    rows, is_one_class = data.for_model(data.values), is_outlier_detector(inner.estimator)
    predictions = np.ravel(model.predict(rows))
    labels = predictions if y is None else check_one_per_row(y, len(predictions))
    known = [1, -1] if is_one_class else getattr(model, "classes_", np.unique(predictions))
    classes = list(dict.fromkeys([*np.asarray(known).tolist(), *labels.tolist()]))
    vectors = _support_vectors(inner, data)
    is_svm = hasattr(inner.estimator, "support_") or isinstance(inner.estimator, LowRankSVC)
    has_margins = is_svm and is_classifier(model) and len(known) == 2

    ax = _style.axes(ax)
    area = _style.dot_area(len(labels))
    names = {1: "inlier", -1: "outlier"} if is_one_class else {}
    for number, label in enumerate(classes):
        if (members := labels == label).any():
            style = {"color": _style.colour(number), "marker": _style.marker(number), "s": area}
            name = names.get(label, _style.legend_text(str(label)))
            ax.scatter(*data.values[members].T, label=name, linewidths=0, zorder=2.5, **style)
    if vectors is not None:
        _style.ring(ax, vectors[:, 0], vectors[:, 1], area)
    # Contours get no entry in a legend, so empty lines stand for them.
    ax.plot([], [], color=_style.LINE_COLOUR, linewidth=1.3, label="boundary")
    if has_margins:
        ax.plot([], [], color=_style.LINE_COLOUR, linewidth=0.8, linestyle="--", label="margins")

    (left, right), (bottom, top) = data.span(0, 0.08), data.span(1, 0.08)
    top += (top - bottom) * _style.top_legend(ax)
    start = data.values.min(axis=0) if _refuses_negatives(inner.estimator) else (left, bottom)
    xs, ys = np.linspace(start, (right, top), _GRID_POINTS).T
    grid = data.for_model(np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2))
    if len(known) == 2 and hasattr(model, "decision_function"):
        decisions = np.reshape(model.decision_function(grid), (len(ys), len(xs)))
        sides = -decisions if is_one_class else decisions
        if hasattr(inner.estimator, "probA_") and hasattr(model, "predict_proba"):
            # A calibrated SVM predicts by its probabilities.
            sides = model.predict_proba(grid)[:, 1].reshape(sides.shape) - 0.5
        _draw_sides(ax, xs, ys, sides)
        if has_margins:
            style = {"colors": _style.LINE_COLOUR, "linewidths": 0.8, "linestyles": "--"}
            ax.contour(xs, ys, decisions, [-1, 1], **style)
    else:
        _draw_regions(ax, xs, ys, np.reshape(model.predict(grid), (len(ys), -1)), classes)
    ax.set(xlim=(left, right), ylim=(bottom, top))
    _style.label_axes(ax, *data.labels)
    return ax


def _refuses_negatives(estimator: Any) -> bool:
    kernel = kernel_of(getattr(estimator, "features_", estimator))
    steps = None if kernel is None else kernel._steps()
    return any(isinstance(step, Leaf) and step.metric == "chi2" for step in steps or ())


def _support_vectors(inner: UnwrappedModel, data: PlotData) -> Floats | None:
    if not inner.transformers and hasattr(inner.estimator, "support_vectors_"):
        vectors = np.asarray(as_dense(inner.estimator.support_vectors_), np.float64)
        if vectors.shape[1] != 2:
            return None
        if vectors.any(axis=0).all():  # A column that the kernel does not read holds only zeros.
            return vectors
    support = inner.support(data.for_model(data.values))
    return None if support is None else data.values[support]


def _draw_sides(ax: Axes, xs: Floats, ys: Floats, decisions: Floats) -> None:
    beyond, colours = np.abs(decisions).max() + 1, [_style.colour(0), _style.colour(1)]
    ax.contourf(xs, ys, decisions, [-beyond, 0, beyond], colors=colours, alpha=_ALPHA)
    ax.contour(xs, ys, decisions, [0], colors=_style.LINE_COLOUR, linewidths=1.3)


def _draw_regions(
    ax: Axes, xs: Floats, ys: Floats, winners: NDArray[Any], classes: list[Any]
) -> None:
    # A cluster may cover some of the plane although it has none of the rows.
    for number, label in enumerate(dict.fromkeys([*classes, *winners.ravel().tolist()])):
        if (inside := (winners == label).astype(np.float64)).any():
            ax.contourf(xs, ys, inside, [0.5, 1.5], colors=_style.colour(number), alpha=_ALPHA)
            ax.contour(xs, ys, inside, [0.5], colors=_style.LINE_COLOUR, linewidths=0.9)
