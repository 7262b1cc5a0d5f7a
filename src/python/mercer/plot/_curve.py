"""The fitted function of a regressor on one feature."""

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
from mercer.plot._models import Parts, Table, one_each, refuse_precomputed

_CURVE_POINTS = 2000
_DEVIATIONS = ndtri(0.975)


def regression_curve(
    model: Any,
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    span: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A fitted regressor of one feature, over the range of X or over `span`, and the points (X, y).

    `SVR` gets its ε-tube, and `GPRegressor` the 95% band of its function, without the noise. If X
    and y are the training set, support vectors get rings, and `NuSVR` the tube that it found.
    """
    parts = Parts(model)
    if not is_regressor(model):
        raise TypeError(
            f"regression_curve draws a regressor, not {type(parts.core).__name__}. For a "
            "classifier, use decision_boundary."
        )
    refuse_precomputed(parts.core, "regression_curve")
    table = Table(parts, X, 1, "regression_curve")
    low, high = table.span(0, 0) if span is None else (check_real("span", end) for end in span)
    across = np.linspace(low, high, _CURVE_POINTS)
    grid, rows = table.for_model(across[:, None]), table.for_model(table.values)
    curve = np.asarray(model.predict(grid))
    if curve.size != len(across):
        raise ValueError(f"regression_curve draws one target, but the model has {curve.shape[1]}.")
    targets = None if y is None else check_targets(one_each(y, len(table.values)))
    support = None if targets is None else parts.support(rows)
    band = _band(parts, grid, rows, targets, support)

    ax = _style.axes(ax)
    if targets is not None:
        x, area = table.values[:, 0], _style.dot_area(len(targets))
        ax.scatter(x, targets, s=area, color=_style.colour(1), linewidths=0, label="data", zorder=2)
        if support is not None:
            _style.ring(ax, x[support], targets[support], area)
    ax.plot(across, curve.ravel(), color=_style.colour(0), linewidth=1.3, label="prediction")
    if band is not None:
        name, lower, upper = band
        ax.fill_between(across, lower, upper, color=_style.colour(0), alpha=0.2, lw=0, label=name)
    ax.set(xlabel=table.labels[0], ylabel=getattr(y, "name", None) or "y")
    # As a point among the data, so that the axis still follows whatever is drawn later.
    bottom, top = ax.dataLim.intervaly
    ax.update_datalim([(low, top + (top - bottom) * _style.top_legend(ax))])
    ax.autoscale_view()
    return ax


def _band(
    parts: Parts, grid: MatrixLike, rows: MatrixLike, y: Floats | None, support: Indices | None
) -> tuple[str, Floats, Floats] | None:
    """Its name and its edges, in the targets' own units."""
    core = parts.core
    if isinstance(core, GPRegressor):
        middle, deviation = map(np.ravel, core.predict(parts.inner_rows(grid), return_std=True))
        name, reach = "95% band", _DEVIATIONS * deviation
    elif (epsilon := _epsilon(parts, rows, y, support)) is not None:
        name, middle, reach = "ε-tube", core.predict(parts.inner_rows(grid)), np.array(epsilon)
    else:
        return None
    return name, parts.outer_targets(middle - reach), parts.outer_targets(middle + reach)


def _epsilon(
    parts: Parts, rows: MatrixLike, y: Floats | None, support: Indices | None
) -> float | None:
    core = parts.core
    if not isinstance(core, SVR | NuSVR) or np.isnan(core.objective_).any():
        return None  # a model from a LIBSVM file does not know its tube
    if isinstance(core, SVR):
        return core.epsilon
    if y is None or support is None or len(support) == 0:
        return None
    # No support vector is within the tube, and the free ones are on it.
    errors = parts.inner_targets(y) - core.predict(parts.inner_rows(rows))
    return float(np.abs(errors[support]).min())
