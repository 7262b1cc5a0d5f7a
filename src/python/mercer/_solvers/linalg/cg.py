"""Preconditioned conjugate gradients for A·x = b, on all the columns of b at once.

The steps update the residual, which therefore drifts from b − A·x. So the true residual replaces it
from time to time, and always before a column counts as solved (van der Vorst and Ye, 2000). That
lets the steps use a fast, rough product with A, as long as each replacement shows progress.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import Floats
from mercer._support.progress import Progress

Operator: TypeAlias = Callable[[Floats], Floats]
Flags: TypeAlias = NDArray[np.bool_]

# With rough products, the residual is replaced each time that it has fallen by this factor.
_ROUGH_FALL = 1e-3

# The steps aim this far below the tolerance, so that a small drift does not cost another check.
_MARGIN = 0.9

# Between two replacements, the true residual must fall by this factor. If it does not, the products
# are too rough. If they were accurate already, their rounding errors are all that is left.
_LEAST_FALL = 0.3

# A residual that rounding keeps above the tolerance is still accepted if it is below this.
_MAX_ROUNDING = 1e-6

# The first steps say little about the pace, so it is judged only after this share of the patience.
_TRIAL_SHARE = 0.2


def _unchanged(V: Floats) -> Floats:
    return V


def robust_norms(V: Floats) -> Floats:
    """Return the columns' norms, capped so that one huge entry cannot hide the others' errors."""
    norms = np.linalg.norm(V, axis=0)
    medians = np.array([np.median(v[v > 0]) if v.any() else 1 for v in np.abs(V).T])
    usual = 100 * math.sqrt(len(V)) * medians
    robust: Floats = np.where(norms > 0, np.clip(usual, 1e-6 * norms, norms), 1)
    return robust


def plain_norms(V: Floats) -> Floats:
    """Return the columns' norms, with 1 in place of 0."""
    norms = np.linalg.norm(V, axis=0)
    return np.where(norms > 0, norms, 1)


class LinearSystem(NamedTuple):
    """A symmetric positive definite A, as conjugate gradients see it."""

    multiply: Operator
    precondition: Operator
    lengths: Floats  # the roots of A's diagonal, in units of which each row's residual is measured
    multiply_roughly: Operator | None = None
    # If x has a constraint, `precondition` must keep to it, and this removes the part of a residual
    # that the constraint's multiplier takes up.
    project: Operator = _unchanged
    norms: Operator = robust_norms  # of b, to which the tolerance is relative


class IterativeSolution(NamedTuple):
    x: Floats
    remainder: Floats  # b − A·x
    n_iter: int
    residual: float  # the largest ‖b − A·x‖ / ‖b‖ of any column
    converged: bool
    broke_down: bool  # A turned out not to be positive definite.


def conjugate_gradients(
    system: LinearSystem,
    right: Floats,
    tol: float,
    max_iter: int,
    progress: Progress,
    start: Floats | None = None,
    patience: float = math.inf,
) -> IterativeSolution:
    """Solve A·x = right, from zero or from `start`.

    It gives up early if, at the pace so far, it would need over `patience` further steps.
    """
    scale = np.abs(right).max(axis=0)
    scale[scale == 0] = 1
    state = _Iteration(system, right / scale)
    if start is not None:
        state.start_from(start / scale)
    errors, rough = state.errors(), system.multiply_roughly
    unsolved, first, n_iter, broke_down = errors > tol, errors.max(), 0, False
    done = 0.0  # the share of the digits that has been gained
    while unsolved.any() and n_iter < max_iter and not broke_down:
        goals = np.maximum(_MARGIN * tol, _ROUGH_FALL * errors if rough else 0)
        while (active := unsolved & (state.errors() > goals)).any() and n_iter < max_iter:
            share = np.log(state.errors().max() / first) / np.log(tol / first)
            progress(done := float(np.clip(share, done, 1)))
            if n_iter > _TRIAL_SHARE * patience and n_iter * (1 - done) > patience * done:
                max_iter = n_iter
                break
            if broke_down := not state.step(active, rough or system.multiply):
                break
            n_iter += 1
        state.replace_residual(unsolved)
        before, errors = errors, state.errors()
        unsolved &= errors > tol
        stalled = unsolved & (errors > _LEAST_FALL * before)
        if rough and (broke_down or stalled.any()):
            rough, broke_down = None, False
            state.restart(unsolved)
        elif n_iter < max_iter and not broke_down:
            unsolved &= ~stalled
    residual = float(errors.max())
    converged = not unsolved.any() and residual <= max(tol, _MAX_ROUNDING)
    broke_down = not converged and (broke_down or not math.isfinite(residual))
    x, remainder = state.x * scale, state.remainder * scale
    return IterativeSolution(x, remainder, n_iter, residual, converged, broke_down)


class _Iteration:
    """The vectors of the method. `remainder` is b − A·x, as of each column's last replacement."""

    def __init__(self, system: LinearSystem, right: Floats) -> None:
        self._system, self._right, self._units = system, right, 1 / system.lengths[:, None]
        self.x, self.remainder = np.zeros(right.shape), right.copy()
        self._residual = system.project(right.copy())
        self._direction, self._image = np.zeros((2, *right.shape))
        self._curvature = np.ones(right.shape[1])
        self._sizes = system.norms(self._residual * self._units)

    def errors(self) -> Floats:
        """Return each column's relative residual."""
        return np.asarray(np.linalg.norm(self._residual * self._units, axis=0) / self._sizes)

    def start_from(self, x: Floats) -> None:
        """Start from x, except in the columns whose solution is zero."""
        columns = np.asarray(self._residual.any(axis=0))
        self.x[:, columns] = x[:, columns]
        self.replace_residual(columns)

    def step(self, active: Flags, multiply: Operator) -> bool:
        """Take one step in these columns. Return False instead if A is not positive definite."""
        # The new direction is made conjugate to the last one explicitly. This tolerates rounding
        # errors in the preconditioner, and the replacements of the residual.
        direction = self._system.precondition(self._residual[:, active])
        overlap = _dots(direction, self._image[:, active]) / self._curvature[active]
        direction = direction - overlap * self._direction[:, active]
        image = self._system.project(multiply(direction))
        if not ((curvature := _dots(direction, image)) > 0).all():
            return False
        step = _dots(direction, self._residual[:, active]) / curvature
        self.x[:, active] += step * direction
        self._residual[:, active] -= step * image
        self._direction[:, active], self._image[:, active] = direction, image
        self._curvature[active] = curvature
        return True

    def replace_residual(self, columns: Flags) -> None:
        expected = self.errors()
        if columns.any():
            image = self._system.multiply(self.x[:, columns])
            self.remainder[:, columns] = self._right[:, columns] - image
            self._residual[:, columns] = self._system.project(self.remainder[:, columns])
        self.restart(self.errors() > 2 * expected)

    def restart(self, columns: Flags) -> None:
        """Forget the last direction, which was made for another residual."""
        self._image[:, columns] = 0


def _dots(A: Floats, B: Floats) -> Floats:
    dots: Floats = np.einsum("ij,ij->j", A, B)
    return dots
