"""Kernel ridge as the system (K + diag(ridge)) c + b = y, with Σc = 0 if there is a b."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lstsq
from scipy.sparse.linalg import LinearOperator, lsmr
from sklearn.exceptions import ConvergenceWarning

from mercer._arrays import Floats
from mercer._memory import require_memory
from mercer._native import core
from mercer._progress import Progress, part_of
from mercer._solvers.cg import IterativeSolution, Operator, conjugate_gradients
from mercer._solvers.cholesky import Cholesky, NotPositiveDefiniteError, factor_entries
from mercer._solvers.moments import warn_of_least_squares
from mercer._solvers.pivoted import randomly_pivoted_cholesky
from mercer._sources import product

# A float32 factor takes half the time and memory, and conjugate gradients on the float64 matrix
# then reach this residual in a few steps.
_REFINED_RESIDUAL = 1e-11
_MAX_REFINEMENTS = 20

# Those steps cost less than the factor saves once there are this many rows for each multiply-add
# in an entry of the product. With `_ROWS_PER_CG_STEP`, the factor costs as much as one step.
_ROWS_PER_COST = 100
_ROWS_PER_CG_STEP = 18

# Conjugate gradients go first only if even a slow run of this many steps would beat the factor.
_SLOW_CG_STEPS = 200
_MAX_CG_STEPS = 2000
_CG_VECTORS = 12

_ALTERNATIVE = "LowRankRidge with Nystroem features"


class RidgeSolution(NamedTuple):
    coef: Floats  # rows × targets
    intercept: Floats
    solver: str


@dataclass(frozen=True, kw_only=True)
class RidgeSettings:
    solver: str  # "auto", "cholesky" or "cg"
    tol: float
    memory: float  # in bytes
    threads: int


def solve_ridge(
    gram: core.Gram,
    targets: Floats,
    weights: Floats,
    alpha: float,
    settings: RidgeSettings,
    progress: Progress,
    *,
    intercept: bool,
) -> RidgeSolution:
    """Minimises Σ wᵢ(yᵢ − f(xᵢ))² + α‖f‖² for each column of `targets`. Weights are positive."""
    offset = intercept * np.average(targets, axis=0, weights=weights)
    centred = targets - offset
    right = np.column_stack([centred, np.ones(len(targets))]) if intercept else centred
    solved = None
    with suppress(NotPositiveDefiniteError):  # outside the handler, the failed factor is freed
        solved, solver = _System(gram, alpha / weights, right, settings, progress).solve()
    if solved is None:
        warn_of_least_squares("K + alpha·I", alpha)
        coef, bias = _by_least_squares(gram, centred, weights, alpha, intercept, settings)
        return RidgeSolution(coef, bias + offset, "lstsq")
    if not intercept:
        return RidgeSolution(solved, np.zeros(targets.shape[1]), solver)
    of_targets, of_ones = solved[:, :-1], solved[:, -1:]
    bias = of_targets.sum(axis=0) / of_ones.sum()
    return RidgeSolution(of_targets - of_ones * bias, bias + offset, solver)


@dataclass(frozen=True)
class _System:
    """(K + diag(ridge)) x = right."""

    gram: core.Gram
    ridge: Floats
    right: Floats
    settings: RidgeSettings
    progress: Progress

    def solve(self) -> tuple[Floats, str]:
        (size, columns), settings = self.right.shape, self.settings
        # An entry that has no float32 form is dear, or stored: either way the factor is best.
        cost = core.float32_entry_cost(self.gram, settings.threads) + columns
        can_be_single = cost < math.inf and self._suits_float32()
        least_bytes = factor_entries(size) * (4 if can_be_single else 8)
        if settings.solver == "cholesky":
            self._require_factor(least_bytes)
        can_factorise = settings.solver != "cg" and least_bytes <= settings.memory
        if not can_factorise:
            return self._by_cg(), "cg"

        affordable_steps = int(size / (_ROWS_PER_CG_STEP * cost))
        if settings.solver == "auto" and affordable_steps > _SLOW_CG_STEPS:
            attempt = self._iterate(self._preconditioner(), settings.tol, affordable_steps)
            if attempt.converged:
                return attempt.x, "cg"
        double_fits = 8 * factor_entries(size) <= settings.memory
        is_single = can_be_single and (size >= _ROWS_PER_COST * cost or not double_fits)
        if is_single and (solved := self._in_mixed_precision()) is not None:
            return solved, "cholesky"
        if settings.solver == "auto" and not double_fits:
            return self._by_cg(), "cg"
        self._require_factor(8 * factor_entries(size))
        return self._factor(single=False).solve(self.right), "cholesky"

    def _require_factor(self, needed: float) -> None:
        what = f'solver="cholesky" on {len(self.ridge):,} rows'
        require_memory(needed, self.settings.memory, what, f'Use solver="cg", or {_ALTERNATIVE}.')

    def _diagonal(self) -> Floats:
        diagonal: Floats = np.abs(
            core.diagonal(self.gram, single=False, threads=self.settings.threads)
        )
        return diagonal

    def _suits_float32(self) -> bool:
        rounding = 8 * math.sqrt(len(self.ridge)) * np.finfo(np.float32).eps * self._diagonal()
        return bool(((rounding < self.ridge) & (self.ridge < 1e30)).all())

    def _factor(self, *, single: bool) -> Cholesky:
        progress = part_of(self.progress, 0, 0.9)
        return Cholesky(self.gram, self.ridge, single, self.settings.threads, progress)

    def _in_mixed_precision(self) -> Floats | None:
        with suppress(NotPositiveDefiniteError):
            refined = self._iterate(
                self._factor(single=True).solve, _REFINED_RESIDUAL, _MAX_REFINEMENTS
            )
            if refined.converged:
                return refined.x
        return None

    def _iterate(self, precondition: Operator, tol: float, max_iter: int) -> IterativeSolution:
        def multiply(V: Floats) -> Floats:
            return product(self.gram, V, self.settings.threads) + self.ridge[:, None] * V

        return conjugate_gradients(
            multiply, precondition, self.right, tol=tol, max_iter=max_iter, progress=self.progress
        )

    def _by_cg(self) -> Floats:
        solution = self._iterate(self._preconditioner(), self.settings.tol, _MAX_CG_STEPS)
        # The residual that the steps keep track of drifts from the true one if they diverge.
        is_lost = (
            np.abs(solution.x).max() * self._diagonal().max() > 1e13 * np.abs(self.right).max()
        )
        if is_lost or (
            not solution.converged and (solution.n_iter < _MAX_CG_STEPS or not self.ridge.any())
        ):
            raise NotPositiveDefiniteError
        solution.warn_if_stopped(self.settings.tol, "Raise alpha or max_memory.")
        return solution.x

    def _preconditioner(self) -> Operator:
        """(FFᵀ + diag(ridge))⁻¹ for a low-rank FFᵀ ≈ K, by Woodbury's identity."""
        (size, columns), settings = self.right.shape, self.settings
        vectors = 8 * size * _CG_VECTORS * columns
        what = f'solver="cg" on {size:,} rows'
        require_memory(vectors, settings.memory, what, f"Use {_ALTERNATIVE}.")
        # At this rank the factor costs about as much as five steps. A quarter of the memory is
        # left for its blocks and its own small system.
        wanted = min(max(int(12 * math.sqrt(size)), 1000), size)
        room = 0.75 * (settings.memory - vectors) / 8
        rank = min(wanted, int(room / (size + min(wanted, room / size))))
        ridge = np.maximum(self.ridge, 1e-12 * self._diagonal().sum() or 1)
        roots = ridge[:, None] ** -0.5
        factor = np.empty((size, 0))
        with suppress(NotPositiveDefiniteError):
            factor = randomly_pivoted_cholesky(
                self.gram, rank, 1 / ridge, np.random.RandomState(0), settings.threads, enough=1
            ).factor
        if factor.shape[1] == 0:
            return lambda V: V * roots**2
        factor *= roots
        inner = blas.dsyrk(1, factor, trans=1)
        np.fill_diagonal(inner, inner.diagonal() + 1)
        inner = cho_factor(inner, overwrite_a=True, check_finite=False)

        def apply(V: Floats) -> Floats:
            scaled = V * roots
            along = cho_solve(inner, blas.dgemm(1, factor, scaled, trans_a=1), check_finite=False)
            result: Floats = (scaled - blas.dgemm(1, factor, along)) * roots
            return result

        return apply


