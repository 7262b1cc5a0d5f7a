"""Solve and score the folds of a grid, in this process or on a cluster.

A fold is the problem on all rows, with the bounds of the held-out rows set to zero. So one solver
goes from one C to the next, and from fold to fold, and keeps its solution and its cache.
"""

import copy
import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer._engine.dual import (
    DualProblem,
    DualSolution,
    DualSolutions,
    SolverSettings,
    Stage,
    solve_duals,
)
from mercer._estimators.search import cluster
from mercer._estimators.search.adaptive_grid import Point
from mercer._estimators.search.folds import Fold
from mercer._estimators.search.grids import Grid
from mercer._estimators.svm.cv.scoring import FoldScorer
from mercer._estimators.svm.cv.space import SearchSpace
from mercer._estimators.svm.training_set import TrainingGram, TrainingSet
from mercer._support.arrays import Floats, Rows
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer.kernels._custom import Precomputed

_TASKS_PER_THREAD = 16
# Each stage of a fold has a solution as long as the rows, so many folds are not solved at once.
_FOLDS_AT_ONCE = 16
# The other axes of a grid set the kernel.
_SOLVER_AXES = ("C", "epsilon")


@dataclass
class Outcome:
    scores: dict[tuple[Point, int], float] = field(default_factory=dict)  # by point and fold
    unconverged: list[DualSolution] = field(default_factory=list)  # among the scored solutions
    failure: ValueError | None = None  # the scorer's last error
    most_steps: int = 0

    def add(self, other: "Outcome") -> None:
        self.scores |= other.scores
        self.unconverged += other.unconverged
        self.failure = other.failure or self.failure
        self.most_steps = max(self.most_steps, other.most_steps)


class _Work(NamedTuple):
    """Some kernels and folds of a grid, with all its values of C and epsilon."""

    grid: Grid
    kernels: Sequence[Point]  # the part of each point that sets the kernel
    folds: Sequence[int]
    shares_cache: bool
    settings: SolverSettings
    abandons: Collection[str]


