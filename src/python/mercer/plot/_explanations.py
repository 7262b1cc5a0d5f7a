"""Draw the results of `mercer.inspect`. Names and cells are drawn as text, never as formulas."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mercer._support.arrays import Floats, as_dense, is_frame
from mercer._support.parameters import check_integer
from mercer._support.wording import counted, listed
from mercer.inspect import Attributions, InfluentialRows
from mercer.plot import _style

_UP, _DOWN, _REST = _style.colour(0), _style.colour(5), "#999999"
_LONGEST_LABEL, _MOST_LEVELS = 32, 12
_OUTPUTS = {"prediction": "prediction", "decision": "decision value", "probability": "probability"}


def importances(
    attributions: Attributions, *, target: Any = None, max_columns: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw each column's mean absolute attribution, with the largest at the top.

    Parameters
    ----------
    attributions : Attributions
        The result of `mercer.inspect.attributions`.
    target : label, float or int, default=None
        One of the result's `targets`. None means the mean over all of them.
    max_columns : int, default=15
        The most columns that get a bar of their own. One more bar adds up the others.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _require(attributions, Attributions, "attributions")
    sizes, name = attributions.importances, _OUTPUTS[attributions.output]
    if target is not None:
        at, name = _choose_target(attributions, target, 0)
        sizes = np.abs(attributions.values[..., at]).mean(axis=0)
    labels, sizes, shown = _largest([*map(_short, attributions.feature_names)], sizes, max_columns)
    ax = _style.axes(ax)
    _bars(ax, labels, sizes, 0.0, [_UP] * shown + [_REST], sign="")
    ax.set_xlabel(f"mean absolute effect on the {name}", parse_math=False)
    return ax


def waterfall(
    attributions: Attributions,
    row: int = 0,
    *,
    target: Any = None,
    max_columns: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw how one row's columns lead from the background's mean to its prediction.

    Parameters
    ----------
    attributions : Attributions
        The result of `mercer.inspect.attributions`.
    row : int, default=0
        The row's position among those that were explained.
    target : label, float or int, default=None
        One of the result's `targets`. None means the one with the highest output in this row.
    max_columns : int, default=10
        The most columns that get a bar of their own. One more bar adds up the others.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _require(attributions, Attributions, "attributions")
    outputs = np.atleast_1d(attributions.predictions[_check_row(row, len(attributions))])
    at, name = _choose_target(attributions, target, int(outputs.argmax()))
    parts = np.atleast_3d(attributions.values)[row, :, at]
    base = np.ravel(attributions.base_value)[at]
    columns, parts, shown = _largest(range(len(parts)), parts, max_columns)
    for place, column in enumerate(columns[:shown]):
        cell = _text(_cells(attributions, column).iloc[row])
        columns[place] = f"{_short(attributions.feature_names[column])} = {_short(cell)}"
    ax, ends = _style.axes(ax), base + np.cumsum(parts)
    _bars(ax, columns, parts, ends - parts, _by_sign(parts[:shown]))
    places = np.arange(len(parts) - 1)
    ax.vlines(ends[:-1], places + 0.35, places + 0.65, _style.LINE_COLOUR, linewidth=0.6)
    for value, label, dashes in (base, "background mean", ":"), (outputs[at], "this row", "--"):
        style: dict[str, Any] = {"color": _style.LINE_COLOUR, "linewidth": 0.8, "zorder": 0}
        ax.axvline(value, linestyle=dashes, label=f"{label}: {_text(value)}", **style)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9)
    ax.set_xlabel(name, parse_math=False)
    return ax


def column_effect(
    attributions: Attributions, column: str | int, *, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw one column's attribution against its value, with a dot for each explained row.

    Where the dots at one value spread out, the column's effect depends on other columns.

    Parameters
    ----------
    attributions : Attributions
        The result of `mercer.inspect.attributions`.
    column : str or int
        The column, by name or by position.
    target : label, float or int, default=None
        One of the result's `targets`. None means the second of two, or else the one that the
        column changes most.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _require(attributions, Attributions, "attributions")
    names = attributions.feature_names
    if column not in (names if isinstance(column, str) else range(-len(names), len(names))):
        raise ValueError(f"There is no column {column!r}. The columns are {listed(names)}.")
    place = names.index(column) if isinstance(column, str) else column % len(names)
    parts, cells = np.atleast_3d(attributions.values)[:, place], _cells(attributions, place)
    default = 1 if parts.shape[1] == 2 else int(np.abs(parts).sum(axis=0).argmax())
    at, name = _choose_target(attributions, target, default)
    ax, area = _style.axes(ax), _style.dot_area(len(cells))
    ax.axhline(0, color=_REST, linewidth=0.8, zorder=0)
    draw = _draw_quantities if cells.dtype.kind in "iufMm" else _draw_levels
    unit = draw(ax, cells, parts[:, at], area)
    _style.label_axes(ax, names[place] + unit, f"effect on the {name}")
    return ax


def influential_rows(
    found: InfluentialRows, row: int = 0, *, labels: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the training rows that weigh most in one prediction.

    Parameters
    ----------
    found : InfluentialRows
        The result of `mercer.inspect.influential_rows`.
    row : int, default=0
        The row's position among those that were explained.
    labels : array-like of shape (n_training_rows,), default=None
        Something to show beside each training row's number, such as its target or its name.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _require(found, InfluentialRows, "influential_rows")
    rows, parts = found.rows[_check_row(row, len(found.rows))], found.contributions[row]
    names = [f"row {each}" for each in rows]
    if labels is not None:
        given = np.asarray(labels, object)
        if given.ndim != 1 or len(given) <= rows.max(initial=-1):
            raise ValueError(f"labels needs one item for each training row; got {given.shape}.")
        names = [f"{x}: {_short(_text(y))}" for x, y in zip(names, given[rows], strict=True)]
    ax = _style.axes(ax)
    _bars(ax, names, parts, 0.0, _by_sign(parts))
    ax.axvline(0, color=_style.LINE_COLOUR, linewidth=0.8)
    name = "score" if found.targets is None else f"score for {_short(_text(found.targets[row]))}"
    ax.set_xlabel(f"contribution to the {name}", parse_math=False)
    score, rest = _text(found.scores[row]), _number(found.rest[row], "+")
    ax.set_title(f"score {score}; other rows and the intercept add {rest}", fontsize=9)
    return ax


def _require(given: object, kind: type, function: str) -> None:
    if not isinstance(given, kind):
        raise TypeError(
            f"The first argument must be the result of mercer.inspect.{function}; got a "
            f"{type(given).__name__}."
        )


def _check_row(row: int, count: int) -> int:
    if check_integer("row", row, at_least=-count) >= count:
        raise ValueError(f"row is {row}, but the result has {counted(count, 'row')}.")
    return row


def _choose_target(attributions: Attributions, target: Any, default: int) -> tuple[int, str]:
    """Return a place on the last axis, and the name of that output."""
    known, name = list(attributions.targets or []), _OUTPUTS[attributions.output]
    if target is not None and target not in known:
        raise ValueError(f"target must be one of {[None, *known]!r:.200}; got {target!r}.")
    at = default if target is None else known.index(target)
    return at, f"{name} for {_short(_text(known[at]))}" if known else name


def _largest(names: Any, parts: Floats, most: int) -> tuple[list[Any], Floats, int]:
    """Return the bars' names and sizes, and how many come before the one that sums the rest."""
    most = check_integer("max_columns", most, at_least=1)
    order = np.argsort(-abs(parts), kind="stable")
    shown, others = order[:most], order[most:]
    labels = [names[at] for at in shown]
    if not len(others):
        return labels, parts[shown], len(shown)
    rest = counted(len(others), "other column")
    return [*labels, rest], np.append(parts[shown], parts[others].sum()), most


