"""The loop: find a step, search along it, move, and stop when no step promises enough."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from scipy.optimize import brentq

from mercer._support.progress import Progress

MAX_STEP = 2.0

# An early step need not be solved closely. It may miss this share of the objective.
_LOOSEST = 1e-2

# A step's promise can be trusted only if the curvature stays about the same along it. Otherwise one
# distant row can hold the function in place while its loss fades.
_MAX_FINAL_CHANGE = 0.5


class NewtonSettings(NamedTuple):
    alpha: float
    intercept: bool
    tol: float  # on the decrease that a step promises, as a share of the objective
    max_iter: int


class Line(NamedTuple):
    """The objective along a step."""

    slope: Callable[[float], float]  # at each length, from 0 to `MAX_STEP`
    objective: float  # at length 0
    is_exact: bool = False  # whether the whole step is known to reach the optimum
    error: float = 0  # the share of the objective that the step's solver may have missed
    change: float = 0  # the most that it changes the logarithm of any row's curvature
    slack: float = 0  # the share of the first slope that may be left at the end of the whole step


class Problem(Protocol):
    """A convex objective, and the function that has been reached so far."""

    def line(self, error: float) -> Line:
        """Find Newton's step, to within this share of the objective, and remember it."""

    def move(self, length: float) -> None:
        """Move this far along the remembered step."""


class Outcome(NamedTuple):
    n_iter: int
    converged: bool


def minimise(
    problem: Problem, settings: NewtonSettings, progress: Progress, *, is_near: bool = False
) -> Outcome:
    """Move the problem's function to the optimum. If it `is_near`, one step may be enough."""
    tol = settings.tol
    allowed = min(tol / 100, _LOOSEST) if is_near else _LOOSEST
    for n_iter in range(1, settings.max_iter + 1):
        slope, objective, is_exact, error, change, slack = problem.line(allowed)
        length, decrease = (1.0, 0.0) if is_exact else _line_search(slope, slack)
        del slope  # It may hold vectors over millions of rows.
        problem.move(length)
        is_small = decrease <= tol * objective and (change <= _MAX_FINAL_CHANGE or length == 0)
        if is_small and min(error, allowed) <= tol:
            return Outcome(n_iter, converged=error <= tol)
        # Near the optimum, the next step promises about the square of this share.
        share = min(decrease / objective, 1) if objective else 0
        allowed = min(max(share**3, tol / 100), _LOOSEST)
        progress(1 - 0.7**n_iter)
    return Outcome(settings.max_iter, converged=False)


def _line_search(slope: Callable[[float], float], slack: float) -> tuple[float, float]:
    """Return the best length of the step, and the decrease that Newton's model predicts."""
    if (decrease := -slope(0) / 2) <= 0:
        return 0, 0
    if slack and abs(slope(1)) <= 2 * slack * decrease:
        return 1, decrease
    if slope(MAX_STEP) <= 0:
        return MAX_STEP, decrease
    # brentq leaves its function in a reference cycle, so that function must not capture `slope`.
    return brentq(lambda length, at: at(length), 0, MAX_STEP, (slope,), xtol=1e-14), decrease
