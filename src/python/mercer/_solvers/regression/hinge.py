"""The squared hinge, min α·θᵀPθ + Σ w·max(0, 1 − y·(φ·θ + b))², by Newton's method.

A step is ridge on the rows inside the margin, then a line search (Keerthi and DeCoste, 2005). The
sums of those rows are kept, so a step pays only for the rows that enter or leave.

The slack of a row is 1 − y·f, and its gain is what a whole step takes from that. The method reaches
the rows only through `Examples` and `Margins`, so they may be in memory or on a cluster.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.scales import typical
from mercer._solvers.linalg.inverses import diagonal_of, times_penalty
from mercer._solvers.regression.design_matrix import DesignMatrix
from mercer._solvers.regression.statistics import LinearModel, SufficientStatistics
from mercer._support.arrays import Floats, Indices, batches
from mercer._support.progress import Progress, part_of, unshown

Mask: TypeAlias = NDArray[np.bool_]

LONGEST_STEP = 2.0

_FIRST_SHARE = 0.3  # of the progress, for the sums of all rows

_LEAST_ALPHA = 1e-14  # as a share of the sums' trace, if every feature were a typical one

# A row that outweighs all the ordinary ones by this much is as good as a hard constraint. With more
# weight, its slack would be lost in rounding, and nothing would say on which side it lies.
_STIFFEST = 1e9

_LINE_SEARCH_WIDTH = 128  # gives batches that stay in cache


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
    """Where the rows stand towards one function, which starts at zero."""

    def inside_sums(self) -> SufficientStatistics | None:
        """Of the rows inside the margin, if there are any."""

    def aim(self, step: LinearModel) -> Line: ...

    def move(self, length: float) -> float:
        """Goes along the step that was aimed at, and returns the loss there."""


class Examples(Protocol):
    def sums(self, progress: Progress) -> SufficientStatistics:
        """Of all rows, with a target of ±1 for each function."""

    def margins(self, column: int, sums: SufficientStatistics) -> Margins:
        """Of one function. It may change the sums, which are those of all rows for it."""

    def softened(self, origin: Floats, limit: float) -> "Examples":
        """With the weights lowered until no w·‖φ − origin‖² is above `limit`."""


class LabelledRows(NamedTuple):
    """`Examples` in memory."""

    design: DesignMatrix
    labels: Indices
    positives: Sequence[int]
    weights: Floats

    def targets(self, rows: Indices) -> Floats:
        return np.where(self.labels[rows, None] == self.positives, 1.0, -1.0)

    def sums(self, progress: Progress) -> SufficientStatistics:
        empty = self.design.empty_moments(self.targets, self.weights)
        return self.design.add_to(empty, self.targets, self.weights, progress=progress)

    def margins(self, column: int, sums: SufficientStatistics) -> Margins:
        return _KeptMargins(self, column, sums)

    def softened(self, origin: Floats, limit: float) -> "LabelledRows":
        weights, design = self.weights.copy(), self.design
        for rows, batch in batches(design.X, design.basis.width):
            shifted = design.basis.block(batch, design.threads) - origin
            with np.errstate(divide="ignore", over="ignore"):
                most = limit / np.einsum("ij,ij->i", shifted, shifted)
            weights[rows] = np.minimum(weights[rows], most)
        return self._replace(weights=weights)

    def gains(self, column: int, models: LinearModel) -> Floats:
        """y·f, with a column for each model."""
        values = self.design.times(models.coef)
        values += models.intercept
        signs: NDArray[np.int8] = 2 * (self.labels == self.positives[column]).view(np.int8) - 1
        values *= signs[:, None]
        return values

    def inside(self, slack: Floats, gain: Floats | float = 0) -> Mask:
        return (slack > gain) & (self.weights > 0)

    def loss(self, slack: Floats) -> float:
        return float(np.einsum("i,i", self.weights, np.maximum(slack, 0) ** 2))

    def exchange(
        self, column: int, sums: SufficientStatistics, before: Mask, after: Mask
    ) -> SufficientStatistics:
        """Adds the rows that enter, and takes away those that leave."""
        targets = self._replace(positives=[self.positives[column]]).targets
        self.design.add_to(sums, targets, self.weights * (after & ~before))
        return self.design.add_to(sums, targets, self.weights * (before & ~after), sign=-1)


def starts_afresh(inside: int, changed: int) -> bool:
    """That is then cheaper, and clears the rounding that taking rows away leaves behind."""
    return inside < changed


class _KeptMargins:
    def __init__(self, rows: LabelledRows, column: int, sums: SufficientStatistics) -> None:
        self._rows, self._column, self._sums = rows, column, sums
        self._slack = np.ones(len(rows.weights))
        self._summed = rows.inside(self._slack)

    def inside_sums(self) -> SufficientStatistics | None:
        before, inside = self._summed, self._rows.inside(self._slack)
        if starts_afresh(int(np.count_nonzero(inside)), int(np.count_nonzero(inside != before))):
            self._sums, before = self._sums.emptied(), np.zeros_like(before)
        self._rows.exchange(self._column, self._sums, before, inside)
        self._summed = inside
        return self._sums if inside.any() else None

    def aim(self, step: LinearModel) -> Line:
        self._gain = self._rows.gains(self._column, step)[:, 0]
        is_exact = np.array_equal(self._summed, self._rows.inside(self._slack, self._gain))
        return Line(self._slack, self._gain, self._rows.weights, is_exact)

    def move(self, length: float) -> float:
        self._slack -= length * self._gain
        del self._gain  # with millions of rows, each such vector counts
        return self._rows.loss(self._slack)


def one_against_rest(
    examples: Examples, penalty: Floats, settings: HingeSettings, threads: int, progress: Progress
) -> Iterator[HingeSolution]:
    """Every row starts inside the margin, so the classes share their first sums."""
    everything = examples.sums(part_of(progress, 0, _FIRST_SHARE))
    squares = everything.typical_squares()
    limit = _STIFFEST * (squares.sum() + settings.alpha * diagonal_of(penalty).sum())
    if (everything.far_sizes() > limit).any():
        examples = examples.softened(everything.feature_origin, limit)
        everything = examples.sums(unshown)
    is_faint = settings.alpha < _LEAST_ALPHA * len(squares) * typical(
        squares / diagonal_of(penalty)
    )
    newton, count = _Newton(penalty, settings, threads), len(everything.target_origin)
    edges = np.linspace(_FIRST_SHARE, 1, count + 1)
    for column in range(count):
        part = part_of(progress, *edges[column : column + 2])
        solution = newton.solve(examples.margins(column, everything.of_target(column)), part)
        # Classes that overlap need no penalty. Separable ones have nothing else to decide by.
        if is_faint and solution.objective < 1e-6 * everything.weight:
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
            step, bias_step = self._step(margins.inside_sums(), coef, bias)
            line = margins.aim(LinearModel(step[:, None], np.array([bias_step])))
            length, promise = self._line_search(coef, step, line)
            is_exact = line.is_exact
            del line  # it holds the gains
            length = 1 if is_exact else length
            coef, bias = coef + length * step, bias + length * bias_step
            objective = self._product(coef, coef) + margins.move(length)
            if converged := is_exact or promise <= tol * objective:
                break
            progress(1 - 0.7**n_iter)
        return HingeSolution(
            LinearModel(coef[:, None], np.array([bias])), objective, n_iter, converged
        )

    def _step(
        self, sums: SufficientStatistics | None, coef: Floats, bias: float
    ) -> tuple[Floats, float]:
        if sums is None:
            return -coef, 0.0
        alpha, intercept, _, _ = self.settings
        ridge = sums.solve(np.array([alpha]), self.penalty, self.threads, intercept=intercept)
        return ridge.coef[:, 0] - coef, ridge.intercept[0] - bias

    def _product(self, a: Floats, b: Floats) -> float:
        penalised = times_penalty(self.penalty, b, self.threads)
        return self.settings.alpha * float(np.einsum("i,i", a, penalised))

    def _line_search(self, coef: Floats, step: Floats, line: Line) -> tuple[float, float]:
        """The best length of the step, and the decrease that Newton's model promises."""
        along, bend = self._product(coef, step), self._product(step, step)

        # brentq leaves its function in a reference cycle, so the vectors must not be captured.
        def half_slope(length: float, slack: Floats, gain: Floats, weights: Floats) -> float:
            pull = sum(
                np.einsum(
                    "i,i,i", weights[rows], gains, np.maximum(slack[rows] - length * gains, 0)
                )
                for rows, gains in batches(gain, _LINE_SEARCH_WIDTH)
            )
            return along + length * bend - float(pull)

        vectors = line.slack, line.gain, line.weights
        if (promise := -half_slope(0, *vectors)) <= 0:
            return 0, 0
        if half_slope(LONGEST_STEP, *vectors) <= 0:
            return LONGEST_STEP, promise
        return brentq(half_slope, 0, LONGEST_STEP, vectors, xtol=1e-14), promise