def _by_sign(parts: Floats) -> list[str]:
    return [*(_UP if each >= 0 else _DOWN for each in parts), _REST]


def _bars(
    ax: Axes,
    labels: list[str],
    sizes: Floats,
    starts: Floats | float,
    colours: list[str],
    sign: str = "+",
) -> None:
    bars = ax.barh(range(len(sizes)), sizes, 0.7, starts, color=colours[: len(sizes)])
    # On the left of a bar, its figure could run into the names.
    for place, (size, right) in enumerate(zip(sizes, starts + np.maximum(sizes, 0), strict=True)):
        figure = _number(size, sign, digits=3)
        ax.annotate(figure, (right, place), (3, 0), textcoords="offset points", va="center", size=8)
    ax.set_yticks(range(len(sizes)), labels, parse_math=False)
    ax.set_ylim(len(sizes) - 0.4, -0.6)
    for bar in bars if sign else ():
        bar.sticky_edges.x.clear()  # Otherwise a bar's start could end the axis.
    ax.margins(x=0.15)
    ax.spines[["top", "right"]].set_visible(False)


def _number(value: float, sign: str = "", digits: int = 4) -> str:
    form = ",.0f" if 10**digits <= abs(value) < 1e12 else f".{digits}g"
    return format(value, sign + form).replace("-", "−")


