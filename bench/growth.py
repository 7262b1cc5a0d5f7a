"""Measure how time and memory grow when one dimension of the job is multiplied by ten."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from bench.estimators import Size, every_estimator, fit_and_use, generate, takes_outputs
from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table


def measure(name: str, size: Size, stopwatch: Stopwatch) -> Cost:
    warnings.simplefilter("ignore")
    model = every_estimator()[name]
    fit_and_use(model, *generate(model, Size(110)))  # so imports and buffers are not counted
    data = generate(model, size)
    return stopwatch(lambda: fit_and_use(model, *data))[1]


def measure_growth(usual: Size, stopwatch: Stopwatch) -> Iterator[Table]:
    columns = {"estimator": "<25", "ms": ">7.1f", "MB": ">5.1f"}
    for dimension in Size._fields:
        columns |= {f"{dimension} ×": ">10.1f", f"{dimension} MB": ">11.1f"}
    table = Table(f"A fit and a prediction at {usual}, then with one size tenfold", columns)
    for name, model in every_estimator().items():
        first = in_own_process(measure, name, usual, stopwatch)
        cells: list[float | None] = []
        for dimension, count in usual._asdict().items():
            if dimension == "outputs" and not takes_outputs(model):
                cells += [None, None]
                continue
            cost = in_own_process(
                measure, name, usual._replace(**{dimension: 10 * count}), stopwatch
            )
            cells += [cost.seconds / first.seconds, cost.megabytes]
        table.add(name, 1e3 * first.seconds, first.megabytes, *cells)
    yield table
