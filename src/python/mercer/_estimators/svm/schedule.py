"""The order in which a search over an SVM tries its points, with or without a time limit."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mercer._engine.dual import DualSolution
from mercer._estimators.search.adaptive_grid import AdaptiveGrid, Point
from mercer._estimators.search.grids import Grid
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.options import warn_of_convergence
from mercer._estimators.svm.training import Training
from mercer._estimators.svm.trials import Trials
from mercer._support.progress import Progress, part_of, unshown

_GRID_SHARE = 0.9

# A fit outside the grid is given up after this many times the steps of the longest inside it,
_STEP_RATIO = 4
# unless its steps times its rows are under this, which takes a fraction of a second.
_SLIGHT_WORK = 1e8

# A point whose fits fall short of the tolerance must beat all others by this share of the score.
_CLEAR_GAIN = 0.02

# The time that is kept for the final fit is this many times the estimate.
_SAFETY = 1.5
# The grid is solved in one go, which is faster, given this many times the slowest point for each.
_AMPLE = 4


class Schedule:
    """`refit` fits a point on all rows, within some seconds. `probes` lie far outside the grid."""

    def __init__(
        self,
        trials: Trials,
        machine: SupportVectorMachine,
        training: Training,
        found: AdaptiveGrid,
        probes: Sequence[Point],
        refit: Callable[[Point, float], SupportVectorMachine],
        progress: Progress,
    ) -> None:
        self._trials, self._machine, self._training = trials, machine, training
        self._problems = machine._problems(training)
        self._found, self._probes, self._refit, self._progress = found, probes, refit, progress
        self._most_steps = 0
        self._stopped: list[DualSolution] = []
        self._short: set[Point] = set()  # outside the grid, where rounding stopped a fit
        self.failure: ValueError | None = None
        self.is_cut_short = False

    def run(self) -> tuple[Point, SupportVectorMachine]:
        """Return the best point and its model."""
        self._score(self._found.grid, progress=part_of(self._progress, 0, _GRID_SHARE))
        self._go_outside(math.inf)
        self._conclude()
        best = self._found.best()
        return best, self._refit(best, math.inf)

    def run_in_time(self, start: Point) -> tuple[Point, SupportVectorMachine]:
        """As `run`, but the start is fitted first, so that there is a model whatever follows."""
        found, settings, began = self._found, self._trials.settings, time.monotonic()
        first = self._refit(start, settings.seconds)
        self._climb(start, time.monotonic() - began)
        self._conclude()
        found.scores.setdefault(start, np.full(len(self._trials.folds), np.nan))
        best, model = found.best(), first
        if best != start:
            model = self._refit(best, settings.seconds)
            if model.fit_status_ and settings.seconds <= 0:
                best, model, self.is_cut_short = start, first, True
        if self.is_cut_short:
            count = sum(not np.isnan(scores).all() for scores in found.scores.values())
            warn_of_convergence(
                f"The search ran out of time after scoring {count} of its points"
                f"{', and keeps the first' if model is first else ''}. Raise max_time to try more."
            )
        return best, model

    def _climb(self, start: Point, fit_seconds: float) -> None:
        """Score one point after another, each next to the best so far."""
        found, settings = self._found, self._trials.settings
        allowed, end = settings.seconds, settings.deadline
        seconds: dict[Point, float] = {}
        point, deadline = start, end
        while True:
            began = time.monotonic()
            if began < deadline:
                self._score(
                    found.grid_at(point), deadline, is_outside=self._is_outside(point, start)
                )
            now = time.monotonic()
            if now >= deadline and point not in found.scores:
                self.is_cut_short = True
                return
            seconds[point] = now - began
            self._progress(min(1 - settings.seconds / allowed, 1))
            # A fit on all rows takes a steady share of the time of a point's folds. Time is kept
            # for that of the best point, and for that of the next, which may become the best.
            share = _SAFETY * fit_seconds / max(seconds[start], 1e-9)
            best = found.best()
            kept = 0 if best == start else share * seconds[best]
            deadline = min(end - kept, now + (end - now) / (1 + share))
            if (nearest := found.next_to_best(self._probes)) is None:
                return
            point, distance = nearest
            whole = len(found.points(found.grid)) * max(seconds.values())
            if distance > 1 and _AMPLE * whole < deadline - now:
                self._score(found.grid, deadline)
                self._go_outside(deadline)
                self.is_cut_short = time.monotonic() >= deadline
                return

    def _conclude(self) -> None:
        scores = self._found.scores
        means = [scores[point].mean() for point in scores.keys() - self._short]
        top = np.fmax.reduce(means, initial=-np.inf)
        for point in self._short & scores.keys():
            if not scores[point].mean() - top > _CLEAR_GAIN * abs(top):
                del scores[point]
        self._machine._warn_if_stopped(self._stopped, "A fit within the search")

    def _is_outside(self, point: Point, start: Point) -> bool:
        sides = zip(self._found.grid.values(), point, strict=True)
        return point != start and any(value not in values for values, value in sides)

    def _go_outside(self, deadline: float) -> None:
        found = self._found
        failed: dict[Point, float] = {}
        for probe in self._probes:
            cost, rest = probe[0], probe[1:]
            if probe not in found.visited and cost < failed.get(rest, math.inf):
                self._score(found.grid_at(probe), deadline, is_outside=True)
                if probe not in found.scores:  # and a larger C would be harder still
                    failed[rest] = cost
        found.extend(lambda grid: self._score(grid, deadline, is_outside=True))

    def _score(
        self,
        grid: Grid,
        deadline: float = math.inf,
        *,
        is_outside: bool = False,
        progress: Progress = unshown,
    ) -> None:
        trials, gives_up = self._trials, {"time_limit"}
        settings = replace(trials.settings, deadline=deadline)
        if is_outside:
            steps = max(_STEP_RATIO * self._most_steps, _SLIGHT_WORK / self._training.sample.size)
            settings = replace(settings, max_steps=min(settings.max_steps, int(steps)))
            gives_up |= {"step_limit", "rounding"}
        [kernel], gammas = trials.kernels, grid.get("gamma", grid.get("kernel__gamma", []))
        kernels = [kernel.with_params(gamma=gamma) for gamma in gammas] or [kernel]
        trials = replace(trials, kernels=kernels, grid=grid, settings=settings, gives_up=gives_up)
        outcome = trials.run(self._machine, self._training, self._problems, progress)
        self._found.add(grid, outcome.by_point(grid, len(trials.folds)))
        self.failure = outcome.failure or self.failure
        if not is_outside:
            self._stopped += outcome.stopped
            self._most_steps = max(self._most_steps, outcome.most_steps)
        elif outcome.stopped:
            self._short.update(self._found.points(grid))
