"""Platt's sigmoids, fitted to decision values from folds that start at the main solution."""

from collections.abc import Sequence

import numpy as np

from mercer._engine import loops
from mercer._engine.dual import DualProblem, DualSolution, Stage
from mercer._support.arrays import Floats, Indices

_FOLDS = 5

# If a class has at least this many distinct rows, a common factor of their counts is treated as a
# weight, and not as copies.
_ROWS_THAT_SHOW_A_FACTOR = 50

# Decision values that differ by less than this many margins differ only by rounding.
_FLAT = 1e-10


def platt_folds(
    members: Sequence[Indices], copies: Indices, tol: float, random: np.random.RandomState | None
) -> list[Stage]:
    """Return stratified folds, as stages that start from the main solution.

    `members` has the merged rows of each class, and `copies` counts each row's separate
    observations. Each class's are dealt to the folds in turn, so a row with many is in all of them.
    """
    held_out = np.zeros((_FOLDS, len(copies)))
    for rows in members:
        rows = rows if random is None else random.permutation(rows)
        counts = copies[rows]
        if len(rows) >= _ROWS_THAT_SHOW_A_FACTOR:
            counts = counts // np.gcd.reduce(counts)
        # A tiny class is never held out: a fold without much of it would say little of the model.
        if counts.sum() >= _FOLDS:
            dealt = (np.cumsum(counts) + np.arange(_FOLDS)[:, None]) // _FOLDS
            held_out[:, rows] = np.diff(dealt, prepend=0) / counts
    return [Stage(tol, 0, row_weights=1 - shares, scores_only=True) for shares in held_out]


def fit_sigmoids(
    problems: Sequence[DualProblem],
    folds: Sequence[Stage],
    fold_solutions: Sequence[Sequence[DualSolution]],
    weights: Floats,
    margins: Floats,
) -> Floats:
    """Return A and B of P(positive | f) = 1 / (1 + exp(A·f + B)) for each problem.

    f is measured in margins. `fold_solutions` is indexed by fold, and then by problem.
    """
    tested = 1 - np.array([fold.row_weights for fold in folds])
    tested[0, ~tested.any(axis=0)] = 1
    tested *= weights

    def fit(problem: DualProblem, margin: float, *solutions: DualSolution) -> tuple[float, float]:
        signed = tested[:, problem.rows] * np.where(problem.upper > 0, 1, -1)
        decisions = np.array([each.values + each.intercept for each in solutions])[signed != 0]
        scale = 1 / margin if np.ptp(decisions) > _FLAT * margin else 0
        return loops.fit_sigmoid(scale * decisions, signed[signed != 0])

    return np.array(list(map(fit, problems, margins, *fold_solutions)))
