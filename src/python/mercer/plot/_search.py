"""Draw the scores of a search over two of its parameters."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from sklearn.base import is_classifier

from mercer._support.arrays import Floats
from mercer.plot import _style
from mercer.plot._models import UnwrappedModel

_DEFAULT_X = ("gamma", "length_scale")
_DEFAULT_Y = ("C", "alpha", "nu")
_SYMBOLS = {"gamma": "γ", "alpha": "α", "nu": "ν", "epsilon": "ε"}

# A number in a cell or on an axis needs this much room, in points.
_LETTER_WIDTH, _TEXT_WIDTH, _TEXT_HEIGHT = 5.5, 30, 11


def search_map(
    search: Any, *, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the cross-validated score at each point of a grid search, with a frame round the best.

    If the search has more parameters than the two axes, a cell shows its best score over the
    others. The colours span the better half of the scores, so that a few failures do not hide the
    differences.

    Parameters
    ----------
    search : estimator
        A fitted `SVCCV`, `SVRCV` or `GridSearchCV`, alone or at the end of a pipeline.
    x : str, default=None
        The parameter on the horizontal axis. None means gamma, if the search has it.
    y : str, default=None
        The parameter on the vertical axis. None means C, if the search has it.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    found = UnwrappedModel(search).search
    if found is None:
        raise TypeError(
            "search_map needs a search that has cv_results_, such as SVCCV, SVRCV or GridSearchCV; "
            f"got {type(search).__name__}."
        )
    points = found.cv_results_["params"]
    score_name, scores = _scores(found)
    x, y = _axis_names(points, x, y)
    (xs, columns), (ys, rows) = _axis(points, x), _axis(points, y)
    table = np.full((len(ys), len(xs)), np.nan)
    np.fmax.at(table, (rows, columns), np.where(np.isfinite(scores), scores, np.nan))
    if np.isnan(table).all():
        raise ValueError("No point of the search has a finite score.")

    ax = _style.axes(ax)
    least, middle, most = np.nanquantile(table, [0, 0.5, 1]).tolist()
    floor = middle if middle < most and table.size > 9 else least
    image = ax.imshow(table, "viridis", origin="lower", aspect="auto", vmin=floor, vmax=most)
    extend = "min" if floor > least else "neither"
    ax.figure.colorbar(image, ax=ax, label=f"cross-validated {score_name}", extend=extend)
    width, height = _style.size_in_points(ax)
    if width >= _TEXT_WIDTH * len(xs) and height >= _TEXT_HEIGHT * len(ys):
        for row, column in np.argwhere(~np.isnan(table)):
            score = table[row, column]
            colour = "black" if score > floor + 0.6 * (most - floor) else "white"
            text = f"{score:.3f}" if 0.01 <= abs(score) < 10 else f"{score:.3g}"
            ax.text(column, row, text, color=colour, size=8, ha="center", va="center")
    best = getattr(found, "best_index_", np.nanargmax(scores))
    corner = columns[best] - 0.5, rows[best] - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="black", lw=2, clip_on=False))
    _label_axis(ax.xaxis, x, xs, width / (2 * _TEXT_HEIGHT))
    longest = max(len(_tick_text(value)) for value in xs)
    if longest * _LETTER_WIDTH * len(xs) > width:
        for tick in ax.get_xticklabels():
            tick.set(rotation=35, ha="right", rotation_mode="anchor")
    _label_axis(ax.yaxis, y, ys, height / _TEXT_HEIGHT)
    return ax


def _scores(search: Any) -> tuple[str, Floats]:
    results, scoring = search.cv_results_, search.scoring
    if "mean_test_score" in results:
        default = "accuracy" if is_classifier(search) else "R²"
        name = default if scoring is None else scoring if isinstance(scoring, str) else "score"
        return name, np.asarray(results["mean_test_score"])
    if not isinstance(search.refit, str):
        raise ValueError("The search has several scores. Name one as its refit.")
    return search.refit, np.asarray(results[f"mean_test_{search.refit}"])


def _short_name(name: str) -> str:
    return name.rpartition("__")[2]


def _axis_names(
    points: list[dict[str, Any]], x: str | None, y: str | None
) -> tuple[str | None, str | None]:
    names = list(dict.fromkeys(name for point in points for name in point))
    for given in (x, y):
        if given is not None and given not in names:
            raise ValueError(f"The search has no parameter {given!r}; it has {names}.")
    # The parameters that vary come first.
    names.sort(key=lambda name: len(_axis(points, name)[0]) == 1)

    def unused(among: Sequence[str] = ()) -> str | None:
        left = (name for name in names if name not in (x, y))
        return next((name for name in left if not among or _short_name(name) in among), None)

    x = x or unused(_DEFAULT_X)
    y = y or unused(_DEFAULT_Y)
    x = x or unused()
    return x, y or unused()


def _axis(points: list[dict[str, Any]], name: str | None) -> tuple[list[Any], list[int]]:
    """Return a parameter's values, with the numbers first and rising, and each point's index."""
    values = [point.get(name or "", "–") for point in points]
    keys = [value if isinstance(value, Real) else str(value) for value in values]
    distinct = sorted(dict.fromkeys(keys), key=lambda k: k if isinstance(k, Real) else math.inf)
    return distinct, [distinct.index(key) for key in keys]


def _label_axis(axis: Any, name: str | None, values: list[Any], room: float) -> None:
    if name is None:
        axis.set_ticks([])
        return
    places = range(0, len(values), math.ceil(len(values) / max(room, 1)))
    texts = [_tick_text(values[place]) for place in places]
    axis.set_ticks(places, texts, size=8, parse_math=False)
    axis.set_label_text(_SYMBOLS.get(_short_name(name), _short_name(name)))


def _tick_text(value: Any) -> str:
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:,.0f}" if 100 <= value < 1e5 else f"{value:.3g}"