def _cells(attributions: Attributions, column: int) -> "pd.Series[Any]":
    data = attributions.data
    if isinstance(data, pd.DataFrame):
        return data.iloc[:, column].infer_objects()
    if is_frame(data):
        return pd.Series(nw.from_native(data, eager_only=True)[:, column].to_list())
    if column >= data.shape[1]:  # Sparse rows may end before the model's last column.
        return pd.Series(np.zeros(data.shape[0]))
    return pd.Series(as_dense(data[:, [column]])[:, 0]).infer_objects()


def _text(cell: Any) -> str:
    if pd.isna(cell) is True:
        return "missing"
    if isinstance(cell, float | np.floating):
        return _number(float(cell))
    return " ".join(str(cell).removesuffix(" 00:00:00").split())


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def _draw_quantities(ax: Axes, cells: "pd.Series[Any]", parts: Floats, area: float) -> str:
    """Draw numbers, dates or durations, and return the unit to add to the column's name."""
    is_gap, kind = cells.isna().to_numpy(), cells.dtype.kind
    known = cells[~is_gap].dt.total_seconds() if kind == "m" else cells[~is_gap]
    x = known.dt.tz_localize(None).to_numpy("M8[us]") if kind == "M" else known.to_numpy(float)
    ax.scatter(x, parts[~is_gap], area, _UP, alpha=0.7, linewidths=0)
    if kind == "M":
        _style.label_dates(ax)
    if is_gap.any():  # A gap has no place on the axis, so it gets a strip of its own.
        low, high = ax.get_xlim()
        width = (high - low) / 12
        ax.axvspan(low - width, low, color="#eeeeee", zorder=0)
        places = np.full(is_gap.sum(), low - width / 2)
        ax.plot(places, parts[is_gap], "x", color=_DOWN, markersize=4, label="missing")
        ax.set_xlim(low - width, high)
        ax.legend(fontsize=8)
    return " (seconds)" if kind == "m" else ""


def _draw_levels(ax: Axes, cells: "pd.Series[Any]", parts: Floats, area: float) -> str:
    """Draw the commonest categories in the order of their mean effects, and then all others."""
    texts = pd.Series([_text(cell) for cell in cells])
    common = texts.value_counts().index[:_MOST_LEVELS]
    levels = pd.Series(parts).groupby(texts).mean()[common].sort_values().index
    places = levels.get_indexer(texts) % (len(levels) + 1)
    labels = [*map(_short, levels), *["others"] * int(places.max() == len(levels))]
    spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(places))
    ax.scatter(places + spread, parts, area, _UP, alpha=0.7, linewidths=0)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("".join(labels)) > 30 else {}
    ax.set_xticks(range(len(labels)), labels, parse_math=False, **slant)
    return ""
