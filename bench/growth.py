"""Measure how time and memory grow when one dimension of the job is multiplied by ten."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from bench.estimators import Size, every_estimator, fit_and_use, generate, takes_outputs
from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table

USUAL = Size(rows=300, features=5, outputs=5, queries=2000)


def measure(name: str, size: Size, stopwatch: Stopwatch) -> Cost:
    warnings.simplefilter("ignore")
    model = every_estimator()[name]
    fit_and_use(model, *generate(model, Size(110)))  # so imports and buffers are not counted
    data = generate(model, size)
    return stopwatch(lambda: fit_and_use(model, *data))[1]


def measure_growth(usual: Size = USUAL) -> Iterator[Table]:
    columns = (f"{dimension} {unit}" for dimension in Size._fields for unit in ("×", "MB:.1f"))
    title = f"A fit and a prediction at {usual}, then with one size tenfold"
    table, stopwatch = Table(title, "Estimator:<32", "ms", "MB:.1f", *columns), Stopwatch(0.2)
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
