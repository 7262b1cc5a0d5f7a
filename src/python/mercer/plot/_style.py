"""The colours, markers and legend that the pictures share."""

import math
from typing import Any

from matplotlib import dates, pyplot
from matplotlib.axes import Axes

from mercer._support.arrays import Floats

# These are Okabe and Ito's colours and a grey, which stay distinct under colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
_MARKERS = "os^DvPX<>p"
LINE_COLOUR = "#222222"

_COMPACT: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.4, "handletextpad": 0.4}


def axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> Any:
    return _MARKERS[number % len(_MARKERS)]


def dot_area(count: int) -> float:
    return min(max(4000 / count, 3), 18)


def ring(ax: Axes, x: Floats, y: Floats, area: float) -> None:
    style: dict[str, Any] = {"facecolors": "none", "edgecolors": LINE_COLOUR, "linewidths": 0.6}
    ax.scatter(x, y, s=3.5 * area, label="support vectors", zorder=3, **style)


def label_dates(ax: Axes) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
    formatter = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    ax.xaxis.set(major_locator=locator, major_formatter=formatter)


def legend_text(text: str) -> str:
    """Escape a name. A legend would read "$" as a formula, and skip a name that starts with "_"."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def size_in_points(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def label_axes(ax: Axes, x: object, y: object) -> None:
    """Name the axes. A column's or a class's name is text, even if it holds dollar signs."""
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)


def top_legend(ax: Axes) -> float:
    """Add a legend at the top. Return the share by which to extend the y axis to clear it."""
    entries = len(ax.get_legend_handles_labels()[0])
    for columns in sorted({math.ceil(entries / rows) for rows in range(1, entries + 1)})[::-1]:
        legend = ax.legend(loc="upper center", ncols=columns, fontsize=8, **_COMPACT)
        box = legend.get_window_extent()
        if box.width <= 0.95 * ax.bbox.width:
            break
    share = min((ax.bbox.y1 - box.y0) / ax.bbox.height, 0.5)
    return share / (1 - share)
