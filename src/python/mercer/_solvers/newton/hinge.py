"""The squared hinge, min α·θᵀPθ + Σ w·max(0, 1 − y·(φ·θ + b))².

Its curvature is the same on all rows inside the margin, and zero outside. So a step solves ridge on
the rows inside (Keerthi and DeCoste, 2005). The statistics of those rows are kept, and a step pays
only for the rows that enter or leave.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.scales import typical
from mercer._solvers.linalg.inverses import diagonal_of
from mercer._solvers.newton.examples import Examples, Margins
from mercer._solvers.newton.linear import LinearProblem, LinearSolution
from mercer._solvers.newton.loop import Line, NewtonSettings, minimise
from mercer._solvers.regression.outliers import LinearModel
from mercer._support.arrays import Floats, batches
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer._support.warnings import warn

# The statistics of all rows take this share of the progress bar.
_FIRST_SHARE = 0.3

# Rounding hides an alpha below this share of the trace that typical features would have.
_LEAST_ALPHA = 1e-14

# A row that outweighs all the ordinary ones by this much is as good as a hard constraint. With more
# weight, its slack would be lost in rounding, and nothing would say on which side it lies.
_MAX_WEIGHT_RATIO = 1e9

_LINE_SEARCH_WIDTH = 128  # This gives batches that stay in cache.


class HingeSolution(NamedTuple):
    solution: LinearSolution  # with one function
    objective: float


def one_against_rest(
    examples: Examples, penalty: Floats, settings: NewtonSettings, threads: int, progress: Progress
) -> Iterator[HingeSolution]:
    """Yield the solution for each class against the rest."""
    # Every row starts inside the margin, so the classes share their first statistics.
    statistics = examples.statistics(part_of(progress, 0, _FIRST_SHARE))
    squares = statistics.centred_squares()
    limit = _MAX_WEIGHT_RATIO * (squares.sum() + settings.alpha * diagonal_of(penalty).sum())
    if (statistics.outlier_sizes() > limit).any():
        examples = examples.with_capped_weights(statistics.feature_origin, limit)
        statistics = examples.statistics(ignore_progress)
    least_alpha = _LEAST_ALPHA * len(squares) * typical(squares / diagonal_of(penalty))
    count = len(statistics.target_origin)
    edges = np.linspace(_FIRST_SHARE, 1, count + 1)
    for column in range(count):
        margins = examples.margins(column, statistics.of_target(column))
        problem = _Hinge(margins, statistics.weight, penalty, settings, threads)
        outcome = minimise(problem, settings, part_of(progress, *edges[column : column + 2]))
        found = HingeSolution(LinearSolution(problem.model, outcome), problem.objective)
        del margins, problem  # They hold a vector over the rows.
        # Overlapping classes have a solution without the penalty. For separable classes, only the
        # penalty decides the solution.
        if settings.alpha < least_alpha and found.objective < 1e-6 * statistics.weight:
            warn(
                "C is so large that the penalty is lost in rounding, and the fit may stop short of "
                "the optimum. Lower C, or scale the features.",
                ConvergenceWarning,
            )
        yield found


class _Hinge(LinearProblem):
    def __init__(
        self,
        margins: Margins,
        weight: float,
        penalty: Floats,
        settings: NewtonSettings,
        threads: int,
    ) -> None:
        super().__init__(1, penalty, settings, threads)
        self._margins, self.objective = margins, weight  # At first, every slack is 1.

    def line(self, error: float) -> Line:
        if (statistics := self._margins.inside_statistics()) is None:
            self.step = LinearModel(-self.model.coef, np.zeros(1))
        else:
            self.step = self.step_to_ridge(statistics)
        slack, gain, weights, is_exact = self._margins.line(self.step)
        of_penalty = self.penalty_slope()

        def slope(length: float) -> float:
            total = of_penalty(length)
            for rows, gains in batches(gain, _LINE_SEARCH_WIDTH):
                inside = np.maximum(slack[rows] - length * gains, 0)
                total -= 2 * float(np.einsum("i,i,i", weights[rows], gains, inside))
            return total

        return Line(slope, self.objective, is_exact)

    def move(self, length: float) -> None:
        super().move(length)
        self.objective = self.penalty_value() + self._margins.move(length)