@dataclass(frozen=True)
class CrossValidation:
    """The SVM, data and folds of a search. They are plain data, so a worker can receive them."""

    machine: Any  # an unfitted SVC or SVR
    space: SearchSpace
    scoring: Any
    X: Rows
    y: NDArray[Any]
    weights: Floats
    score_weights: Floats | None
    folds: Sequence[Fold]

    def run(
        self,
        data: TrainingSet,
        grid: Grid,
        settings: SolverSettings,
        abandons: Collection[str],
        progress: Progress,
    ) -> Outcome:
        """Score the grid. A fold has no score if the solver stops for a reason in `abandons`."""
        # Where entries are expensive the folds share a cache, and threads work within one fit.
        # Where they are cheap, the threads take whole folds, of several kernels at once.
        gram = data.gram(self.space.kernel, self.machine._problems(data)[0]).gram
        axes = [values for name, values in grid.items() if name not in _SOLVER_AXES]
        # A larger gamma takes longer, and the longest tasks should start first.
        kernels, folds = sorted(product(*axes), reverse=True), range(len(self.folds))
        whole = _Work(grid, kernels, folds, gram.is_worth_caching(), settings, abandons)
        # Folds that share a cache also start from each other, so they stay together.
        size = _FOLDS_AT_ONCE if whole.shares_cache or len(folds) > _FOLDS_AT_ONCE else 1
        pairs = product(kernels, _chunks(folds, size))
        parts = [whole._replace(kernels=[kernel], folds=some) for kernel, some in pairs]
        if len(parts) == 1 or not cluster.has_cluster():
            return self._score(data, whole, progress)
        # Computers share the time of day, but not their monotonic clocks.
        task, total = partial(self._score_on_worker, time.time() + settings.seconds), Outcome()
        for outcome in cluster.run_tasks(task, parts, self.X, progress):
            total.add(outcome)
        return total

    def _score_on_worker(self, end: float, work: _Work) -> Outcome:
        settings = replace(work.settings, deadline=time.monotonic() + end - time.time())
        if settings.seconds <= 0:
            return Outcome()
        machine = copy.copy(self.machine)  # other tasks share the original
        data = machine._training_set(*machine._check_training(self.X, self.y), self.weights)
        return self._score(data, work._replace(settings=settings), ignore_progress)

    def _score(self, data: TrainingSet, work: _Work, progress: Progress) -> Outcome:
        if not self._stores_matrices(data, work):
            return self._score_on_rows(data, work, progress)
        total, count = Outcome(), len(work.kernels)
        for at, values in enumerate(work.kernels):
            shown = part_of(progress, at / count, (at + 1) / count)
            total.add(self._score_on_matrix(data, work, values, shown))
        return total

    def _stores_matrices(self, data: TrainingSet, work: _Work) -> bool:
        """Return whether to compute each matrix once. Otherwise every score computes a part of it.

        A scoring function must get the real rows, a time limit cannot stop a matrix half way, and
        rows far from zero need a centred kernel.
        """
        return (
            work.shares_cache
            and self.space.kernel._is_worth_storing(len(self.y))
            and not callable(self.scoring)
            and work.settings.seconds == math.inf
            and data.gram(self.space.kernel, self.machine._problems(data)[0]).origin is None
        )

    def _score_on_matrix(
        self, data: TrainingSet, work: _Work, values: Point, progress: Progress
    ) -> Outcome:
        """Score the kernel that has these values, as a search on its precomputed matrix."""
        axes = {name: axis for name, axis in self.space.axes.items() if name in _SOLVER_AXES}
        kernel = self.space.kernel_at((*(axis.middle for axis in axes.values()), *values))
        K = kernel._gram(data.X, data.threads).to_array()
        machine = copy.copy(self.machine)
        machine.kernel = "precomputed"
        stored = machine._training_set(*machine._check_training(K, self.y), self.weights)
        cv = replace(self, machine=machine, space=SearchSpace(axes, Precomputed(), None, []), X=K)
        outcome = cv._score_on_rows(stored, work._replace(kernels=[()]), progress)
        scores = {((*at, *values), fold): score for (at, fold), score in outcome.scores.items()}
        return replace(outcome, scores=scores)

    def _score_on_rows(self, data: TrainingSet, work: _Work, progress: Progress) -> Outcome:
        scorer = FoldScorer(self.machine, self.scoring, self.X, self.y, self.score_weights)
        outcome, problems = Outcome(), self.machine._problems(data)
        chunks = _chunks(work.folds, _FOLDS_AT_ONCE)
        for number, folds in enumerate(chunks):
            shown = part_of(progress, number / len(chunks), (number + 1) / len(chunks))
            solved = self._solve(data, problems, work._replace(folds=folds), shown)
            for point, fold, matrix, solutions in solved:
                is_late = work.settings.seconds <= 0  # a scorer may take as long as a fit
                stopped = solutions.unconverged()
                if is_late or any(each.stop in work.abandons for each in stopped):
                    continue
                model = self.space.machine_at(self.machine, point)
                weights = self.folds[fold].trained(data.weights)
                model._keep(data, weights, matrix.kernel, matrix.origin, problems, solutions)
                outcome.scores[point, fold] = scorer(model, weights, self.folds[fold].test)
                outcome.most_steps = max(outcome.most_steps, int(solutions.field("steps").max()))
                outcome.unconverged += [each._replace(values=np.empty(0)) for each in stopped]
        outcome.failure = scorer.failure
        return outcome

    def _solve(
        self, data: TrainingSet, problems: Sequence[DualProblem], work: _Work, progress: Progress
    ) -> Iterator[tuple[Point, int, TrainingGram, DualSolutions]]:
        """Yield each point and fold, with its matrix and its solutions."""
        paths, labels = self._paths(data, work)
        tasks, count = len(paths) * len(problems), len(work.kernels)
        step = 1 if work.shares_cache else math.ceil(_TASKS_PER_THREAD * data.threads / tasks)
        for first in range(0, count, step):
            if work.settings.seconds <= 0:
                return
            kernels = work.kernels[first : first + step]
            points = [(*labels[0][0], *kernel) for kernel in kernels]
            matrices = [data.gram(self.space.kernel_at(each), problems[0]) for each in points]
            shown = part_of(progress, first / count, (first + len(kernels)) / count)
            grams = [matrix.gram for matrix in matrices]
            solved = solve_duals(grams, problems, paths, work.settings, shown)
            for kernel, matrix, stages in zip(kernels, matrices, solved, strict=True):
                for (values, fold), solutions in zip(labels, stages, strict=True):
                    yield (*values, *kernel), fold, matrix, solutions

    def _paths(
        self, data: TrainingSet, work: _Work
    ) -> tuple[list[list[Stage]], list[tuple[Point, int]]]:
        """Return the paths, and each stage's C and epsilon with its fold.

        Each fold has its own path, unless they share a cache. Along a path, C rises in one run for
        each fold and epsilon. A run starts from the first stage of the run before it.
        """
        paths: list[list[Stage]] = []
        labels: list[tuple[Point, int]] = []
        Cs, tolerance = sorted(work.grid["C"]), data.tolerance(self.machine.tol)
        for fold in work.folds:
            trained = self.folds[fold].trained(data.weights)
            row_weights = data.merged.totals(trained) / data.merged.weights
            if not (work.shares_cache and paths):
                paths.append([])
            path = paths[-1]
            for epsilon in work.grid.get("epsilon", [None]):
                parent = len(path) - len(Cs) if path else None
                for C in Cs:
                    path.append(Stage(tolerance, parent, C, row_weights, epsilon))
                    labels.append(((C,) if epsilon is None else (C, epsilon), fold))
                    parent = len(path) - 1
        return paths, labels


def _chunks(folds: Sequence[int], size: int) -> list[Sequence[int]]:
    return [folds[first : first + size] for first in range(0, len(folds), size)]
