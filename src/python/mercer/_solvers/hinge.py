"""The squared hinge, min α·θᵀPθ + Σ w·max(0, 1 − y·(φ·θ + b))², by Newton's method.

A step is ridge on the rows inside the margin, then a line search (Keerthi and DeCoste, 2005). The
sums of those rows are kept, so a step pays only for the rows that enter or leave.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from mercer._arrays import Floats, Indices, batches
from mercer._progress import Progress, part_of
from mercer._solvers.design import Design, Targets
from mercer._solvers.moments import LinearModel, Moments

_LEAST_ALPHA = 1e-14  # as a share of the sums' trace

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


def one_against_rest(
    design: Design,
    labels: Indices,
    positives: Sequence[int],
    weights: Floats,
    settings: HingeSettings,
    progress: Progress,
) -> Iterator[HingeSolution]:
    """Every row starts inside the margin, so the classes share their first sums."""

    def signs_of(rows: Indices) -> Floats:
        return np.where(labels[rows, None] == positives, 1.0, -1.0)

    edges = np.linspace(0, 1, len(positives) + 2)
    everything = design.empty_moments(signs_of, weights)
    design.add_to(everything, signs_of, weights, progress=part_of(progress, 0, edges[1]))
    if settings.alpha < _LEAST_ALPHA * everything.sums.diagonal()[: everything.width].sum():
        warnings.warn(
            "C is so large that the penalty is lost in rounding, and the fit may stop short of the "
            "optimum. Lower C, or scale the features.",
            ConvergenceWarning,
            stacklevel=2,
        )
    penalty = design.basis.penalty(design.threads)
    for column, positive in enumerate(positives):
        problem = _Problem(
            design,
            np.where(labels == positive, np.int8(1), np.int8(-1)),
            weights,
            penalty,
            settings,
        )
        yield problem.solve(
            everything.plus(), signs_of, column, part_of(progress, *edges[column + 1 : column + 3])
        )


class _Problem(NamedTuple):
    design: Design
    signs: NDArray[np.int8]
    weights: Floats
    penalty: Floats
    settings: HingeSettings

    def solve(
        self, sums: Moments, targets: Targets, column: int, progress: Progress
    ) -> HingeSolution:
        alpha, intercept, tol, max_iter = self.settings
        coef, bias = np.zeros(sums.width), 0.0
        slack = np.ones(len(self.signs))  # 1 − y·f
        inside = self.weights > 0
        alphas = np.full(len(sums.origin) - sums.width, alpha)
        for n_iter in range(1, max_iter + 1):
            if inside.any():
                ridge = sums.solve(alphas, self.penalty, intercept=intercept)
                step, bias_step = ridge.coef[:, column] - coef, ridge.intercept[column] - bias
            else:
                step, bias_step = -coef, 0.0
            gain = self.signs * (self.design.times(step[:, None])[:, 0] + bias_step)
            length, promise = self._line_search(coef, step, slack, gain)
            is_exact = np.array_equal(inside, (slack > gain) & (self.weights > 0))
            length = 1 if is_exact else length
            coef, bias = coef + length * step, bias + length * bias_step
            slack -= length * gain
            del gain  # with millions of rows, each such vector counts
            objective = self._product(coef, coef) + self.weights @ np.maximum(slack, 0) ** 2
            if converged := is_exact or promise <= tol * objective:
                break
            progress(1 - 0.7**n_iter)
            now_inside = (slack > 0) & (self.weights > 0)
            # Starting afresh also clears the rounding that taking rows away leaves behind.
            if np.count_nonzero(now_inside) < np.count_nonzero(now_inside != inside):
                sums, inside = sums.emptied(), np.zeros_like(inside)
            self.design.add_to(sums, targets, self.weights * (now_inside & ~inside))
            self.design.add_to(sums, targets, self.weights * (inside & ~now_inside), sign=-1)
            inside = now_inside
        return HingeSolution(
            LinearModel(coef[:, None], np.array([bias])), objective, n_iter, converged
        )

    def _product(self, a: Floats, b: Floats) -> float:
        penalised = self.penalty @ b if self.penalty.ndim == 2 else self.penalty * b
        return self.settings.alpha * float(a @ penalised)

    def _line_search(
        self, coef: Floats, step: Floats, slack: Floats, gain: Floats
    ) -> tuple[float, float]:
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

        vectors = slack, gain, self.weights
        if (promise := -half_slope(0, *vectors)) <= 0:
            return 0, 0
        if half_slope(2, *vectors) <= 0:
            return 2, promise
        return brentq(half_slope, 0, 2, vectors, xtol=1e-14), promise
