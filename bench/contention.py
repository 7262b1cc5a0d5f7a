"""Compare the default threads with one thread, on idle cores and beside other busy processes."""

from __future__ import annotations

import os
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from bench.estimators import Size, every_estimator, fit_and_use, generate, with_threads
from bench.measure import Stopwatch, in_own_process, in_turns
from bench.table import Table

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

    def use(n_jobs: int | None) -> None:
        fit_and_use(with_threads(model, n_jobs), *data)

    fit_and_use(model, *generate(model, Size(100)))  # imports would count against the first turn
    return in_turns([lambda: use(None), lambda: use(1)], budget)


def compare_contention(
    stopwatch: Stopwatch, sizes: Iterable[int] = (100, 500, 2000)
) -> Iterator[Table]:
    table = Table(
        f"Default threads against one (allowed: {ALLOWED_RATIO}× + {1e3 * ALLOWED_SECONDS} ms)",
        *("Estimator:<32", "Rows", "Busy", "Default ms", "One thread ms", "Ratio", "Within:<"),
    )
    for busy in (0, 2):
        with busy_processes(busy):
            for rows in sizes:
                for name in every_estimator():
                    usual, alone = in_own_process(time_both, name, rows, stopwatch.budget)
                    within = "yes" if usual <= ALLOWED_RATIO * alone + ALLOWED_SECONDS else "NO"
                    table.add(name, rows, busy, 1e3 * usual, 1e3 * alone, usual / alone, within)
    yield table
