"""Kernel ridge as the system (K + diag(α / w))·c + b = y, with Σc = 0 if there is a b.

It tries the methods that fit in memory, from the fastest to the most reliable: conjugate gradients
while they promise to win, a float32 Cholesky factor with refinement, a float64 factor, and
conjugate gradients to the end.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.gram import Gram
from mercer._engine.near import NearGram
from mercer._solvers.linalg.cg import (
    IterativeSolution,
    LinearSystem,
    Operator,
    conjugate_gradients,
    plain_norms,
    robust_norms,
)
from mercer._solvers.linalg.cholesky import Cholesky, NotPositiveDefiniteError, factor_entries
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._solvers.linalg.preconditioner import Preconditioners
from mercer._solvers.linalg.products import ROUGH_ERROR, fastest_form, ridge_product
from mercer._support.arrays import Floats
from mercer._support.memory import require_memory
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer._support.warnings import warn

# A float32 factor takes half the time and memory, and conjugate gradients on the float64 matrix
# then reach this residual in a few steps.
_REFINED_RESIDUAL = 1e-11
_MAX_REFINEMENTS = 20

# An entry's cost is its number of multiply-adds in a product with K. Each target adds to it, and in
# a step of conjugate gradients, so does the preconditioner.
_COLUMN_COST = 4
_PRECONDITIONER_COST = 30
# With this many rows for each unit of cost, a float32 factor saves more than its refinement takes.
_ROWS_PER_COST = 60
# With this many rows for each unit of cost, the factorisation takes as long as one step.
_ROWS_PER_CG_STEP = 2

# Conjugate gradients go first if the factor takes longer than a usual run, with its preconditioner.
# A run is much shorter if the preconditioner is cheap.
_USUAL_CG_STEPS = 90
_FEW_CG_STEPS = 40
_MAX_CG_STEPS = 2000
_APPROXIMATE_SPEED_UP = 3  # An approximate solution takes this many times fewer steps.
_CG_VECTORS = 16

# The products that check a residual may leave out this share of the tolerance.
_SKIPPED_SHARE = 0.01

# Targets are solved in groups. With a group of this size, computing the kernel's entries is already
# a small part of the time.
_MAX_GROUP = 256

# This is the usual share of each solver's time that goes on its factor or its preconditioner.
_PREPARATION = {"cholesky": 0.9, "cg": 0.4}

_ALTERNATIVE = "LowRankRidge with Nystroem features"


class RidgeSettings(NamedTuple):
    solver: str  # "auto", "cholesky" or "cg"
    tol: float
    memory: float  # in bytes
    patience: float = math.inf  # conjugate gradients give up if this many steps seem to remain


class RidgeSolution(NamedTuple):
    coef: Floats  # rows × targets
    intercept: Floats
    solver: str


class Approximation(NamedTuple):
    coef: Floats
    intercept: Floats
    sums: Floats  # K·c
    is_accurate: bool  # whether it reached its tolerance


class _Method(NamedTuple):
    solver: str
    single: bool
    steps: int | None  # The next method takes over after this many. The last one has `None`.
    patience: float = math.inf  # It takes over sooner if this many steps still seem to be needed.


def require_solvable(size: int, settings: RidgeSettings) -> None:
    """Raise `TooLargeError` if even the smallest form of the solver does not fit in memory."""
    if settings.solver == "cholesky":
        _require_factor(size, 4, settings.memory)
    elif settings.solver == "cg" or 4 * factor_entries(size) > settings.memory:
        _require_vectors(size, 1, settings.memory)


def _require_factor(size: int, itemsize: int, memory: float) -> None:
    what, needed = f'solver="cholesky" on {size:,} rows', itemsize * factor_entries(size)
    require_memory(needed, memory, what, f'Use solver="cg", or {_ALTERNATIVE}.')


def _require_vectors(size: int, columns: int, memory: float) -> int:
    """Return the bytes that conjugate gradients need, if there is room for them."""
    needed = 8 * size * _CG_VECTORS * columns
    require_memory(needed, memory, f'solver="cg" on {size:,} rows', f"Use {_ALTERNATIVE}.")
    return needed


def solver_from(
    inverse: Operator, size: int, *, intercept: bool
) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Return the function from targets to c and b, given the inverse of K + diag(α / w)."""
    if not intercept:
        return lambda targets: (inverse(targets), np.zeros(targets.shape[1]))
    of_ones = inverse(np.ones((size, 1)))

    def solve(targets: Floats) -> tuple[Floats, Floats]:
        of_targets = inverse(targets)
        bias = of_targets.sum(axis=0) / of_ones.sum()
        return of_targets - of_ones * bias, bias

    return solve


