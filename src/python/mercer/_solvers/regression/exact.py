"""Kernel ridge as the system (K + diag(α / w))·c + b = y, with Σc = 0 if there is a b.

It tries the methods that fit in memory, from the fastest to the most reliable: conjugate gradients
for a limited number of steps, a float32 Cholesky factor with refinement, a float64 factor, and
conjugate gradients to the end. If the system is not positive definite, `singular` takes over.
"""

import math
import warnings
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.linalg.cg import IterativeSolution, Operator, conjugate_gradients
from mercer._solvers.linalg.cholesky import Cholesky, NotPositiveDefiniteError, factor_entries
from mercer._solvers.linalg.inverses import group_alphas, spectral_inverses, warn_of_least_squares
from mercer._solvers.linalg.pivoted import lengths_of, randomly_pivoted_cholesky
from mercer._solvers.regression.singular import least_squares
from mercer._support.arrays import Floats, Indices
from mercer._support.memory import require_memory
from mercer._support.progress import Progress, part_of

# A float32 factor takes half the time and memory, and conjugate gradients on the float64 matrix
# then reach this residual in a few steps.
_REFINED_RESIDUAL = 1e-11
_MAX_REFINEMENTS = 20

# An entry's cost is its number of multiply-adds in a product with K. A float32 factor saves more
# time than its refinement takes if there are this many rows for each unit of that cost.
_ROWS_PER_COST = 100
# With this many rows for each unit of cost, the factorisation takes as long as one step of
# conjugate gradients.
_ROWS_PER_CG_STEP = 18

# Conjugate gradients go first only if even a slow run of this many steps would beat the factor.
_SLOW_CG_STEPS = 200
_MAX_CG_STEPS = 2000
_CG_VECTORS = 12

# Targets are solved in groups. With a group of this size, computing the kernel's entries is already
# a small part of the time.
_MAX_GROUP = 256

# Terms of the fitted function may cancel until their rounding is this share of the targets.
_MAX_ROUNDING = 1e-6

_ALTERNATIVE = "LowRankRidge with Nystroem features"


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


class RidgeSettings(NamedTuple):
    solver: str  # "auto", "cholesky" or "cg"
    tol: float
    memory: float  # in bytes


class RidgeSolution(NamedTuple):
    coef: Floats  # rows × targets
    intercept: Floats
    solver: str


