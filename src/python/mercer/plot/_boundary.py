"""The regions of a classifier on two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from mercer._engine.program import Leaf
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._support.arrays import Floats, MatrixLike, as_dense
from mercer.plot import _style
from mercer.plot._models import Parts, Table, one_each, refuse_precomputed

_GRID_POINTS = 400
_TINT = 0.16


def decision_boundary(
    model: Any, X: MatrixLike, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The regions of a fitted classifier, one-class model or clustering, and the rows of X.

    X has two columns. The rows are marked by y, or else by their predictions. A support vector
    machine gets rings round its support vectors and, for two classes, its margins. In a pipeline,
    the rings need X to be the training rows.
    """
    parts = Parts(model)
    if is_regressor(model) or not hasattr(model, "predict"):
        raise TypeError(
            f"decision_boundary draws a model that predicts labels, not {type(parts.core).__name__}"
            ". For a regressor, use regression_curve."
        )
    refuse_precomputed(parts.core, "decision_boundary")
    table = Table(parts, X, 2, "decision_boundary")
    rows, is_one_class = table.for_model(table.values), is_outlier_detector(parts.core)
    predictions = np.ravel(model.predict(rows))
    labels = predictions if y is None else one_each(y, len(predictions))
    known = [1, -1] if is_one_class else getattr(model, "classes_", np.unique(predictions))
    classes = list(dict.fromkeys([*np.asarray(known).tolist(), *labels.tolist()]))
    vectors = _support_vectors(parts, table)
    is_svm = hasattr(parts.core, "support_") or isinstance(parts.core, LowRankSVC)
    has_margins = is_svm and is_classifier(model) and len(known) == 2

    ax = _style.axes(ax)
    area = _style.dot_area(len(labels))
    names = {1: "inlier", -1: "outlier"} if is_one_class else {}
    for number, label in enumerate(classes):
        if (members := labels == label).any():
            look = {"color": _style.colour(number), "marker": _style.marker(number), "s": area}
            name = names.get(label, str(label))
            ax.scatter(*table.values[members].T, label=name, linewidths=0, zorder=2.5, **look)
    if vectors is not None:
        _style.ring(ax, vectors[:, 0], vectors[:, 1], area)
    ax.plot([], [], color=_style.INK, linewidth=1.3, label="boundary")
    if has_margins:
        ax.plot([], [], color=_style.INK, linewidth=0.8, linestyle="--", label="margins")

    (left, right), (bottom, top) = table.span(0, 0.08), table.span(1, 0.08)
    top += (top - bottom) * _style.top_legend(ax)
    start = table.values.min(axis=0) if _refuses_negatives(parts.core) else (left, bottom)
    across, up = np.linspace(start, (right, top), _GRID_POINTS).T
    grid = table.for_model(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    if len(known) == 2 and hasattr(model, "decision_function"):
        decisions = np.reshape(model.decision_function(grid), (len(up), len(across)))
        sides = -decisions if is_one_class else decisions
        if hasattr(parts.core, "probA_") and hasattr(model, "predict_proba"):
            sides = model.predict_proba(grid)[:, 1].reshape(sides.shape) - 0.5  # as `predict` goes
        _draw_sides(ax, across, up, sides)
        if has_margins:
            look = {"colors": _style.INK, "linewidths": 0.8, "linestyles": "--"}
            ax.contour(across, up, decisions, [-1, 1], **look)
    else:
        _draw_regions(ax, across, up, np.reshape(model.predict(grid), (len(up), -1)), classes)
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel=table.labels[0], ylabel=table.labels[1])
    return ax


def _refuses_negatives(core: Any) -> bool:
    kernel = getattr(getattr(core, "features_", core), "_kernel", None)
    steps = None if kernel is None else kernel._steps()
    return any(isinstance(step, Leaf) and step.metric == "chi2" for step in steps or ())


def _support_vectors(parts: Parts, table: Table) -> Floats | None:
    if not parts.front and hasattr(parts.core, "support_vectors_"):
        vectors = np.asarray(as_dense(parts.core.support_vectors_), np.float64)
        return vectors if vectors.shape[1] == 2 else None
    support = parts.support(table.for_model(table.values))
    return None if support is None else table.values[support]


def _draw_sides(ax: Axes, across: Floats, up: Floats, decisions: Floats) -> None:
    beyond, colours = np.abs(decisions).max() + 1, [_style.colour(0), _style.colour(1)]
    ax.contourf(across, up, decisions, [-beyond, 0, beyond], colors=colours, alpha=_TINT)
    ax.contour(across, up, decisions, [0], colors=_style.INK, linewidths=1.3)


def _draw_regions(
    ax: Axes, across: Floats, up: Floats, winners: NDArray[Any], classes: list[Any]
) -> None:
    # A cluster may hold none of the rows, and yet some of the plane.
    for number, label in enumerate(dict.fromkeys([*classes, *winners.ravel().tolist()])):
        if (inside := (winners == label).astype(np.float64)).any():
            ax.contourf(across, up, inside, [0.5, 1.5], colors=_style.colour(number), alpha=_TINT)
            ax.contour(across, up, inside, [0.5], colors=_style.INK, linewidths=0.9)
