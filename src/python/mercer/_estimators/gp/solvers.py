"""The choice of the way to solve a GPRegressor, and of the rows on which it learns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer._estimators.gp import setup
from mercer._solvers.gp.batches import FEW_ROWS
from mercer._solvers.gp.evidence import ExactProcess, SparseProcess
from mercer._solvers.gp.posterior import Observations, Process
from mercer._solvers.gp.starts import RowStatistics, draw_inducing
from mercer._solvers.gp.vecchia import VecchiaProcess, require_conditioning
from mercer._solvers.gp.weight_space import MonomialProcess, is_polynomial, monomials_of
from mercer._support.memory import require_memory
from mercer.kernels import Kernel
from mercer.kernels._parameters import Bounds

SOLVERS = ("auto", "cholesky", "ridge", "vecchia")

# A fit holds up to four float64 arrays of the shape of y.
BYTES_PER_TARGET = 32.0

# At these sizes, each solver takes about 1 GB or some minutes.
_MAX_CHOLESKY_ROWS, _MAX_RIDGE_ROWS = 10_000, 100_000


class Plan(NamedTuple):
    process_of: Callable[[Observations], Process]  # for the training rows, with any targets
    learns_on_batches: bool = False
    # If it is set, all rows choose a last factor on the kernel and the noise, within these bounds.
    noise_bounds: Bounds | None = None


class Planner(NamedTuple):
    """What the caller allows. Each method refuses a plan for which `budget` has no room."""

    solver: str
    n_inducing: int | None
    outputs: int
    threads: int
    budget: float

    def in_monomials(self, kernel: Kernel, data: RowStatistics, *, learns: bool) -> Plan | None:
        """Return the plan for a polynomial kernel with few terms, or None for any other."""
        if not is_polynomial(kernel):
            return None
        X, size = data.sample.X, data.sample.size
        order = size // 4 if self.n_inducing is None else min(self.n_inducing, size)
        fitting = int((max(self.budget - self._held(size), 0) / 160) ** 0.5)
        limit = min(setup.monomial_limit(data, order, learns=learns), fitting)
        if not (terms := monomials_of(kernel, X.shape[1], limit)):
            return None
        limits = self.threads, data.weights, self.budget
        return Plan(lambda each: MonomialProcess(X, each.targets, terms, *limits))

    def on_matrix(self, kernel: Kernel, data: RowStatistics, random: np.random.RandomState) -> Plan:
        if self.n_inducing is not None:
            return self._on_inducing(min(self.n_inducing, data.sample.size), data, random)
        size, solver = data.sample.size, self.solver
        factor = 8.0 * size**2 + self._held(size)
        if data.is_stored and solver not in ("auto", "cholesky"):
            raise ValueError(f'solver="{solver}" needs the rows, but the kernel is precomputed.')
        if solver == "cholesky" or data.is_stored:
            remedy = "Set n_inducing." if data.is_stored else 'Use solver="auto".'
            require_memory(factor, self.budget, f"The exact process on {size:,} rows", remedy)
            return Plan(self._exact)
        on_batches = size > FEW_ROWS or factor > self.budget
        # The other solvers read the entries many times, which is slow for a kernel in Python.
        suits_factor = size <= _MAX_CHOLESKY_ROWS or kernel._program() is None
        if solver == "auto" and suits_factor and factor <= self.budget:
            return Plan(self._exact, on_batches)
        require_conditioning(size, self._held(size), self.budget)
        solver = "vecchia" if solver == "auto" and size > _MAX_RIDGE_ROWS else solver
        budget = self.budget - self._held(size)
        return Plan(lambda each: VecchiaProcess(each, self.threads, budget, solver), on_batches)

    def _held(self, size: int) -> float:
        return BYTES_PER_TARGET * size * self.outputs

    def _exact(self, data: Observations) -> ExactProcess:
        return ExactProcess.of(data, self.threads)

    def _on_inducing(self, count: int, data: RowStatistics, random: np.random.RandomState) -> Plan:
        needed = 80.0 * count**2 + self._held(data.sample.size)
        require_memory(needed, self.budget, f"n_inducing={count:,}", "Use fewer.")
        inducing, spare = draw_inducing(data, count, random), self.budget - needed
        return Plan(
            lambda each: SparseProcess(
                each.X, each.targets, inducing, self.threads, each.weights, spare, known=each.known
            )
        )
