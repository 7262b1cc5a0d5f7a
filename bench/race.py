"""Time one SVM fit against the fastest peer. A peer that can no longer win is stopped."""

from __future__ import annotations

import math
import signal
import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from bench.measure import Stopwatch, Worker
from bench.svm import LIBRARIES, MODULES, PEERS, machine
from bench.workloads import Split

LEAST_WAIT = 4
SCORED_ROWS = 2000
ALL_STOPPED = "all were stopped"


@dataclass(frozen=True)
class Problem:
    kind: str  # "SVC" or "SVR"
    options: dict[str, Any]


@dataclass(frozen=True)
class Fit:
    seconds: float
    score: float
    converged: bool


def run_fit(
    library: str, problem: Problem, data: Split, stopwatch: Stopwatch, limit: float = 0
) -> Fit:
    """With a limit, the process ends if the fits take longer."""
    model = machine(library, problem.kind, **problem.options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        signal.setitimer(signal.ITIMER_REAL, limit)
        _, cost = stopwatch(lambda: model.fit(data.X, data.y))
        signal.setitimer(signal.ITIMER_REAL, 0)
    stopped = any(issubclass(each.category, ConvergenceWarning) for each in caught or ())
    score = model.score(data.X_test[:SCORED_ROWS], data.y_test[:SCORED_ROWS])
    return Fit(cost.seconds, float(score), not stopped)


class Race(Worker):
    """If every peer is stopped, at `patience` times mercer's time, the ratio is a lower bound."""

    COLUMNS = (
        *("Fit s", "Score:.4f", "Converged:<"),
        *("Fastest peer:<20", "Its s", "Its score:.4f", "×"),
    )

    def __init__(self, stopwatch: Stopwatch, patience: float) -> None:
        super().__init__(MODULES[library] for library in LIBRARIES)
        self._stopwatch, self._patience = stopwatch, patience

    def run(self, problem: Problem, data: Split) -> tuple[Any, ...]:
        """Return the values of `COLUMNS`."""
        ours = self.call(run_fit, "mercer", problem, data, self._stopwatch)
        assert ours is not None
        wait = max(self._patience * ours.seconds, LEAST_WAIT)
        name, best = ALL_STOPPED, Fit(wait, math.nan, False)
        for library, dtype in reversed(PEERS):
            # A faster peer finishes all its repeats within this time.
            limit = best.seconds + self._stopwatch.budget + 0.1
            fit = self.call(run_fit, library, problem, data.astype(dtype), self._stopwatch, limit)
            if fit is not None and fit.seconds < best.seconds:
                name, best = f"{library}, {dtype}", fit
        converged, ratio = "yes" if ours.converged else "no", best.seconds / ours.seconds
        return ours.seconds, ours.score, converged, name, best.seconds, best.score, ratio
