"""Solves and scores the grid of a search, here or on a cluster.

A fold is the problem on all rows with the held-out bounds at zero. So one solver goes from one C to
the next, and from fold to fold, keeping its solution and its cache.
"""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from mercer._arrays import Floats, Rows
from mercer._estimators import grids, spreading
from mercer._estimators.folds import Fold
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.fold_scorer import FoldScorer, accuracy
from mercer._estimators.svm.training import Matrix, Training
from mercer._native import core
from mercer._progress import Progress, part_of, unshown
from mercer._solvers.dual import DualProblem, DualSolution, SolverSettings, Stage, solve_duals
from mercer._threads import thread_count
from mercer.kernels import Kernel

_TASKS_PER_THREAD = 16


class Outcome(NamedTuple):
    scores: Floats  # by C, epsilon, kernel and fold
    stopped: list[DualSolution]
    failure: ValueError | None  # the scorer's last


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
    weights: Floats | None
    kernels: Sequence[Kernel]
    grid: grids.Grid
    folds: Sequence[Fold]
    settings: SolverSettings

    def run(
        self,
        machine: SupportVectorMachine,
        training: Training,
        problems: Sequence[DualProblem],
        progress: Progress,
    ) -> Outcome:
        """The machine has been prepared with the rows."""
        # Where entries are dear the folds share a cache, and threads work within one fit. Where
        # they are cheap, the threads take whole folds, of several kernels at once.
        shares_cache = core.is_worth_caching(
            training.matrix(self.kernels[0], problems[0]).gram, thread_count(machine.n_jobs)
        )
        # A larger gamma takes longer, and the longest tasks should start first.
        order = np.argsort(self.grid.get("gamma", range(len(self.kernels))))[::-1].tolist()
        whole = _Part(order, range(len(self.folds)), shares_cache)
        # Folds that share a cache also start from each other, so they stay together.
        groups = [whole.folds] if shares_cache else [[fold] for fold in whole.folds]
        parts = [_Part([kernel], folds, shares_cache) for kernel in order for folds in groups]
        if len(parts) == 1 or not spreading.has_cluster():
            return self._score(machine, training, problems, whole, progress)
        # Machines share the time of day, but not their monotonic clocks.
        task = partial(self._score_afar, time.time() + self.settings.seconds)
        scores, stopped, failures = zip(
            *spreading.spread(task, parts, self.X, progress), strict=True
        )
        return Outcome(
            np.sum(scores, axis=0),
            [solution for solutions in stopped for solution in solutions],
            next(filter(None, reversed(failures)), None),
        )

    def _score_afar(self, end: float, part: _Part) -> Outcome:
        settings = replace(self.settings, deadline=time.monotonic() + end - time.time())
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
        """The scores outside the part are zero."""
        is_accuracy = is_classifier(machine) and self.scoring in (None, "accuracy")
        scoring = accuracy if is_accuracy else check_scoring(machine, self.scoring)
        scorer = FoldScorer(machine, training, problems, scoring, self.X, self.y, self.weights)
        Cs, epsilons = self.grid["C"], self.grid.get("epsilon", [])
        scores = np.zeros((len(Cs), len(epsilons) or 1, len(self.kernels), len(self.folds)))
        stopped = []
        for at, matrix, place, solutions in self._solutions(
            machine, training, problems, part, progress
        ):
            point = {"C": Cs[place.C]}
            if epsilons:
                point["epsilon"] = epsilons[place.epsilon]
            score = scorer(point, matrix, self.folds[place.fold], solutions)
            scores[place.C, place.epsilon, at, place.fold] = score
            stopped += [each for each in solutions if each.stop != "converged"]
        return Outcome(scores, stopped, scorer.failure)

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
            numbers = part.kernels[first : first + step]
            matrices = [training.matrix(self.kernels[number], problems[0]) for number in numbers]
            batch = part_of(progress, first / count, (first + len(matrices)) / count)
            grams = [matrix.gram for matrix in matrices]
            solved = solve_duals(grams, problems, courses, self.settings, threads, batch)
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
            shares = training.merged.totals(self.folds[fold].weights) / training.merged.weights
            if not (part.shares_cache and courses):
                courses.append([])
            course = courses[-1]
            for epsilon_at, epsilon in enumerate(self.grid.get("epsilon", [None])):
                parent = len(course) - len(Cs) if course else None
                for C_at in np.argsort(Cs):
                    course.append(Stage(tol, parent, Cs[C_at], shares, epsilon))
                    places.append(_Place(fold, epsilon_at, C_at))
                    parent = len(course) - 1
        return courses, places
