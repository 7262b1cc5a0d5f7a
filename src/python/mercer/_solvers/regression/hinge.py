"""The squared hinge, min α·θᵀPθ + Σ w·max(0, 1 − y·(φ·θ + b))², by Newton's method.

A step solves ridge on the rows inside the margin, and then searches along that line (Keerthi and
DeCoste, 2005). The statistics of those rows are kept, so a step pays only for the rows that enter
or leave.

A row's slack is 1 − y·f. Its gain is how much a whole step lowers that slack. The method reaches
the rows only through `Examples` and `Margins`, so they may be in memory or on a cluster.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.scales import typical
from mercer._solvers.linalg.inverses import diagonal_of, times_penalty
from mercer._solvers.regression.design_matrix import BasisExpansion, DesignMatrix
from mercer._solvers.regression.normal_equations import NormalEquations
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import SufficientStatistics
from mercer._support.arrays import Floats, Indices, batches
from mercer._support.progress import Progress, ignore_progress, part_of

Mask: TypeAlias = NDArray[np.bool_]

MAX_STEP = 2.0

# The statistics of all rows take this share of the progress bar.
_FIRST_SHARE = 0.3

# Rounding hides an alpha below this share of the trace that typical features would have.
_LEAST_ALPHA = 1e-14

# A row that outweighs all the ordinary ones by this much is as good as a hard constraint. With more
# weight, its slack would be lost in rounding, and nothing would say on which side it lies.
_MAX_WEIGHT_RATIO = 1e9

_LINE_SEARCH_WIDTH = 128  # This gives batches that stay in cache.


class HingeSolution(NamedTuple):
    model: LinearModel  # with one target
    objective: float
    n_iter: int
    converged: bool


class HingeSettings(NamedTuple):
    alpha: float
    intercept: bool
    tol: float  # on the decrease that a step promises, as a share of the objective
    max_iter: int


class Line(NamedTuple):
    """The loss along a step is Σ weights · max(0, slack − length · gain)², plus a constant."""

    slack: Floats
    gain: Floats
    weights: Floats
    is_exact: bool  # whether the whole step keeps the same rows inside


class Margins(Protocol):
    """The rows' slacks under one function, which starts at zero."""

    def inside_statistics(self) -> SufficientStatistics | None:
        """Return the statistics of the rows inside the margin, if there are any."""

    def line(self, step: LinearModel) -> Line:
        """Return the loss along this step, and remember the step."""

    def move(self, length: float) -> float:
        """Move this far along the remembered step, and return the loss there."""


class Examples(Protocol):
    """The labelled rows."""

    def statistics(self, progress: Progress) -> SufficientStatistics:
        """Return the statistics of all rows, with a target of ±1 for each function."""

    def margins(self, column: int, statistics: SufficientStatistics) -> Margins:
        """Return one function's margins, which may change the given statistics in place."""

    def with_capped_weights(self, origin: Floats, limit: float) -> "Examples":
        """Return the rows with their weights lowered until no w·‖φ − origin‖² is above `limit`."""


@dataclass(frozen=True)
class Signs:
    """Targets of ±1 that are made on demand, with a column for each of the positive labels."""

    labels: Indices
    positives: Sequence[int]

    def __getitem__(self, rows: Indices) -> Floats:
        return np.where(self.labels[rows, None] == self.positives, 1.0, -1.0)


class LabelledRows(NamedTuple):
    """`Examples` in memory."""

    design: DesignMatrix
    signs: Signs
    weights: Floats

    def statistics(self, progress: Progress) -> SufficientStatistics:
        origins = self.design.origins(self.signs, self.weights)
        return self.design.statistics(origins, self.signs, self.weights, progress)

    def margins(self, column: int, statistics: SufficientStatistics) -> Margins:
        return _LocalMargins(self, column, statistics)

    def with_capped_weights(self, origin: Floats, limit: float) -> "LabelledRows":
        weights, design = self.weights.copy(), self.design
        for rows, batch in batches(design.X, design.basis.width):
            shifted = design.basis.block(batch, design.threads) - origin
            with np.errstate(divide="ignore", over="ignore"):
                most = limit / np.einsum("ij,ij->i", shifted, shifted)
            weights[rows] = np.minimum(weights[rows], most)
        return self._replace(weights=weights)

    def gains(self, column: int, models: LinearModel) -> Floats:
        """Return y·f, with a column for each model."""
        values = BasisExpansion(self.design.basis, models)(self.design.X, self.design.threads)
        is_positive = self.signs.labels == self.signs.positives[column]
        values *= (2 * is_positive.view(np.int8) - 1)[:, None]
        return values

    def inside(self, slack: Floats, gain: Floats | float = 0) -> Mask:
        return (slack > gain) & (self.weights > 0)

    def loss(self, slack: Floats) -> float:
        return float(np.einsum("i,i", self.weights, np.maximum(slack, 0) ** 2))

    def exchange(
        self, column: int, statistics: SufficientStatistics, before: Mask, after: Mask
    ) -> SufficientStatistics:
        """Add the rows that enter the margin, and take away those that leave."""
        targets = Signs(self.signs.labels, [self.signs.positives[column]])
        self.design.add_to(statistics, targets, self.weights * (after & ~before))
        return self.design.add_to(statistics, targets, self.weights * (before & ~after), sign=-1)


