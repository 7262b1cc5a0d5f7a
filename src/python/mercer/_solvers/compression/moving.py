"""Two ways to move centres.

Variable projection (Golub and Pereyra, 1973) solves for the weights at every step, so it is not
slowed by their poor conditioning. It needs a squared error. Adam takes any loss, so it can spend
all the centres on the few class scores that decide each row's label.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from mercer._engine import linalg
from mercer._engine.threads import serial_blas
from mercer._solvers.adam import Adam
from mercer._solvers.compression.positions import Positions
from mercer._solvers.compression.problem import Centres, Examples, Fit, Focus
from mercer._solvers.compression.refit import LeastSquares
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats
from mercer._support.progress import Progress

# The search ends once this many steps have not lowered the error on other rows by this factor.
_PATIENCE, _IMPROVEMENT = 12, 0.97

BATCH_ROWS = 256
_MOMENTA, _WARM_UP_STEPS = (0.9, 0.99), 30
# The sizes of Adam's steps. That of the weights is a share of their typical size.
_SHIFT_STEP, _WEIGHT_STEP = 0.06, 0.1


class _Finished(Exception):
    """The objective raises this to end SciPy's search early."""


def project(
    positions: Positions,
    examples: Examples,
    checks: Examples,
    ridge: float,
    steps: int,
    progress: Progress,
    threads: int,
) -> Centres:
    """Minimise the squared error by L-BFGS. Return the centres that did best on `checks`."""
    X, _, weights = examples
    errors: list[float] = []
    best = positions.centres(np.zeros(positions.size))

    def objective(shifts: Floats) -> tuple[float, Floats]:
        nonlocal best
        system = LeastSquares(positions.centres(shifts), examples, threads)
        fit = system.solve(ridge)
        errors.append(fit.squared_error(checks, threads))
        best = fit.centres if errors[-1] <= min(errors) else best
        progress(len(errors) / steps)
        residuals = system.residuals(fit)
        by_values = residuals * weights[:, None]
        loss = float(np.sum(by_values * residuals) + ridge * np.sum(fit.coef**2))
        is_stuck = min(errors[-_PATIENCE:]) > _IMPROVEMENT * min(errors[:-_PATIENCE] or [math.inf])
        if len(errors) >= steps or is_stuck or not 0 < loss < math.inf:
            raise _Finished
        # The weights are optimal, so their own change adds nothing to the slopes.
        return math.log(loss) / 2, positions.slopes(fit.centres, X, by_values, fit.coef) / loss

    with serial_blas(), suppress(_Finished, NotPositiveDefiniteError):
        minimize(objective, np.zeros(positions.size), jac=True, method="L-BFGS-B")
    return best


def descend(
    positions: Positions,
    start: Fit,
    examples: Examples,
    focus: Focus,
    steps: int,
    random: np.random.Generator,
    progress: Progress,
    threads: int,
) -> Fit:
    """Move the centres and their weights together by Adam, for the ranking of the outputs."""
    shifts, coef, intercept = np.zeros(positions.size), start.coef.copy(), start.intercept.copy()
    widths, moves = positions.split(shifts)
    weight_step = _WEIGHT_STEP * math.sqrt(np.mean(coef**2))
    parameters = (widths[:, None], moves, coef, intercept[:, None])
    sizes = (_SHIFT_STEP, _SHIFT_STEP, weight_step, _WEIGHT_STEP * focus.width / 5)
    adams = [Adam(*_MOMENTA, 1e-30) for _ in parameters]
    ends = examples.weights.cumsum()
    for step in range(steps):
        rows = np.searchsorted(ends, ends[-1] * random.random(BATCH_ROWS))
        (X, wanted, _), centres = examples.take(rows), positions.centres(shifts)
        K = centres.gram(X, threads).to_array()
        by_values = focus.ranking_slopes(linalg.matmul(K, coef, threads) + intercept, wanted)
        by_widths, by_moves = positions.split(positions.slopes(centres, X, by_values, coef))
        by_coef, by_intercept = linalg.matmul(K.T, by_values, threads), by_values.sum(axis=0)
        gradient = (by_widths[:, None], by_moves, by_coef, by_intercept[:, None])
        schedule = min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
        for values, slopes, adam, size in zip(parameters, gradient, adams, sizes, strict=True):
            # A centre's entries share one step size, so it moves along its gradient.
            squares = np.einsum("ij,ij->i", slopes, slopes)[:, None] / slopes.shape[1]
            values -= adam.step(slopes, squares, size, schedule)
        progress((step + 1) / steps)
    return Fit(positions.centres(shifts), coef, intercept)
