"""Preconditioned conjugate gradients for A·x = b, on all the columns of b at once."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from mercer._support.arrays import Floats
from mercer._support.progress import Progress

Operator: TypeAlias = Callable[[Floats], Floats]


class IterativeSolution(NamedTuple):
    x: Floats
    n_iter: int
    residual: float  # the largest ‖b − A·x‖ / ‖b‖ of any column
    converged: bool


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    right: Floats,
    lengths: Floats,
    tol: float,
    max_iter: int,
    progress: Progress,
) -> IterativeSolution:
    """Solve A·x = right. Stop early, unconverged, if A turns out not to be positive definite.

    Each row's residual is measured in units of its entry in `lengths`, the roots of A's diagonal.
    """
    scale = np.abs(right).max(axis=0)
    scale[scale == 0] = 1
    residual, units = right / scale, 1 / lengths[:, None]
    start = _robust_norms(residual * units)
    x, direction, image = np.zeros((3, *right.shape))
    curvature = np.ones(right.shape[1])
    for n_iter in range(max_iter + 1):
        errors = np.linalg.norm(residual * units, axis=0) / start
        active = errors > tol
        if not active.any() or n_iter == max_iter:
            break
        progress(math.log(errors.max()) / math.log(tol) if tol < 1 else 0)
        # The new direction is made conjugate to the last one explicitly. This tolerates rounding
        # errors in the preconditioner.
        guess = precondition(residual[:, active])
        overlap = _dots(guess, image[:, active]) / curvature[active]
        direction[:, active] = guess - overlap * direction[:, active]
        image[:, active] = multiply(direction[:, active])
        curvature[active] = _dots(direction[:, active], image[:, active])
        if not (curvature > 0).all():
            break
        step = np.where(active, _dots(direction, residual) / curvature, 0)
        x += step * direction
        residual -= step * image
    return IterativeSolution(x * scale, n_iter, float(errors.max()), bool(errors.max() <= tol))


def _robust_norms(V: Floats) -> Floats:
    """Return the columns' norms, capped so that one huge entry cannot hide the others' errors."""
    norms = np.linalg.norm(V, axis=0)
    medians = np.array([np.median(v[v > 0]) if v.any() else 1 for v in np.abs(V).T])
    usual = 100 * math.sqrt(len(V)) * medians
    robust: Floats = np.where(norms > 0, np.clip(usual, 1e-6 * norms, norms), 1)
    return robust


def _dots(A: Floats, B: Floats) -> Floats:
    dots: Floats = np.einsum("ij,ij->j", A, B)
    return dots
