"""Draws accuracy against fit time on kin40k, for exact ridge and each approximation.

Run `python -m bench.tradeoff PICTURE.png`, with MERCER_DATA set.
"""

from __future__ import annotations

import sys
from functools import partial

from matplotlib import pyplot, ticker

from bench.measure import Stopwatch, in_own_process
from bench.ridge import exact, low_rank, run_model
from bench.workloads import read_kin40k

COUNTS = (250, 500, 1000, 2000, 4000)
EXACT_ROWS = (4500, 9000, 18_000, 36_000)
MAPS = {
    "uniform landmarks": partial(low_rank, "Nystroem"),
    "k-means landmarks": partial(low_rank, "Nystroem", landmarks="kmeans"),
    "pivoted landmarks": partial(low_rank, "Nystroem", landmarks="rpcholesky"),
    "Fourier features": partial(low_rank, "RandomFourierFeatures"),
}


def main(path: str) -> None:
    data, stopwatch = read_kin40k(), Stopwatch(budget=1)
    curves = {
        "exact, on the first rows": {n: (exact()["mercer"], data.head(n)) for n in EXACT_ROWS}
    }
    for name, make in MAPS.items():
        curves[name] = {count: (partial(make, count), data) for count in COUNTS}
    figure, axes = pyplot.subplots(figsize=(7.5, 4.6), layout="constrained")
    for name, cases in curves.items():
        results = [in_own_process(run_model, *case, stopwatch) for case in cases.values()]
        points = [(cost.seconds, error) for cost, error in results]
        print(name, dict(zip(cases, points, strict=True)), flush=True)
        [line] = axes.loglog(*zip(*points, strict=True), "o-", label=name, markersize=4)
        if name.startswith(("exact", "Fourier")):
            for size, point in zip(cases, points, strict=True):
                axes.annotate(
                    f"{size:,}",
                    point,
                    (4, 4),
                    textcoords="offset points",
                    color=line.get_color(),
                    size=8,
                )
    axes.set(
        xlabel="fit time, seconds", ylabel="test RMSE", title="kin40k: 36,000 rows, 8 features"
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.grid(which="both", alpha=0.2)
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
