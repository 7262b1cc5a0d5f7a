"""Search an SVM's parameters where each fold has a matrix of its own, as after an encoder."""

import copy
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from mercer._engine.dual import SolverSettings
from mercer._engine.threads import limit_blas
from mercer._estimators.search import grids
from mercer._estimators.search.folds import Fold, without_test_rows
from mercer._estimators.svm.cv.cross_validation import CrossValidation, Outcome
from mercer._estimators.svm.cv.schedule import Schedule
from mercer._estimators.svm.cv.space import search_space
from mercer._estimators.svm.training_set import TrainingSet
from mercer._support.arrays import Rows
from mercer._support.progress import Progress, part_of, progress_bar
from mercer.kernels._gamma import Sample


class Matrices(Protocol):
    """Yields each fold's rows and targets, with its count of training rows, which come first."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[tuple[Rows, Any, int]]: ...


@dataclass(frozen=True)
class _SeparateFolds(CrossValidation):
    matrices: Matrices

    def run(
        self,
        data: TrainingSet,
        grid: grids.Grid,
        settings: SolverSettings,
        abandons: Collection[str],
        progress: Progress,
    ) -> Outcome:
        total, size = Outcome(), len(self.matrices)
        for at, (X, y, count) in enumerate(self.matrices):
            machine, weights = copy.copy(self.machine), np.ones(len(y))
            X, y = machine._check_training(X, y)
            own = machine._training_set(X, y, None)
            test = np.arange(count, len(y))
            folds = [Fold(test, absent=test, repeated=test[:0])]
            if self.space.axes["C"].is_automatic and own.is_regression:
                far = grids.far_rows(self.space.kernel, Sample.unweighted(X), own.threads)
                folds = without_test_rows(folds, np.arange(len(y))[far], weights)
            cv = CrossValidation(machine, self.space, self.scoring, X, y, weights, None, folds)
            shown = part_of(progress, at / size, (at + 1) / size)
            outcome = cv.run(own, grid, settings, abandons, shown)
            scores = {(point, at): score for (point, _), score in outcome.scores.items()}
            total.add(replace(outcome, scores=scores))
        return total


def search_separate_folds(search: Any, X: Rows, y: Any, matrices: Matrices) -> tuple[Any, float]:
    """Return the best machine of an `SVCCV` or `SVRCV`, fitted on X and y, and its mean score."""
    machine = search._machine()
    X, y = machine._check_training(X, y)
    data = machine._training_set(X, y, None)
    space = search_space(machine, data, search.Cs, search.gammas, getattr(search, "epsilons", None))
    folds: Any = range(len(matrices))  # A schedule only counts them.
    cv = _SeparateFolds(
        machine, space, search.scoring, X, y, np.ones(len(y)), None, folds, matrices
    )
    with limit_blas(search.n_jobs), progress_bar("Tuning", search.verbose) as progress:
        schedule = Schedule(cv, data, search._settings(len(y)), progress)
        best, model = schedule.run()
    schedule.report_problems()
    return model, float(schedule.points.scores[best].mean())
