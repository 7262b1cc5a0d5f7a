"""Draw the monotone functions through which a kernel sees each column."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from mercer._engine.program import leaves_of
from mercer._engine.transforms import Selection
from mercer._estimators.tasks import kernel_of
from mercer._support.arrays import Floats
from mercer._support.parameters import check_integer
from mercer._support.wording import listed
from mercer._tables.auto.base import AutoModel
from mercer._tables.quantities import DATE, NUMBER
from mercer.kernels import Kernel, Warp
from mercer.plot import _style
from mercer.plot._models import UnwrappedModel

_PER_ROW, _PANEL_INCHES, _POINTS = 3, (3.2, 2.5), 200

# This share of the training rows is left out at each end, since a long tail would fill the panel.
_TAIL = 0.005


class _Curve(NamedTuple):
    x: Floats
    y: Floats
    name: str = ""
    weight: float = 1.0


class _Column(NamedTuple):
    position: int
    name: str
    importance: float
    curves: list[_Curve]
    output: int = 0  # its place among the encoded columns


def warps(
    model: Any,
    columns: Sequence[str | int] | str | int | None = None,
    *,
    max_columns: int = 6,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the warps of a model or a kernel, with a panel for each column.

    Where a warp is steep, a small change in the column makes two rows unlike. Where it is flat, the
    kernel ignores the change. A warp always rises, so it does not show which way the target moves.

    For `AutoClassifier` and `AutoRegressor`, a panel shows the warp of each of the model's kernels
    and their weighted mean. Each is scaled to rise from 0 to 1 over the middle 99% of the training
    rows. Other warps are drawn with their own values, and a sum of kernels may have several for one
    column.

    Parameters
    ----------
    model : estimator or Kernel
        A fitted `AutoClassifier`, `AutoRegressor` or `KernelLearner`, a kernel with a `Warp`, or a
        model that was fitted with such a kernel. In a pipeline, the columns are those that the last
        step sees.
    columns : list of str or int, default=None
        The columns to draw, by name or by position. None means the most important ones that hold
        numbers or dates. For a kernel, those are the columns whose warps rise the most.
    max_columns : int, default=6
        The most panels to draw, if `columns` is None.
    axes : sequence of matplotlib.axes.Axes, default=None
        The axes to draw on, one for each panel. None means a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        The axes that were drawn on.
    """
    inner: Any = model if isinstance(model, Kernel) else UnwrappedModel(model).estimator
    is_auto = isinstance(inner, AutoModel)
    found = _auto_columns(inner) if is_auto else _kernel_columns(inner)
    if not found:
        raise ValueError(
            f"This {type(inner).__name__} has no warp of a column of numbers or dates to draw."
        )
    given = None if axes is None else np.ravel(np.array(axes, object)).tolist()
    most = check_integer("max_columns", max_columns, at_least=1)
    chosen = _choose(found, columns, most if given is None else min(most, len(given)))
    if given is not None and not 0 < len(chosen) <= len(given):
        raise ValueError(f"There are {len(given)} axes, but each column needs one.")
    panels: list[Axes] = _new_panels(len(chosen)) if given is None else given[: len(chosen)]

    for ax, column in zip(panels, chosen, strict=True):
        # A column's name is text, even if it holds dollar signs.
        ax.set_xlabel(column.name, parse_math=False)
        ax.locator_params("x", nbins=4)
        if is_auto:
            _draw_members(ax, inner, column)
        else:
            for number, curve in enumerate(column.curves):
                ax.plot(curve.x, curve.y, color=_style.colour(number), marker=".")
    panels[0].set_ylabel("share of the warp's rise" if is_auto else "warped value")
    if is_auto and given is None:
        handles, labels = panels[0].get_legend_handles_labels()
        across = min(len(panels), _PER_ROW)
        panels[0].figure.legend(handles, labels, loc="outside upper center", ncols=across)
    elif is_auto:
        panels[0].legend(fontsize=8)
    return panels


