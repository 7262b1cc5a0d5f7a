"""Solves and scores the grid of a search, here or on a cluster.

A fold is the problem on all rows with the held-out bounds at zero. So one solver goes from one C to
the next, and from fold to fold, keeping its solution and its cache.
"""

import copy
import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from mercer._engine.dual import DualProblem, DualSolution, SolverSettings, Stage, solve_duals
from mercer._engine.threads import thread_count
from mercer._estimators.search import cluster, grids
from mercer._estimators.search.folds import Fold
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.fold_scorer import FoldScorer, accuracy
from mercer._estimators.svm.training import Matrix, Training
from mercer._support.arrays import Floats, Rows
from mercer._support.progress import Progress, part_of, unshown
from mercer.kernels import Kernel

_TASKS_PER_THREAD = 16
# Each stage of a fold has a solution as long as the rows, so many folds are not solved at once.
_FOLDS_AT_ONCE = 16
# A fit that rounding stops within this many times the tolerance is still worth its score.
_NEAR_GAP = 500


class Outcome(NamedTuple):
    scores: dict[tuple[int, ...], float]  # by C, epsilon, kernel and fold
    stopped: list[DualSolution]  # of those that are scored
    failure: ValueError | None  # the scorer's last
    most_steps: int

    def by_point(self, grid: grids.Grid, folds: int) -> list[Floats | None]:
        """Return the scores of each point of the grid, or `None` if a fold was given up."""
        sizes = {name.removeprefix("kernel__"): len(values) for name, values in grid.items()}
        rows = [
            [self.scores.get((*point, fold)) for fold in range(folds)]
            for point in np.ndindex(*(sizes.get(name, 1) for name in ("C", "epsilon", "gamma")))
        ]
        return [None if None in row else np.array(row) for row in rows]


class _Place(NamedTuple):
    """Of a stage: its fold, and its place along the grid's axes."""

    fold: int
    epsilon: int
    C: int


class _Part(NamedTuple):
    """Of the grid."""

    kernels: Sequence[int]
    folds: Sequence[int]
    shares_cache: bool


