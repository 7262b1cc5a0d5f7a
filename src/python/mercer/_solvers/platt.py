"""Platt's sigmoids, fitted to decision values from folds that start at the main solution."""

from collections.abc import Sequence

import numpy as np

from mercer._arrays import Floats, Indices
from mercer._native import core
from mercer._solvers.dual import DualProblem, DualSolution, Stage

_FOLDS = 5

# In margins. A sigmoid's two numbers average over far larger noise than this.
_FOLD_TOLERANCE = 0.2


def platt_folds(labels: Indices, tol: float, random: np.random.RandomState | None) -> list[Stage]:
    """Stratified folds of rows that are sorted by label, as stages to follow the main one."""
    order = np.arange(len(labels))
    if random is not None:
        order = np.lexsort((random.random_sample(len(labels)), labels))
    fold_of = (order - np.searchsorted(labels, labels)) % _FOLDS
    # A fold without a large share of a class would say little about the whole model.
    stays = np.bincount(labels)[labels] < _FOLDS
    return [
        Stage(max(tol, _FOLD_TOLERANCE), 0, shares=((fold_of != fold) | stays) * 1.0, is_draft=True)
        for fold in range(_FOLDS)
    ]


def fit_sigmoids(
    problems: Sequence[DualProblem],
    folds: Sequence[Stage],
    drafts: Sequence[Sequence[DualSolution]],
    weights: Floats,
) -> Floats:
    """For each problem, A and B of P(positive | f) = 1 / (1 + exp(A·f + B)).

    `drafts` is indexed by fold, and then by problem.
    """
    fold_of = np.array([fold.shares for fold in folds]).argmin(axis=0)

    def fit(problem: DualProblem, *solutions: DualSolution) -> tuple[float, float]:
        by_fold = [solution.values + solution.intercept for solution in solutions]
        held_out = np.choose(fold_of[problem.rows], by_fold)
        signs = np.where(problem.upper > 0, 1, -1)
        return core.fit_sigmoid(held_out, signs * weights[problem.rows])

    return np.array(list(map(fit, problems, *drafts)))
