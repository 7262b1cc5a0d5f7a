"""Draw the charts of the measurements. Each function takes the rows of one table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from bench.race import ALL_STOPPED

Rows: TypeAlias = list[dict[str, Any]]


def _grouped(rows: Rows, key: Callable[[dict[str, Any]], str]) -> dict[str, Rows]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _columns(rows: Rows, *headings: str) -> list[list[Any]]:
    return [[row[heading] for row in rows] for heading in headings]


def _log_axes(**labels: str) -> tuple[Figure, Any]:
    figure = Figure((7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xscale="log", yscale="log", **labels)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(which="both", alpha=0.2)
    return figure, axes


def overview(svms: Rows, tables: Rows) -> Figure:
    """The README's picture. Its rows come from the page, so their cells are text."""
    figure = Figure((9.6, 3.7), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(5, 4))
    svms = [row for row in svms if row["Fit s"]]  # The last row has only means.
    for shift, heading, label, colour in (
        (-0.21, "Fit × scikit-learn", "scikit-learn", "#0072B2"),
        (0.21, "Fit × fastest peer", "the faster of it and\nscikit-learn-intelex", "#8CC4E8"),
    ):
        _ratio_bars(left, svms, heading, "{:.0f}×", shift, 0.4, color=colour, label=label)
    left.set(xscale="log", xlim=(1, None), title="SVM fits, at the same test score")
    left.set(xlim=(1, 4 * left.get_xlim()[1]), xlabel="times faster, on two AMD cores (log scale)")
    left.xaxis.set_major_formatter("{x:g}×")
    left.legend(title="against", loc="lower right", frameon=False, fontsize=8, title_fontsize=8)

    heading = "Loss ÷ CatBoost's"
    tables = sorted(tables, key=lambda row: float(row[heading]))
    colours = ["#0072B2" if float(row[heading]) < 1 else "#D55E00" for row in tables]
    _ratio_bars(right, tables, heading, "{:.3f}", 0, 0.7, color=colours)
    right.axvline(1, color="black", linewidth=0.8)
    right.use_sticky_edges = False
    right.set(title="Raw tables of up to 3,000 rows, untuned", xmargin=0.16)
    right.set_xlabel("loss ÷ CatBoost's (lower is better)")
    return figure


def _ratio_bars(
    axes: Any, rows: Rows, heading: str, form: str, shift: float, height: float, **style: Any
) -> None:
    """Draw a bar from 1 to each row's ratio. The first column names the rows."""
    ratios = np.array([float(row[heading].replace(",", "")) for row in rows])
    bars = axes.barh(np.arange(len(rows)) + shift, ratios - 1, height, left=1, **style)
    axes.bar_label(bars, [form.format(each) for each in ratios], padding=2, size=8)
    axes.set_yticks(range(len(rows)), [next(iter(row.values())) for row in rows], size=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)


def sweep(rows: Rows) -> Figure:
    figure, axes = _log_axes(
        title=f"SVM fits of {len(rows)} shapes",
        xlabel="mercer's time, seconds",
        ylabel="times faster than the fastest peer",
    )
    for kernel, own in _grouped(rows, lambda row: row["Shape"].split(",")[0]).items():
        exact = [row for row in own if row["Fastest peer"] != ALL_STOPPED]
        bounds = [row for row in own if row["Fastest peer"] == ALL_STOPPED]
        [dots] = axes.plot(*_columns(exact, "Fit s", "×"), "o", ms=5, label=kernel)
        axes.plot(*_columns(bounds, "Fit s", "×"), "^", ms=5, color=dots.get_color())
    axes.plot([], [], "^", color="grey", ms=5, label="at least: every peer was stopped")
    axes.axhline(1, color="black", linewidth=1)
    axes.legend()
    return figure


def tradeoff(rows: Rows) -> Figure:
    figure, axes = _log_axes(
        title="Ridge on kin40k", xlabel="fit time, seconds", ylabel="test RMSE"
    )
    for name, own in _grouped(rows, lambda row: row["Model"]).items():
        [line] = axes.plot(*_columns(own, "Fit s", "RMSE"), "o-", label=name, ms=4)
        style = {"textcoords": "offset points", "color": line.get_color(), "size": 8, "ha": "right"}
        for row in own if name.startswith(("exact", "uniform")) else ():
            axes.annotate(f"{row['Size']:,}", (row["Fit s"], row["RMSE"]), (-3, -10), **style)
    axes.margins(0.08)
    axes.yaxis.set_minor_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.legend()
    return figure


def process_race(rows: Rows) -> Figure:
    figure = Figure((9.5, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, heading in (left, "RMSE"), (right, "Log density"):
        for name, own in _grouped(rows, lambda row: row["Model"]).items():
            style = {"mercer": "o-", "GPyTorch": "s--", "GPBoost": "^:"}[name.split(",")[0]]
            axes.semilogx(*_columns(own, "Training s", heading), style, label=name, ms=5)
        axes.set_xlabel("training time, seconds")
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(which="both", alpha=0.2)
    left.set(title="test RMSE (lower is better)", ylim=(0, None))
    right.set(title="mean log density (higher is better)")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


# A section's picture and its function, which gets the section's first table.
CHARTS = {
    "sweep": ("sweep.png", sweep),
    "tradeoff": ("accuracy-time.png", tradeoff),
    "gp-race": ("gp-race.png", process_race),
}
