"""Draw the fitted function of a regressor on one feature."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import is_regressor

from mercer._estimators.gp.regressor import GPRegressor
from mercer._estimators.svm.regressors import SVR, NuSVR
from mercer._support.arrays import Floats, Indices, MatrixLike, check_targets
from mercer._support.parameters import check_real
from mercer.plot import _style
from mercer.plot._models import PlotData, UnwrappedModel, check_one_per_row

_CURVE_POINTS = 2000
_Z_95 = ndtri(0.975)


def regression_curve(
    model: Any,
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    span: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted regressor of one feature, and the points (X, y).

    `SVR` gets its ε-tube, and `GPRegressor` the 95% band of its function, without the noise. If X
    and y are the training set, support vectors get rings, and `NuSVR` gets the tube that it found.

    Parameters
    ----------
    model : estimator
        A fitted regressor of one target. It may be in a pipeline or a search.
    X : array-like of shape (n_samples,) or (n_samples, 1)
        The values of the feature.
    y : array-like of shape (n_samples,), default=None
        The targets. None draws no points.
    span : tuple of two floats, default=None
        The range over which to draw the curve. None means the range of X.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    inner = UnwrappedModel(model)
    if not is_regressor(model):
        raise TypeError(
            f"regression_curve draws a regressor, not {type(inner.estimator).__name__}. For a "
            "classifier, use decision_boundary."
        )
    data = PlotData(inner, X, 1, "regression_curve")
    low, high = data.span(0, 0) if span is None else (check_real("span", end) for end in span)
    xs = np.linspace(low, high, _CURVE_POINTS)
    grid, rows = data.for_model(xs[:, None]), data.for_model(data.values)
    curve = np.asarray(model.predict(grid))
    if curve.size != len(xs):
        raise ValueError(f"regression_curve draws one target, but the model has {curve.shape[1]}.")
    targets = None if y is None else check_targets(check_one_per_row(y, len(data.values)))
    support = None if targets is None else inner.support(rows)
    band = _band(inner, grid, rows, targets, support)

    ax = _style.axes(ax)
    if targets is not None:
        x, area = data.values[:, 0], _style.dot_area(len(targets))
        ax.scatter(x, targets, s=area, color=_style.colour(1), linewidths=0, label="data", zorder=2)
        if support is not None:
            _style.ring(ax, x[support], targets[support], area)
    ax.plot(xs, curve.ravel(), color=_style.colour(0), linewidth=1.3, label="prediction")
    if band is not None:
        name, lower, upper = band
        ax.fill_between(xs, lower, upper, color=_style.colour(0), alpha=0.2, lw=0, label=name)
    _style.label_axes(ax, data.labels[0], getattr(y, "name", None) or "y")
    # The legend's room is added as a data point, so that the axis still follows later drawings.
    bottom, top = ax.dataLim.intervaly
    ax.update_datalim([(low, top + (top - bottom) * _style.top_legend(ax))])
    ax.autoscale_view()
    return ax


def _band(
    inner: UnwrappedModel,
    grid: MatrixLike,
    rows: MatrixLike,
    y: Floats | None,
    support: Indices | None,
) -> tuple[str, Floats, Floats] | None:
    """Return the name and the edges of the model's band, in the targets' own units, or None."""
    estimator, points = inner.estimator, inner.transform(grid)
    if isinstance(estimator, GPRegressor):
        middle, deviation = map(np.ravel, estimator.predict(points, return_std=True))
        name, radius = "95% band", _Z_95 * deviation
    elif (epsilon := _epsilon(inner, rows, y, support)) is not None:
        name, middle, radius = "ε-tube", estimator.predict(points), np.array(epsilon)
    else:
        return None
    return name, inner.restore_targets(middle - radius), inner.restore_targets(middle + radius)


def _epsilon(
    inner: UnwrappedModel, rows: MatrixLike, y: Floats | None, support: Indices | None
) -> float | None:
    estimator = inner.estimator
    if not isinstance(estimator, SVR | NuSVR) or np.isnan(estimator.objective_).any():
        return None  # a model from a LIBSVM file does not know its tube
    if isinstance(estimator, SVR):
        return estimator.epsilon
    if y is None or support is None or len(support) == 0:
        return None
    # No support vector is within the tube, and the free ones are on it.
    errors = inner.transform_targets(y) - estimator.predict(inner.transform(rows))
    return float(np.abs(errors[support]).min())