def _by_least_squares(
    gram: core.Gram,
    targets: Floats,
    weights: Floats,
    alpha: float,
    intercept: bool,
    settings: RidgeSettings,
) -> tuple[Floats, Floats]:
    """On the symmetric form of the system, whose rows and columns are scaled by √w."""
    size, roots, threads = len(targets), np.sqrt(weights)[:, None], settings.threads
    # The intercept's border is scaled like the matrix, so that the rank cut-off treats both alike.
    diagonal = core.diagonal(gram, single=False, threads=threads) * weights + alpha
    border = (np.abs(diagonal).max() or 1) / roots.max() * roots[:, : int(intercept)]
    right = np.vstack([targets * roots, np.zeros((int(intercept), targets.shape[1]))])
    if 3 * 8 * size**2 <= settings.memory:
        matrix = core.to_array(gram, single=False, threads=threads)
        matrix *= roots
        matrix *= roots.T
        np.fill_diagonal(matrix, diagonal)
        if intercept:
            matrix = np.block([[matrix, border], [border.T, np.zeros((1, 1))]])
        solved = lstsq(matrix, right, cond=size * np.finfo(np.float64).eps, overwrite_a=True)[0]
    else:

        def multiply(vector: Floats) -> Floats:
            top, last = np.split(vector.reshape(-1, 1), [size])
            upper = roots * product(gram, roots * top, threads) + alpha * top + border @ last
            return np.vstack([upper, border.T @ top]).ravel()

        system = LinearOperator((len(right),) * 2, multiply, multiply, dtype=np.float64)
        solved = np.column_stack([_lsmr(system, column, settings.tol) for column in right.T])
    return solved[:size] * roots, (border[:1] / roots[0] * solved[size:]).sum(
        axis=0
    ) if intercept else np.zeros(targets.shape[1])


def _lsmr(system: LinearOperator, right: Floats, tol: float) -> Floats:
    solution, stop, *_ = lsmr(system, right, atol=tol, btol=tol, conlim=1e12, maxiter=_MAX_CG_STEPS)
    if stop == 7:
        warnings.warn(
            f"The least-squares solve stopped after {_MAX_CG_STEPS:,} steps. Raise alpha or "
            "max_memory.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return np.asarray(solution)