@dataclass(frozen=True)
class Trials:
    """Only plain data, which can travel to a worker."""

    unfitted: SupportVectorMachine
    scoring: Any
    X: Rows
    y: NDArray[Any]
    weights: Floats
    scored: Floats | None  # the weights in a score
    kernels: Sequence[Kernel]
    grid: grids.Grid
    folds: Sequence[Fold]
    settings: SolverSettings
    gives_up: Collection[str]  # the solver's reasons to stop that leave a fold without a score

    def run(
        self,
        machine: SupportVectorMachine,
        training: Training,
        problems: Sequence[DualProblem],
        progress: Progress,
    ) -> Outcome:
        """The machine has been prepared with the rows."""
        # Where entries are expensive the folds share a cache, and threads work within one fit.
        # Where they are cheap, the threads take whole folds, of several kernels at once.
        shares_cache = training.matrix(self.kernels[0], problems[0], 1).gram.is_worth_caching()
        # A larger gamma takes longer, and the longest tasks should start first.
        order = np.argsort(self.grid.get("gamma", range(len(self.kernels))))[::-1].tolist()
        whole = _Part(order, range(len(self.folds)), shares_cache)
        # Folds that share a cache also start from each other, so they stay together.
        size = _FOLDS_AT_ONCE if shares_cache or len(self.folds) > _FOLDS_AT_ONCE else 1
        groups = _runs(whole.folds, size)
        parts = [_Part([kernel], folds, shares_cache) for kernel in order for folds in groups]
        if len(parts) == 1 or not cluster.has_cluster():
            return self._score(machine, training, problems, whole, progress)
        # Machines share the time of day, but not their monotonic clocks.
        task = partial(self._score_afar, time.time() + self.settings.seconds)
        outcomes = cluster.run_tasks(task, parts, self.X, progress)
        return Outcome(
            {place: score for each in outcomes for place, score in each.scores.items()},
            [solution for each in outcomes for solution in each.stopped],
            next(filter(None, (each.failure for each in reversed(outcomes))), None),
            max(each.most_steps for each in outcomes),
        )

    def _score_afar(self, end: float, part: _Part) -> Outcome:
        settings = replace(self.settings, deadline=time.monotonic() + end - time.time())
        if settings.seconds <= 0:
            return Outcome({}, [], None, 0)
        machine = copy.copy(self.unfitted)
        X, y = machine._check_training(self.X, self.y)
        training = machine._prepare(X, y, self.weights)
        return replace(self, settings=settings)._score(
            machine, training, machine._problems(training), part, unshown
        )

    def _score(
        self,
        machine: SupportVectorMachine,
        training: Training,
        problems: Sequence[DualProblem],
        part: _Part,
        progress: Progress,
    ) -> Outcome:
        is_accuracy = is_classifier(machine) and self.scoring in (None, "accuracy")
        scoring = accuracy if is_accuracy else check_scoring(machine, self.scoring)
        scorer = FoldScorer(machine, training, problems, scoring, self.X, self.y, self.scored)
        Cs, epsilons = self.grid["C"], self.grid.get("epsilon", [])
        scores: dict[tuple[int, ...], float] = {}
        stopped, most_steps = [], 0
        groups = _runs(part.folds, _FOLDS_AT_ONCE)
        near = _NEAR_GAP * machine._allowed_gap(training)

        def is_given_up(solution: DualSolution) -> bool:
            is_near = solution.stop == "rounding" and solution.gap < near
            return solution.stop in self.gives_up and not is_near

        for number, folds in enumerate(groups):
            share = part_of(progress, number / len(groups), (number + 1) / len(groups))
            for at, matrix, place, solutions in self._solutions(
                machine, training, problems, part._replace(folds=folds), share
            ):
                is_late = self.settings.seconds <= 0  # a scorer may take as long as a fit
                if is_late or any(map(is_given_up, solutions)):
                    continue
                point = {"C": Cs[place.C]}
                if epsilons:
                    point["epsilon"] = epsilons[place.epsilon]
                score = scorer(point, matrix, self.folds[place.fold], solutions)
                scores[place.C, place.epsilon, at, place.fold] = score
                stopped += [
                    each._replace(values=np.empty(0))
                    for each in solutions
                    if each.stop != "converged"
                ]
                most_steps = max(most_steps, *(each.steps for each in solutions))
        return Outcome(scores, stopped, scorer.failure, most_steps)

    def _solutions(
        self,
        machine: SupportVectorMachine,
        training: Training,
        problems: Sequence[DualProblem],
        part: _Part,
        progress: Progress,
    ) -> Iterator[tuple[int, Matrix, _Place, list[DualSolution]]]:
        """Each kernel's number and matrix, with a stage's place and solutions."""
        threads, count = thread_count(machine.n_jobs), len(part.kernels)
        courses, places = self._courses(training, part, machine._allowed_gap(training))
        tasks = len(courses) * len(problems)
        step = 1 if part.shares_cache else math.ceil(_TASKS_PER_THREAD * threads / tasks)
        for first in range(0, count, step):
            if self.settings.seconds <= 0:
                return
            numbers = part.kernels[first : first + step]
            matrices = [
                training.matrix(self.kernels[number], problems[0], threads) for number in numbers
            ]
            batch = part_of(progress, first / count, (first + len(matrices)) / count)
            grams = [matrix.gram for matrix in matrices]
            solved = solve_duals(grams, problems, courses, self.settings, batch)
            for at, matrix, stages in zip(numbers, matrices, solved, strict=True):
                for place, solutions in zip(places, stages, strict=True):
                    yield at, matrix, place, solutions

    def _courses(
        self, training: Training, part: _Part, tol: float
    ) -> tuple[list[list[Stage]], list[_Place]]:
        """One for each fold, or one for all. C rises, and each run starts where the last began."""
        courses: list[list[Stage]] = []
        places, Cs = [], self.grid["C"]
        for fold in part.folds:
            trained = self.folds[fold].trained(training.weights)
            shares = training.merged.totals(trained) / training.merged.weights
            if not (part.shares_cache and courses):
                courses.append([])
            course = courses[-1]
            for epsilon_at, epsilon in enumerate(self.grid.get("epsilon", [None])):
                parent = len(course) - len(Cs) if course else None
                for C_at in np.argsort(Cs).tolist():
                    course.append(Stage(tol, parent, Cs[C_at], shares, epsilon))
                    places.append(_Place(fold, epsilon_at, C_at))
                    parent = len(course) - 1
        return courses, places


def _runs(folds: Sequence[int], size: int) -> list[Sequence[int]]:
    return [folds[first : first + size] for first in range(0, len(folds), size)]
