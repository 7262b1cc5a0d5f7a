"""Ridge for several functions whose targets are known only up to a shift of each row.

This is a Newton step of the multinomial loss. With a weight d for each row and function, it solves

    K·c + c / d + b + u = y,    Σc = 0 in each row, and in each column if there is a b,

where u has one number for each row. Conjugate gradients keep c within the constraints. Their
preconditioner solves the same system for K ≈ F·Fᵀ + a diagonal, by Woodbury's identity.
"""

import math
from contextlib import suppress

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.linalg.cg import LinearSystem, Operator, conjugate_gradients, plain_norms
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError, factorise
from mercer._solvers.linalg.pivoted import randomly_pivoted_cholesky
from mercer._solvers.newton.losses import Coupling
from mercer._solvers.regression.system import Approximation
from mercer._support.arrays import Floats, batches
from mercer._support.memory import require_memory
from mercer._support.progress import ignore_progress

# The preconditioner's inner matrix has a row for each function and column of F. At first, its order
# is this multiple of the root of the number of rows, so it takes as long as a few steps.
_ORDER_PER_ROOT = 8
_LEAST_ORDER = 600

# The rank doubles after a solve that took many steps, if they also took longer than the larger
# preconditioner would.
_MANY_STEPS = 30
_MAX_STEPS = 500

# The solver holds this many matrices of the targets' size, and this many of the size of F or of the
# inner matrix. That matrix is summed over pieces of up to `_PIECE` entries.
_VECTORS, _MATRICES = 32, 6
_PIECE = 2**21

# This share of the diagonal keeps a matrix definite. Only the differences of the b matter, so
# theirs is singular.
_JITTER = 1e-12


class CoupledSystem:
    """Solves the system on one Gram matrix, for any targets and weights, in `memory` bytes."""

    def __init__(self, gram: Gram, functions: int, memory: float, *, intercept: bool) -> None:
        size = gram.shape[0]
        needed = 8 * functions * (_VECTORS * size + 2 * functions)
        what = f"Newton's method on {size:,} rows and {functions:,} classes"
        require_memory(needed, memory, what, "Use a low-rank model.")
        self._gram, self._functions, self._intercept = gram, functions, intercept
        self.diagonal = np.abs(gram.diagonal())
        room = (memory - needed) / (8 * _MATRICES)
        self._max_rank = int(min(size, room / size, math.sqrt(room) / functions))
        self._rank = int(max(_ORDER_PER_ROOT * math.sqrt(size), _LEAST_ORDER) / functions)
        self._factor: Floats | None = None

    def approximate(
        self, targets: Floats, weights: Floats, start: Floats | None, tol: float
    ) -> Approximation:
        """Solve as `RidgeSystem.approximate` does, with a weight for each entry of the targets."""
        shifts, ridge, shape = _Shifts(weights, self._intercept), 1 / weights, targets.shape
        rank = min(self._rank, self._max_rank)
        if self._factor is None:
            random, importance = np.random.RandomState(0), shifts.diagonal().sum(axis=1)
            self._factor = np.empty((len(ridge), 0))
            # If K is indefinite, the ridge may still make the system definite.
            with suppress(NotPositiveDefiniteError):
                pivoted = randomly_pivoted_cholesky(self._gram, rank, importance, random)
                self._factor = pivoted.factor

        def flat(operator: Operator) -> Operator:
            return lambda V: operator(V.reshape(shape)).reshape(-1, 1)

        def product(*, single: bool) -> Operator:
            def multiply(V: Floats) -> Floats:
                scale = np.abs(V).max() or 1  # It keeps the entries within float32's range.
                return np.asarray(scale * self._gram.matmul(V / scale, single=single) + ridge * V)

            return flat(multiply)

        is_whole = self._factor.shape[1] < rank or rank == len(ridge)
        system = LinearSystem(
            product(single=False),
            flat(self._preconditioner(self._factor, ridge)),
            np.sqrt(ridge).ravel(),
            multiply_roughly=None if is_whole else product(single=True),
            project=flat(shifts.remove),
            norms=plain_norms,
        )
        if start is not None:
            start = (weights * shifts.remove(ridge * start)).reshape(-1, 1)
        right = targets.reshape(-1, 1)
        found = conjugate_gradients(system, right, tol, _MAX_STEPS, ignore_progress, start)
        if found.broke_down:
            raise NotPositiveDefiniteError
        if not is_whole and rank < self._max_rank and self._is_slow(found.n_iter):
            self._rank, self._factor = 2 * rank + 1, None
        coef, remainder = found.x.reshape(shape), found.remainder.reshape(shape)
        sums = targets - ridge * coef - remainder
        return Approximation(coef, shifts.intercept(remainder), sums, found.converged)

    def _is_slow(self, steps: int) -> bool:
        step_cost = len(self.diagonal) * (self._gram.float32_entry_cost() + self._functions)
        return steps > _MANY_STEPS and steps * step_cost > (2 * self._rank * self._functions) ** 2

    def _preconditioner(self, F: Floats, ridge: Floats) -> Operator:
        threads, functions, rank = self._gram.threads, self._functions, F.shape[1]
        rest = np.maximum(self.diagonal - np.einsum("ij,ij->i", F, F), 0)
        shifts = _Shifts(1 / (ridge + rest[:, None]), self._intercept)
        if self._intercept:  # It acts as one more column, without a penalty.
            F = _with_ones(F)
        penalty = np.tile(np.arange(F.shape[1]) < rank, functions)
        inner = _factor(shifts, F, penalty, threads)

        def apply(V: Floats) -> Floats:
            along = linalg.matmul(shifts.times(V).T, F, threads)
            solved = linalg.solve_cholesky(inner, along.ravel(), threads).reshape(along.shape)
            return shifts.weights * shifts.remove(V - linalg.matmul(F, solved.T, threads))

        return apply


