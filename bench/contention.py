"""Compare the default threads with one thread, on idle cores and beside other busy processes."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from bench.estimators import Size, every_estimator, fit_and_use, generate, with_threads
from bench.measure import in_own_process
from bench.table import Table

MAX_TURNS = 9
ALLOWED_RATIO = 1.5
ALLOWED_SECONDS = 0.02


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    # Each busy process ends when this process does.
    loop = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", loop]))
            stack.callback(process.kill)
        yield


def time_both(name: str, rows: int, budget: float) -> list[float]:
    """Return the median seconds of a fit and a prediction, by default and with `n_jobs=1`."""
    warnings.simplefilter("ignore")
    model = every_estimator()[name]
    data = generate(model, Size(rows))

    def seconds(n_jobs: int | None) -> float:
        start = time.perf_counter()
        fit_and_use(with_threads(model, n_jobs), *data)
        return time.perf_counter() - start

    fit_and_use(model, *generate(model, Size(100)))  # imports would count against the first turn
    turns: list[tuple[float, float]] = []
    while not turns or (len(turns) < MAX_TURNS and sum(map(sum, turns)) < budget):
        turns.append((seconds(None), seconds(1)))
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def compare_contention(sizes: Iterable[int], budget: float) -> Iterator[Table]:
    table = Table(
        f"Default threads against one (allowed: {ALLOWED_RATIO}× + {1e3 * ALLOWED_SECONDS} ms)",
        {"estimator": "<25", "rows": ">5", "busy": ">4", "default ms": ">10.1f"}
        | {"one thread ms": ">13.1f", "ratio": ">5.2f", "within": "<6"},
    )
    for busy in (0, 2):
        with busy_processes(busy):
            for rows in sizes:
                for name in every_estimator():
                    usual, alone = in_own_process(time_both, name, rows, budget)
                    within = "yes" if usual <= ALLOWED_RATIO * alone + ALLOWED_SECONDS else "NO"
                    table.add(name, rows, busy, 1e3 * usual, 1e3 * alone, usual / alone, within)
    yield table
