"""Draw the results of bench.sweep: `python -m bench.chart bench-results.json PICTURE.png`."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from matplotlib import pyplot

from bench.race import ALL_STOPPED
from bench.sweep import KERNELS, TITLE


def main(results: str, picture: str) -> None:
    rows = json.loads(Path(results).read_text())["tables"][TITLE]
    figure, axes = pyplot.subplots(figsize=(7.5, 4.6), layout="constrained")
    for number, kernel in enumerate(KERNELS):
        for is_bound, marker in ((False, "o"), (True, "^")):
            points = [
                (row["fit s"], row["ratio"])
                for row in rows
                if row["kernel"] == kernel and (row["fastest peer"] == ALL_STOPPED) == is_bound
            ]
            label = None if is_bound else kernel
            axes.plot(*zip(*points, strict=True), marker, color=f"C{number}", ms=5, label=label)
    axes.plot([], [], "^", color="grey", ms=5, label="at least: every peer was stopped")
    axes.axhline(1, color="black", linewidth=1)
    axes.set(xscale="log", yscale="log", title=f"SVM fits of {len(rows)} shapes")
    axes.set(xlabel="mercer's time, seconds", ylabel="times faster than the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(which="both", alpha=0.2)
    axes.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