def solve_ridge(
    gram: Gram, problem: RidgeProblem, settings: RidgeSettings, progress: Progress, *, strict: bool
) -> RidgeSolution:
    """Return the dual solution. The weights must be positive.

    If `strict` is set, raise `LostDigitsError` rather than return an inaccurate solution.
    """
    targets, weights, alphas, intercept = problem
    size, memory = len(weights), settings.memory
    # Refuse before any kernel value is computed, if even the smallest form of the solver does not
    # fit in memory.
    if settings.solver == "cholesky":
        _require_factor(size, 4 * factor_entries(size), memory)
    elif settings.solver == "cg" or 4 * factor_entries(size) > memory:
        _require_vectors(size, 1, memory)
    offset = intercept * np.einsum("i,ij->j", weights / weights.sum(), targets)
    coef, bias = np.empty(targets.shape), np.empty(len(alphas))
    diagonal = np.abs(gram.diagonal())
    distinct, groups = group_alphas(alphas)
    room = 0 if settings.solver == "cg" else memory
    shared = spectral_inverses(gram.to_array, distinct, 1 / weights, room, gram.threads)

    def fill(columns: Indices, size: int, solve: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        for some in np.array_split(columns, math.ceil(len(columns) / size)):
            centred = targets[:, some] - offset[some]
            coef[:, some], bias[some] = solved = solve(centred)
            if strict and _has_lost_digits(solved[0], centred, diagonal):
                raise LostDigitsError

    solvers = set()
    for done, (alpha, columns, known) in enumerate(zip(distinct, groups, shared, strict=True)):
        part = part_of(progress, done / len(distinct), (done + 1) / len(distinct))
        system = _System(gram, diagonal, alpha / weights, len(columns) + intercept, settings, part)
        group, solver = max(system.group_size - intercept, 1), "lstsq"
        with suppress(NotPositiveDefiniteError):
            fill(columns, group, partial(_with_intercept, known or system.solve, intercept))
            solver = system.solver
        system.free()
        if solver == "lstsq":
            if strict:
                raise LostDigitsError
            warn_of_least_squares("K + alpha·I", alpha)
            limits = settings.tol, memory
            fill(columns, group, least_squares(gram, weights, alpha, *limits, intercept=intercept))
        solvers.add(solver)
    return RidgeSolution(coef, bias + offset, max(solvers, key=("cholesky", "cg", "lstsq").index))


def _require_factor(size: int, needed: float, memory: float) -> None:
    what = f'solver="cholesky" on {size:,} rows'
    require_memory(needed, memory, what, f'Use solver="cg", or {_ALTERNATIVE}.')


def _require_vectors(size: int, columns: int, memory: float) -> int:
    """Return the bytes that conjugate gradients need, if there is room for them."""
    needed = 8 * size * _CG_VECTORS * columns
    require_memory(needed, memory, f'solver="cg" on {size:,} rows', f"Use {_ALTERNATIVE}.")
    return needed


def _with_intercept(solve: Operator, intercept: bool, targets: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients and the intercepts, from the inverse of K + diag(ridge)."""
    if not intercept:
        return solve(targets), np.zeros(targets.shape[1])
    of_targets, of_ones = np.hsplit(solve(np.column_stack([targets, np.ones(len(targets))])), [-1])
    bias = of_targets.sum(axis=0) / of_ones.sum()
    return of_targets - of_ones * bias, bias


def _has_lost_digits(coef: Floats, targets: Floats, diagonal: Floats) -> bool:
    """Return whether the terms of the fitted function cancel by more than float64 can hold."""
    terms = np.sqrt(np.einsum("i,ij,ij->j", diagonal, coef, coef)) * np.sqrt(np.median(diagonal))
    spread = np.sqrt(np.einsum("ij,ij->j", targets, targets) / len(targets))
    return bool((np.finfo(np.float64).eps * terms > _MAX_ROUNDING * spread).any())


class _System:
    """The matrix K + diag(ridge). It keeps its factor for the next group of targets."""

    def __init__(
        self,
        gram: Gram,
        diagonal: Floats,
        ridge: Floats,
        columns: int,
        settings: RidgeSettings,
        progress: Progress,
    ) -> None:
        self._gram, self._diagonal, self._ridge, self._columns = gram, diagonal, ridge, columns
        self._settings, self._progress = settings, progress
        self._method: Callable[[Floats], Floats | None] | None = None
        self._methods, self.solver = self._in_order(), "cholesky"
        size, memory = len(ridge), settings.memory
        factors = [factor_entries(size) * each for each in (8, 4) if settings.solver != "cg"]
        spare = min([memory / 2, *(memory - each for each in factors if each <= memory)])
        fitting = int(spare / (8 * size * _CG_VECTORS))
        self.group_size = min(max(fitting, 2), _MAX_GROUP, columns)

    def solve(self, right: Floats) -> Floats:
        while self._method is None or (solved := self._method(right)) is None:
            self._method = None  # This frees its memory for the next method.
            self.solver, self._method = next(self._methods)
        return solved

    def free(self) -> None:
        """Release the factor or the preconditioner."""
        self._method = None
        self._methods.close()

    def _in_order(self) -> Generator[tuple[str, Callable[[Floats], Floats | None]], None, None]:
        """Yield the methods, fastest first, with their names. Each returns `None` if it fails."""
        size, settings = len(self._ridge), self._settings
        # An entry with no float32 form is expensive or stored. Either way, the factor is best.
        cost = self._gram.float32_entry_cost() + self._columns
        can_be_single = cost < math.inf and self._suits_float32()
        least_bytes = factor_entries(size) * (4 if can_be_single else 8)
        if settings.solver == "cholesky":
            _require_factor(size, least_bytes, settings.memory)
        double_fits = 8 * factor_entries(size) <= settings.memory
        if settings.solver != "cg" and least_bytes <= settings.memory:
            steps = int(size / (_ROWS_PER_CG_STEP * cost))
            if settings.solver == "auto" and steps > _SLOW_CG_STEPS:
                yield "cg", partial(self._attempt, self._preconditioner(), settings.tol, steps)
            if can_be_single and (size >= _ROWS_PER_COST * cost or not double_fits):
                with suppress(NotPositiveDefiniteError):
                    refinement = _REFINED_RESIDUAL, _MAX_REFINEMENTS
                    yield "cholesky", partial(self._attempt, self._factor(single=True), *refinement)
            if settings.solver == "cholesky" or double_fits:
                _require_factor(size, 8 * factor_entries(size), settings.memory)
                yield "cholesky", self._factor(single=False)
        yield "cg", partial(self._by_cg, self._preconditioner())

    def _suits_float32(self) -> bool:
        rounding = 8 * math.sqrt(len(self._ridge)) * np.finfo(np.float32).eps * self._diagonal
        return bool(((rounding < self._ridge) & (self._ridge < 1e30)).all())

    def _factor(self, *, single: bool) -> Operator:
        progress = part_of(self._progress, 0, 0.9)
        return Cholesky.of_gram(self._gram, self._ridge, progress, single=single).solve

    def _lengths(self) -> Floats:
        """Return the rows' scales. A short row is not scaled up, or its residual would dominate."""
        diagonal = self._diagonal + self._ridge
        return lengths_of(np.maximum(diagonal, np.median(diagonal)))

    def _iterate(
        self, precondition: Operator, tol: float, max_iter: int, right: Floats
    ) -> IterativeSolution:
        def multiply(V: Floats) -> Floats:
            return self._gram.matmul(V) + self._ridge[:, None] * V

        return conjugate_gradients(
            multiply, precondition, right, self._lengths(), tol, max_iter, self._progress
        )

    def _attempt(
        self, precondition: Operator, tol: float, max_iter: int, right: Floats
    ) -> Floats | None:
        solution = self._iterate(precondition, tol, max_iter, right)
        return solution.x if solution.converged else None

    def _by_cg(self, precondition: Operator, right: Floats) -> Floats:
        tol, lengths = self._settings.tol, self._lengths()[:, None]
        solution = self._iterate(precondition, tol, _MAX_CG_STEPS, right)
        # The residual that the steps keep track of drifts from the true one if they diverge.
        terms = np.abs(solution.x * self._diagonal[:, None] / lengths).max(axis=0)
        is_lost = (terms > 1e13 * np.abs(right / lengths).max(axis=0)).any()
        broke_down = solution.n_iter < _MAX_CG_STEPS or not self._ridge.any()
        if is_lost or (not solution.converged and broke_down):
            raise NotPositiveDefiniteError
        if not solution.converged:
            warnings.warn(
                f"Conjugate gradients stopped after {solution.n_iter:,} steps at a residual of "
                f"{solution.residual:.3g}, above tol={tol:g}. Raise alpha or max_memory.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return solution.x

    def _preconditioner(self) -> Operator:
        """Return (FFᵀ + diag(ridge))⁻¹ for a low-rank FFᵀ ≈ K, by Woodbury's identity."""
        size, memory, threads = len(self._ridge), self._settings.memory, self._gram.threads
        vectors = _require_vectors(size, self.group_size, memory)
        # At this rank the factor costs about as much as five steps. A quarter of the memory is
        # left for its blocks and its own small system.
        wanted = min(max(int(12 * math.sqrt(size)), 1000), size)
        room = 0.75 * (memory - vectors) / 8
        rank = min(wanted, int(room / (size + min(wanted, room / size))))
        # Woodbury's identity loses digits in proportion to K / ridge. So each row's ridge is kept
        # above that row's rounding error.
        ridge = np.maximum(self._ridge, 1e-12 * size * self._diagonal)
        ridge[ridge == 0] = ridge.max() or 1
        roots = ridge[:, None] ** -0.5
        factor = np.empty((size, 0))
        with suppress(NotPositiveDefiniteError):
            factor = randomly_pivoted_cholesky(
                self._gram, rank, 1 / ridge, np.random.RandomState(0), enough=1
            ).factor
        factor *= roots
        inner = np.eye(factor.shape[1])
        linalg.add_product(inner, factor.T, factor, threads, lower=True)
        if not (len(inner) and linalg.cholesky(inner, threads)):
            return lambda V: V * roots**2

        def apply(V: Floats) -> Floats:
            scaled: Floats = V * roots
            along = linalg.solve_cholesky(inner, linalg.matmul(factor.T, scaled, threads), threads)
            linalg.add_product(scaled, factor, along, threads, scale=-1)
            scaled *= roots
            return scaled

        return apply