class RidgeSystem:
    """Solves ridge on one Gram matrix, for any targets and weights.

    It keeps its factor or preconditioner until the weights change. What does not depend on them,
    such as the rows' neighbours, is found only once. `columns` is the number of targets that will
    share their weights, and `solve` takes up to `group_size` of them at a time.

    If conjugate gradients do not reach the tolerance, they warn, or they fail if `strict` is set.
    """

    def __init__(
        self,
        gram: Gram,
        alpha: float,
        settings: RidgeSettings,
        *,
        intercept: bool,
        columns: int = 1,
        strict: bool = False,
    ) -> None:
        size, memory = gram.shape[0], settings.memory
        require_solvable(size, settings)
        self._gram, self._alpha, self._settings = gram, alpha, settings
        self._intercept, self._columns, self._strict = intercept, columns, strict
        self.diagonal, self._ridge = np.abs(gram.diagonal()), np.empty(0)
        self._methods: list[_Method] = []
        # This is the inverse, or an approximate one, of the first of those methods.
        self._inverse: Callable[[Floats], tuple[Floats, Floats]] | None = None
        factors = [factor_entries(size) * each for each in (8, 4) if settings.solver != "cg"]
        spare = min([memory / 2, *(memory - each for each in factors if each <= memory)])
        self.group_size = min(max(int(spare / (8 * size * _CG_VECTORS)), 1), _MAX_GROUP, columns)

    def solve(self, targets: Floats, weights: Floats, progress: Progress) -> RidgeSolution:
        """Minimise Σ wᵢ(yᵢ − f(xᵢ))² + α‖f‖² for each column of targets, with positive weights.

        If the system is singular or indefinite, raise `NotPositiveDefiniteError`.
        """
        found, solver = self._solve(targets, weights, None, None, progress)
        return RidgeSolution(found.coef, found.intercept, solver)

    def approximate(
        self,
        targets: Floats,
        weights: Floats,
        start: Floats | None,
        tol: float,
        progress: Progress = ignore_progress,
    ) -> Approximation:
        """Solve until the residuals are at most `tol` times the targets, in the weighted norm.

        The weights are a column, and `start` is any guess at c. This never warns.
        """
        if start is not None and self._intercept:
            start = start - weights / weights.sum() * start.sum(axis=0)
        return self._solve(targets, weights[:, 0], start, tol, progress)[0]

    def _solve(
        self,
        targets: Floats,
        weights: Floats,
        start: Floats | None,
        tol: float | None,
        progress: Progress,
    ) -> tuple[Approximation, str]:
        """Return the solution and its solver. Without `tol`, the solution is the exact one."""
        if not np.array_equal(ridge := self._alpha / weights, self._ridge):
            self._ridge, self._inverse = ridge, None
            self._methods = self._fastest_first(1 if tol is None else _APPROXIMATE_SPEED_UP)
        while self._methods:
            with suppress(NotPositiveDefiniteError):
                if found := self._solve_by(self._methods[0], targets, start, tol, progress):
                    return found, self._methods[0].solver
            self._methods, self._inverse = self._methods[1:], None
        raise NotPositiveDefiniteError

    def _fastest_first(self, speed_up: int) -> list[_Method]:
        size, (solver, _, memory, patience) = len(self._ridge), self._settings
        # An entry with no float32 form is expensive or stored. Either way, the factor is best.
        cost = self._gram.float32_entry_cost() + _COLUMN_COST * self._columns
        single = cost < math.inf and self._suits_float32()
        least_bytes = factor_entries(size) * (4 if single else 8)
        double_fits, methods = 8 * factor_entries(size) <= memory, []
        if solver == "cholesky" or (solver == "auto" and least_bytes <= memory):
            steps = int(size / (_ROWS_PER_CG_STEP * (cost + _PRECONDITIONER_COST)))
            if solver == "auto" and self._expects_fewer_steps_than(speed_up * steps):
                methods.append(_Method("cg", single, 2 * steps, patience=steps))
            if single and (size >= _ROWS_PER_COST * cost or not double_fits):
                methods.append(_Method("cholesky", True, _MAX_REFINEMENTS))
            if solver == "cholesky" or double_fits:
                return [*methods, _Method("cholesky", False, None)]
        return [*methods, _Method("cg", single, None, patience)]

    def _expects_fewer_steps_than(self, steps: int) -> bool:
        return steps > _USUAL_CG_STEPS or (
            steps > _FEW_CG_STEPS and self._preconditioners.is_cheap(self._ridge)
        )

    def _suits_float32(self) -> bool:
        rounding = 8 * math.sqrt(len(self._ridge)) * np.finfo(np.float32).eps * self.diagonal
        return bool(((rounding < self._ridge) & (self._ridge < 1e30)).all())

    def _solve_by(
        self,
        method: _Method,
        targets: Floats,
        start: Floats | None,
        tol: float | None,
        progress: Progress,
    ) -> Approximation | None:
        """Return `None` if the method runs out of steps."""
        if self._inverse is None:
            inverse = self._prepare(method, part_of(progress, 0, _PREPARATION[method.solver]))
            self._inverse = solver_from(inverse, len(targets), intercept=self._intercept)
            progress = part_of(progress, _PREPARATION[method.solver], 1)
        if method.solver == "cholesky" and not method.single:
            coef, bias = self._inverse(targets)
            return Approximation(coef, bias, targets - self._ridge[:, None] * coef - bias, True)
        system, goal = self._linear_system(method, self._inverse, tol)
        # A constant target becomes exactly zero. Steps could not reduce its rounding errors.
        middle = self._intercept * np.median(targets, axis=0)
        right, steps = targets - middle, method.steps or _MAX_CG_STEPS
        found = conjugate_gradients(system, right, goal, steps, progress, start, method.patience)
        if method.steps is not None and not found.converged:
            return None
        if method.steps is None and (tol is None or found.broke_down):
            self._check(found, targets, system.lengths[:, None])
        bias = middle + self._bias(found.remainder, system.lengths)
        sums = right - self._ridge[:, None] * found.x - found.remainder
        return Approximation(found.x, bias, sums, found.converged)

    @cached_property
    def _preconditioners(self) -> Preconditioners:
        memory = self._settings.memory
        vectors = _require_vectors(len(self._ridge), self.group_size, memory)
        gram, memory = fastest_form(self._gram, self.diagonal, self._ridge, memory - vectors)
        return Preconditioners(gram, self.diagonal, memory)

    def _prepare(self, method: _Method, progress: Progress) -> Operator:
        if method.solver == "cg":
            return self._preconditioners.make(self._ridge, progress, single=method.single)
        _require_factor(len(self._ridge), 4 if method.single else 8, self._settings.memory)
        return Cholesky.of_gram(self._gram, self._ridge, progress, single=method.single).solve

    def _linear_system(
        self, method: _Method, inverse: Callable[[Floats], tuple[Floats, Floats]], tol: float | None
    ) -> tuple[LinearSystem, float]:
        """Return the system for c alone, and the residual to which it must be solved."""
        gram, ridge, goal, roughly = self._gram, self._ridge, _REFINED_RESIDUAL, None
        if method.solver == "cg":
            gram, goal = self._preconditioners.gram, self._settings.tol
            if method.single or isinstance(gram, NearGram):
                roughly = ridge_product(gram, ridge, ROUGH_ERROR, single=method.single)
        if tol is None:  # A short row is not scaled up, or its residual would dominate.
            diagonal = self.diagonal + ridge
            lengths, norms = lengths_of(np.maximum(diagonal, np.median(diagonal))), robust_norms
        else:
            lengths, norms, goal = np.sqrt(ridge), plain_norms, tol
        system = LinearSystem(
            ridge_product(gram, ridge, _SKIPPED_SHARE * goal),
            lambda V: inverse(V)[0],
            lengths,
            multiply_roughly=roughly,
            project=lambda V: V - self._bias(V, lengths),
            norms=norms,
        )
        return system, (1 - _SKIPPED_SHARE) * goal

    def _bias(self, remainder: Floats, lengths: Floats) -> Floats:
        """Return the b that leaves the least of y − (K + diag(α / w))·c."""
        if not self._intercept:
            return np.zeros(remainder.shape[1])
        shares = (lengths.min() / lengths) ** 2
        return np.asarray(np.einsum("i,ij->j", shares / shares.sum(), remainder))

    def _check(self, found: IterativeSolution, targets: Floats, lengths: Floats) -> None:
        """Refuse the last method's result if it is meaningless, or warn if it is inaccurate."""
        terms = np.abs(found.x * self.diagonal[:, None] / lengths).max(axis=0)
        is_lost = (terms > 1e13 * np.abs(targets / lengths).max(axis=0)).any()
        may_warn = self._ridge.any() and not (found.broke_down or self._strict)
        if is_lost or not (found.converged or may_warn):
            raise NotPositiveDefiniteError
        if not found.converged:
            warn(
                f"Conjugate gradients stopped after {found.n_iter:,} steps at a residual of "
                f"{found.residual:.3g}, above tol={self._settings.tol:g}. Raise alpha or "
                "max_memory.",
                ConvergenceWarning,
            )
