"""The order in which a search over an SVM tries its points, with or without a time limit."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.dual import SolverSettings
from mercer._estimators.search.adaptive_grid import AdaptiveGrid, Point
from mercer._estimators.search.grids import Grid
from mercer._estimators.svm.cv.cross_validation import CrossValidation, Outcome
from mercer._estimators.svm.training_set import TrainingSet
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer._support.warnings import warn

# The first grid takes this fraction of the progress bar.
_GRID_PROGRESS = 0.9

# A fit outside the grid is abandoned after this many times the steps of the longest fit inside it.
_STEP_RATIO = 4
# Such a fit may always go on until steps × rows reaches this, which takes under a second.
_SMALL_WORK = 1e8

# The time that is kept for the final fit is this many times the estimate.
_TIME_SAFETY = 1.5
# Solving the whole grid at once is faster. That is done if there is time for every point to take
# this many times as long as the slowest so far.
_GRID_TIME_SAFETY = 4


class Schedule:
    """One run of a search. `points` has the scores, and `failure` is the scorer's last error."""

    def __init__(
        self, cv: CrossValidation, data: TrainingSet, settings: SolverSettings, progress: Progress
    ) -> None:
        self._cv, self._data, self._settings, self._progress = cv, data, settings, progress
        self._inside = Outcome()  # the points of the first grid
        self.points = AdaptiveGrid(cv.space.axes)
        self.failure: ValueError | None = None
        self.ran_out_of_time = False

    def run(self) -> tuple[Point, Any]:
        """Return the best point, and its model on all rows."""
        self._score(self.points.grid, progress=part_of(self._progress, 0, _GRID_PROGRESS))
        self._score_outside(math.inf)
        self._cv.machine._warn_if_stopped(self._inside.unconverged, "A fit within the search")
        best = self.points.best()
        return best, self._refit(best)

    def run_in_time(self) -> tuple[Point, Any]:
        """Do as `run`, but first fit one model, so that there is a result even if time runs out."""
        points, start, began = self.points, self._cv.space.start(self._data), time.monotonic()
        first = self._refit(start)
        self._hill_climb(start, time.monotonic() - began)
        self._cv.machine._warn_if_stopped(self._inside.unconverged, "A fit within the search")
        points.scores.setdefault(start, np.full(len(self._cv.folds), np.nan))
        best = points.best()
        model = first if best == start else self._refit(best)
        if best != start and model.fit_status_ and self._settings.seconds <= 0:
            best, model, self.ran_out_of_time = start, first, True
        if self.ran_out_of_time:
            count = sum(not np.isnan(scores).all() for scores in points.scores.values())
            warn(
                f"The search ran out of time after scoring {count} of its points"
                f"{', and keeps the first' if model is first else ''}. Raise max_time to try more.",
                ConvergenceWarning,
            )
        return best, model

    def report_problems(self) -> None:
        """Raise an error if no point has a score, and warn if the result is doubtful."""
        if self.failure is not None:
            if all(np.isnan(scores.mean()) for scores in self.points.scores.values()):
                raise self.failure
            problem = f"Some scores are NaN, because the scorer failed: {self.failure}"
            warn(problem)
        self.points.require_a_score()
        self.points.warn_if_on_edge()

    def _refit(self, point: Point) -> Any:
        model = self._cv.space.machine_at(self._cv.machine, point)
        if model.max_time is not None:
            model.max_time = max(self._settings.seconds, 1e-9)
        model._fit(self._data).max_time = self._cv.machine.max_time
        return model

    def _hill_climb(self, start: Point, fit_seconds: float) -> None:
        """Score one point after another, each next to the best so far."""
        points, settings = self.points, self._settings
        allowed, end = settings.seconds, settings.deadline
        seconds: dict[Point, float] = {}
        point, deadline = start, end
        while True:
            began = time.monotonic()
            if began < deadline:
                is_outside = point != start and point not in points.points(points.grid)
                self._score(points.grid_at(point), deadline, is_outside=is_outside)
            now = time.monotonic()
            if now >= deadline and point not in points.scores:
                self.ran_out_of_time = True
                return
            seconds[point] = now - began
            self._progress(min(1 - settings.seconds / allowed, 1))
            # A fit on all rows takes a steady fraction of the time of a point's folds. Time is kept
            # for the fit of the best point, and for that of the next, which may become the best.
            fraction = _TIME_SAFETY * fit_seconds / max(seconds[start], 1e-9)
            best = points.best()
            kept = 0 if best == start else fraction * seconds[best]
            deadline = min(end - kept, now + (end - now) / (1 + fraction))
            if (nearest := points.next_to_best(self._cv.space.probes)) is None:
                return
            point, distance = nearest
            whole = len(points.points(points.grid)) * max(seconds.values())
            if distance > 1 and _GRID_TIME_SAFETY * whole < deadline - now:
                self._score(points.grid, deadline)
                self._score_outside(deadline)
                self.ran_out_of_time = time.monotonic() >= deadline
                return

    def _score_outside(self, deadline: float) -> None:
        """Score the probes, and then extend the grid past its edges."""
        for probe in self._cv.space.probes:
            if probe not in self.points.visited:
                self._score(self.points.grid_at(probe), deadline, is_outside=True)
                if probe not in self.points.scores:
                    break  # the next probes have a larger C, which is harder still
        self.points.extend(lambda grid: self._score(grid, deadline, is_outside=True))

    def _score(
        self,
        grid: Grid,
        deadline: float = math.inf,
        *,
        is_outside: bool = False,
        progress: Progress = ignore_progress,
    ) -> None:
        settings, abandons = replace(self._settings, deadline=deadline), {"time_limit"}
        if is_outside:
            steps = max(_STEP_RATIO * self._inside.most_steps, _SMALL_WORK / self._data.sample.size)
            settings = replace(settings, max_steps=min(settings.max_steps, int(steps)))
            abandons |= {"step_limit", "rounding"}
        outcome = self._cv.run(self._data, grid, settings, abandons, progress)
        folds, points = range(len(self._cv.folds)), self.points.points(grid)
        rows = ([outcome.scores.get((point, fold)) for fold in folds] for point in points)
        self.points.add(grid, [None if None in row else np.array(row) for row in rows])
        self.failure = outcome.failure or self.failure
        if not is_outside:
            self._inside.add(outcome)