def should_recompute(inside: int, changed: int) -> bool:
    """Return whether new statistics cost less than an update. They also clear its rounding."""
    return inside < changed


class _LocalMargins:
    def __init__(self, rows: LabelledRows, column: int, statistics: SufficientStatistics) -> None:
        self._rows, self._column, self._statistics = rows, column, statistics
        self._slack = np.ones(len(rows.weights))
        self._summed = rows.inside(self._slack)

    def inside_statistics(self) -> SufficientStatistics | None:
        before, inside = self._summed, self._rows.inside(self._slack)
        if should_recompute(int(np.count_nonzero(inside)), int(np.count_nonzero(inside != before))):
            self._statistics = SufficientStatistics(self._statistics.origins)
            before = np.zeros_like(before)
        self._rows.exchange(self._column, self._statistics, before, inside)
        self._summed = inside
        return self._statistics if inside.any() else None

    def line(self, step: LinearModel) -> Line:
        self._gain = self._rows.gains(self._column, step)[:, 0]
        is_exact = np.array_equal(self._summed, self._rows.inside(self._slack, self._gain))
        return Line(self._slack, self._gain, self._rows.weights, is_exact)

    def move(self, length: float) -> float:
        self._slack -= length * self._gain
        del self._gain  # With millions of rows, each such vector counts.
        return self._rows.loss(self._slack)


def one_against_rest(
    examples: Examples, penalty: Floats, settings: HingeSettings, threads: int, progress: Progress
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
    newton, count = _Newton(penalty, settings, threads), len(statistics.target_origin)
    edges = np.linspace(_FIRST_SHARE, 1, count + 1)
    for column in range(count):
        part = part_of(progress, *edges[column : column + 2])
        solution = newton.solve(examples.margins(column, statistics.of_target(column)), part)
        # Overlapping classes have a solution without the penalty. For separable classes, only the
        # penalty decides the solution.
        if settings.alpha < least_alpha and solution.objective < 1e-6 * statistics.weight:
            warnings.warn(
                "C is so large that the penalty is lost in rounding, and the fit may stop short of "
                "the optimum. Lower C, or scale the features.",
                ConvergenceWarning,
                stacklevel=2,
            )
        yield solution


class _Newton(NamedTuple):
    penalty: Floats
    settings: HingeSettings
    threads: int

    def solve(self, margins: Margins, progress: Progress) -> HingeSolution:
        _, _, tol, max_iter = self.settings
        coef, bias = np.zeros(len(self.penalty)), 0.0
        for n_iter in range(1, max_iter + 1):
            step, bias_step = self._step(margins.inside_statistics(), coef, bias)
            line = margins.line(LinearModel(step[:, None], np.array([bias_step])))
            length, decrease = self._line_search(coef, step, line)
            is_exact = line.is_exact
            del line  # It holds the gains.
            length = 1 if is_exact else length
            coef, bias = coef + length * step, bias + length * bias_step
            objective = self._product(coef, coef) + margins.move(length)
            if converged := is_exact or decrease <= tol * objective:
                break
            progress(1 - 0.7**n_iter)
        model = LinearModel(coef[:, None], np.array([bias]))
        return HingeSolution(model, objective, n_iter, converged)

    def _step(
        self, statistics: SufficientStatistics | None, coef: Floats, bias: float
    ) -> tuple[Floats, float]:
        """Return the step to the ridge solution of the rows inside the margin."""
        if statistics is None:
            return -coef, 0.0
        alphas, intercept = np.array([self.settings.alpha]), self.settings.intercept
        ridge = NormalEquations(
            statistics, alphas, self.penalty, self.threads, intercept=intercept
        ).solve()
        return ridge.coef[:, 0] - coef, ridge.intercept[0] - bias

    def _product(self, a: Floats, b: Floats) -> float:
        """Return α·aᵀ·P·b."""
        penalised = times_penalty(self.penalty, b, self.threads)
        return self.settings.alpha * float(np.einsum("i,i", a, penalised))

    def _line_search(self, coef: Floats, step: Floats, line: Line) -> tuple[float, float]:
        """Return the best length of the step, and the decrease that Newton's model predicts."""
        along, curvature = self._product(coef, step), self._product(step, step)

        # brentq leaves its function in a reference cycle, so the vectors must not be captured.
        def half_slope(length: float, slack: Floats, gain: Floats, weights: Floats) -> float:
            slope = along + length * curvature
            for rows, gains in batches(gain, _LINE_SEARCH_WIDTH):
                inside = np.maximum(slack[rows] - length * gains, 0)
                slope -= float(np.einsum("i,i,i", weights[rows], gains, inside))
            return slope

        vectors = line.slack, line.gain, line.weights
        if (decrease := -half_slope(0, *vectors)) <= 0:
            return 0, 0
        if half_slope(MAX_STEP, *vectors) <= 0:
            return MAX_STEP, decrease
        return brentq(half_slope, 0, MAX_STEP, vectors, xtol=1e-14), decrease
