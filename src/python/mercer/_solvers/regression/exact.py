"""Exact kernel ridge for many targets, each with its own α.

`RidgeSystem` solves for one α. Many of them share an eigendecomposition instead. If the system is
not positive definite, `singular` takes over.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from mercer._engine.gram import Gram
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.inverses import group_alphas, spectral_inverses, warn_of_least_squares
from mercer._solvers.regression.singular import least_squares
from mercer._solvers.regression.system import (
    RidgeSettings,
    RidgeSolution,
    RidgeSystem,
    require_solvable,
    solver_from,
)
from mercer._support.arrays import Floats, Indices
from mercer._support.progress import Progress, part_of

# Terms of the fitted function may cancel until their rounding is this share of the targets.
_MAX_ROUNDING = 1e-6


class LostDigitsError(ArithmeticError):
    """float64 cannot hold the fitted function as a sum of kernel values."""


class RidgeProblem(NamedTuple):
    """Minimise Σ wᵢ(yᵢ − f(xᵢ))² + α‖f‖² for each column of `targets`, with its own α."""

    targets: Floats
    weights: Floats
    alphas: Floats
    intercept: bool

    def of_rows(self, rows: Indices) -> Self:
        """Return the problem of some distinct rows, given in rising order."""
        if len(rows) == len(self.weights):
            return self
        return self._replace(targets=self.targets[rows], weights=self.weights[rows])


def solve_ridge(
    gram: Gram, problem: RidgeProblem, settings: RidgeSettings, progress: Progress, *, strict: bool
) -> RidgeSolution:
    """Return the dual solution. The weights must be positive.

    If `strict` is set, raise `LostDigitsError` rather than return an inaccurate solution.
    """
    targets, weights, alphas, intercept = problem
    require_solvable(len(weights), settings)
    offset = intercept * np.einsum("i,ij->j", weights / weights.sum(), targets)
    coef, bias, solvers = np.empty(targets.shape), np.empty(len(alphas)), set()
    distinct, groups = group_alphas(alphas)
    room = 0 if settings.solver == "cg" else settings.memory
    shared = spectral_inverses(gram.to_array, distinct, 1 / weights, room, gram.threads)

    def solve_alpha(
        alpha: float, columns: Indices, known: Operator | None, progress: Progress
    ) -> None:
        system = RidgeSystem(
            gram, alpha, settings, intercept=intercept, columns=len(columns), strict=strict
        )
        parts = np.array_split(columns, math.ceil(len(columns) / system.group_size))

        def fill(solve: Callable[[Floats, Progress], RidgeSolution]) -> None:
            for at, some in enumerate(parts):
                centred = targets[:, some] - offset[some]
                found = solve(centred, part_of(progress, at / len(parts), (at + 1) / len(parts)))
                if strict and _has_lost_digits(found.coef, centred, system.diagonal):
                    raise LostDigitsError
                coef[:, some], bias[some] = found.coef, found.intercept
                solvers.add(found.solver)

        if known:
            direct = solver_from(known, len(weights), intercept=intercept)
            return fill(lambda centred, _: RidgeSolution(*direct(centred), "cholesky"))
        with suppress(NotPositiveDefiniteError):
            return fill(lambda centred, part: system.solve(centred, weights, part))
        if strict:
            raise LostDigitsError
        warn_of_least_squares("K + alpha·I", alpha)
        limits = settings.tol, settings.memory
        direct = least_squares(gram, weights, alpha, *limits, intercept=intercept)
        return fill(lambda centred, _: RidgeSolution(*direct(centred), "lstsq"))

    for done, (alpha, columns, known) in enumerate(zip(distinct, groups, shared, strict=True)):
        part = part_of(progress, done / len(distinct), (done + 1) / len(distinct))
        solve_alpha(alpha, columns, known, part)
    return RidgeSolution(coef, bias + offset, max(solvers, key=("cholesky", "cg", "lstsq").index))


def _has_lost_digits(coef: Floats, targets: Floats, diagonal: Floats) -> bool:
    """Return whether the terms of the fitted function cancel by more than float64 can hold."""
    terms = np.sqrt(np.einsum("i,ij,ij->j", diagonal, coef, coef)) * np.sqrt(np.median(diagonal))
    spread = np.sqrt(np.einsum("ij,ij->j", targets, targets) / len(targets))
    return bool((np.finfo(np.float64).eps * terms > _MAX_ROUNDING * spread).any())