class _Shifts(Coupling):
    """The b and u that take up the most of some residuals, in the weighted norm."""

    def __init__(self, weights: Floats, intercept: bool) -> None:
        super().__init__(weights)
        ones, zeros = np.ones((len(weights), 1)), np.zeros(weights.shape[1])
        self._factor = _factor(self, ones, zeros, 1) if intercept else None

    def intercept(self, V: Floats) -> Floats:
        if self._factor is None:
            return np.zeros(V.shape[1])
        b = linalg.solve_cholesky(self._factor, self.times(V).sum(axis=0), 1)
        return np.asarray(b - b.mean())

    def remove(self, V: Floats) -> Floats:
        return self.centred(V - self.intercept(V))


def _with_ones(F: Floats) -> Floats:
    """Return F with one more column. It is copied in batches, so that Ctrl-C is heard."""
    wider = np.empty((len(F), F.shape[1] + 1))
    for rows, part in batches(F, 1):
        wider[rows, :-1], wider[rows, -1] = part, 1
    return wider


def _factor(coupling: Coupling, F: Floats, penalty: Floats, threads: int) -> Floats:
    """Return the Cholesky factor of diag(penalty) + Σ Hᵢ ⊗ FᵢᵀFᵢ, for the rows' matrices Hᵢ."""
    width, order = F.shape[1], len(penalty)
    matrix, roots = np.zeros((order, order)), np.sqrt(coupling.weights) * np.sqrt(coupling.shares)
    step = min(len(F) // roots.shape[1], _PIECE // (order + 1)) + order // 4 + 1
    for first in range(0, len(F), step):
        rows = slice(first, first + step)
        G = (roots[rows, :, None] * F[rows, None]).reshape(len(F[rows]), order)
        linalg.add_product(matrix, G.T, G, threads, scale=-1, lower=True)
    # A block on the diagonal would cancel, so it is computed on its own.
    for function, weights in enumerate(coupling.diagonal().T):
        own = slice(function * width, (function + 1) * width)
        matrix[own, own] = 0
        for rows, part in batches(F, 1):
            linalg.add_product(matrix[own, own], part.T * weights[rows], part, threads, lower=True)
    return factorise(matrix, _JITTER * matrix.diagonal() + penalty, threads)