def _curves_of(kernel: Kernel) -> dict[int, list[_Curve]]:
    """Return each column's warps. A warp that follows a matrix belongs to no column."""
    found: dict[int, list[_Curve]] = {}
    for chain in dict.fromkeys(leaf.space.transforms for leaf in leaves_of(kernel._steps())):
        selected = chain[0].columns if chain and isinstance(chain[0], Selection) else None
        for warp in chain[selected is not None :][:1]:
            if isinstance(warp, Warp):
                for at, curve in enumerate(map(_Curve, warp.knots, warp.values)):
                    column = at if selected is None else int(selected[at])
                    found.setdefault(column, []).append(curve)
    return found


def _kernel_columns(model: Any) -> list[_Column]:
    if (kernel := model if isinstance(model, Kernel) else kernel_of(model)) is None:
        return []
    names = getattr(model, "feature_names_in_", None)
    return [
        _Column(at, f"x{at}" if names is None else names[at], max(np.ptp(x.y) for x in own), own)
        for at, own in _curves_of(kernel._by_position(names)).items()
    ]


def _auto_columns(model: AutoModel) -> list[_Column]:
    encoder = model.encoder_
    members = [(each, _curves_of(each.model.kernel)) for each in model._predictor.members]
    sources, found = encoder._sources, []
    for output in np.flatnonzero(encoder._roles == "number").tolist():
        # The terms of one member have warps of the same shape.
        curves = [
            own[output][0]._replace(name=member.name, weight=member.weight)
            for member, own in members
            if output in own and np.ptp(own[output][0].y) > 0
        ]
        if curves:
            at = int(sources[output])
            name, importance = encoder._encoding.names[at], model.feature_importances_[at]
            found.append(_Column(at, name, importance, curves, output))
    return found


def _choose(found: list[_Column], wanted: Any, most: int) -> list[_Column]:
    if wanted is None:
        return sorted(found, key=lambda column: -column.importance)[:most]
    known: dict[Any, _Column] = {x.position: x for x in found} | {x.name: x for x in found}
    wanted = [wanted] if np.ndim(wanted) == 0 else list(wanted)
    if not wanted:
        raise ValueError("columns is empty. Pass None for the most important ones.")
    for each in wanted:
        if each not in known:
            names = listed([column.name for column in found])
            raise ValueError(f"There is no warp of column {each!r}. These have one: {names}.")
    return [known[each] for each in wanted]


def _new_panels(count: int) -> list[Axes]:
    down, across = math.ceil(count / _PER_ROW), min(count, _PER_ROW)
    size = across * _PANEL_INCHES[0], down * _PANEL_INCHES[1] + 1
    _, grid = pyplot.subplots(
        down, across, sharey=True, squeeze=False, figsize=size, layout="constrained"
    )
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def _draw_members(ax: Axes, model: AutoModel, column: _Column) -> None:
    cells = model._predictor.X[:, column.output].astype(np.float64)
    knots = np.concatenate([curve.x for curve in column.curves])
    low, high = np.quantile(cells, [_TAIL, 1 - _TAIL], method="nearest")
    if any(np.ptp(np.interp([low, high], curve.x, curve.y)) == 0 for curve in column.curves):
        low, high = knots.min(), knots.max()
    # The encoder bends the tails, so a warp is not straight between its knots in the input's units.
    encoded = np.union1d(np.clip(knots, low, high), np.linspace(low, high, _POINTS))
    x: Any = model.encoder_._in_units(column.output, encoded)
    if (kind := model.encoder_.kinds_[column.position]) == DATE:
        x = np.round(x * 1000).astype("datetime64[ms]")
        _style.label_dates(ax)
    elif kind != NUMBER:
        ax.xaxis.label.set_text(f"{column.name} (seconds)")

    shapes = np.array([np.interp(encoded, curve.x, curve.y) for curve in column.curves])
    shapes = (shapes - shapes[:, :1]) / np.ptp(shapes, axis=1, keepdims=True)
    for number, (curve, shape) in enumerate(zip(column.curves, shapes, strict=True)):
        ax.plot(x, shape, color=_style.colour(number), linewidth=1, label=curve.name)
    mean = np.average(shapes, axis=0, weights=[curve.weight for curve in column.curves])
    ax.plot(x, mean, color=_style.LINE_COLOUR, linewidth=2.2, label="weighted mean")
    ax.set_title(f"importance {column.importance:.0%}", fontsize=10)
