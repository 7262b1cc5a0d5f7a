"""A smooth loss on a kernel matrix: min α·cᵀKc + Σ w·loss(K·c + b, y).

Near the current values, the loss is ½d·(t − f)². So a step solves (K + diag(ρ))·c + b = t, with the
ridge ρ = 2α / (w·d). With α = ½ and no b, the optimum is the mode of a Gaussian process's
posterior, as Laplace's method needs.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.scales import typical
from mercer._solvers.newton.coupled import CoupledSystem
from mercer._solvers.newton.loop import Line, NewtonSettings, Outcome, minimise
from mercer._solvers.newton.losses import Coupling, Loss, LossTerms
from mercer._solvers.regression.system import RidgeSettings, RidgeSystem
from mercer._support.arrays import Floats, Indices
from mercer._support.parameters import Message
from mercer._support.progress import Progress

# A ridge below the first of these shares of K's diagonal would leave the system singular, so the
# step is damped until it is that large. If conjugate gradients still fail, they try the next share.
_LEAST_RIDGES = np.array([1e-10, 1e-7, 1e-4])
# A row of far more than the typical weight does not damp the others. Its own ridge is raised to
# this share instead. Both change only the steps, and not the optimum.
_LEAST_HEAVY_RIDGE = 1e-12

# Curvatures and costs are raised to these shares of what would matter, so that ρ stays finite.
_NEGLIGIBLE = 1e-16
_LEAST_COST = 1e-100

# A start is shrunk where a row's ridge has grown by more than this factor.
_MAX_GROWTH = 10

_START_ERROR = 1e-6  # as a share of the loss
_SLACK = 0.05


class GramProblem(NamedTuple):
    gram: Gram
    loss: Loss
    labels: Indices
    weights: Floats  # all positive
    functions: int


class GramSolution(NamedTuple):
    coef: Floats  # rows × functions
    intercept: Floats
    values: Floats  # K·c + b
    outcome: Outcome


def solve_on_gram(
    problem: GramProblem,
    settings: NewtonSettings,
    memory: float,
    progress: Progress,
    start: GramSolution | None = None,
) -> GramSolution:
    """Return the optimum, or raise `NotPositiveDefiniteError` if K is far from definite.

    `start` is the solution of a similar problem on the same rows, such as that of another kernel.
    """
    state = _OnGram(problem, settings, memory)
    if start is not None:
        state.start_near(start)
    outcome = minimise(state, settings, progress, is_near=start is not None)
    coef, intercept, sums = state.function
    return GramSolution(coef, intercept, sums + intercept, outcome)


class _Function(NamedTuple):
    coef: Floats
    intercept: Floats
    sums: Floats  # K·c

    def plus(self, other: "_Function", times: float) -> "_Function":
        return _Function(*(a + times * b for a, b in zip(self, other, strict=True)))


class _OnGram:
    def __init__(self, problem: GramProblem, settings: NewtonSettings, memory: float) -> None:
        gram, self._loss, self._labels, weights, functions = problem
        self._system: RidgeSystem | CoupledSystem
        if functions == 1:
            ridge = RidgeSettings("auto", settings.tol, memory)
            self._system = RidgeSystem(gram, 1, ridge, intercept=settings.intercept)
        else:
            self._system = CoupledSystem(gram, functions, memory, intercept=settings.intercept)
        # In these units, the objective is ½cᵀKc + Σ costs·loss.
        self._diagonal = self._system.diagonal[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            costs = weights[:, None] / (2 * settings.alpha)
            stiffness = costs * self._diagonal
        if not stiffness.max() < 1 / _LEAST_COST:
            text = "The product of C, a row's weight and its kernel value is too large."
            raise ValueError(Message(text, C="lower {}", features="scale the {}"))
        self._costs = np.maximum(costs, _LEAST_COST * min(costs.max(), 1))
        self._least = _NEGLIGIBLE / max(float(stiffness.max()), 1)
        usual = _LEAST_RIDGES[0] / _LEAST_HEAVY_RIDGE * typical(stiffness)
        self._stiffness = np.minimum(stiffness, usual)
        zeros = np.zeros((len(weights), functions))
        self.function = self._step = _Function(zeros, np.zeros(functions), zeros)
        self._last: tuple[Floats, Floats] | None = None  # the last system's solution and ridge

    def start_near(self, other: GramSolution) -> None:
        """Take the step that Newton's method would take from another solution's values.

        Its coefficients are a far worse start, since their terms cancel only with their own kernel.
        """
        terms = self._loss(other.values, self._labels)
        error = _START_ERROR * _dot(self._costs, terms.value[:, None])
        found, _ = self._solve(terms, other.values, error)
        self.function = min(self.function, found, key=lambda each: self._objective(each)[0])

    def line(self, error: float) -> Line:
        coef, intercept, sums = self.function
        values, costs = sums + intercept, self._costs
        objective, terms = self._objective(self.function)
        solution, is_accurate = self._solve(terms, values, error * objective)
        self._step = step = solution.plus(self.function, -1)
        changes, rise = step.sums + step.intercept, _dot(step.coef, step.sums)
        # If K is a little indefinite, the penalty may fall along the step. The line then keeps its
        # slope at the whole step, but is made convex.
        first = _dot(coef, step.sums) + rise - abs(rise)

        def slope(length: float) -> float:
            slopes = self._loss(values + length * changes, self._labels).slope
            return first + length * abs(rise) + _dot(costs * slopes, changes)

        change = terms.largest_change(changes, costs[:, 0])
        error = error if is_accurate else math.inf
        return Line(slope, objective, error=error, change=change, slack=_SLACK)

    def move(self, length: float) -> None:
        self.function = self.function.plus(self._step, length)

    def _objective(self, function: _Function) -> tuple[float, LossTerms]:
        coef, intercept, sums = function
        terms = self._loss(sums + intercept, self._labels)
        return abs(_dot(coef, sums)) / 2 + _dot(self._costs, terms.value[:, None]), terms

    def _solve(self, terms: LossTerms, values: Floats, error: float) -> tuple[_Function, bool]:
        """Return the end of the step, and whether it is Newton's own to within this error."""
        targets, curvature = terms.as_ridge(values, self._least)
        own = curvature if values.shape[1] == 1 else Coupling(curvature).diagonal()
        plain, stiffness = 1 / (self._costs * curvature), float((self._stiffness * own).max())
        for damping in np.unique(np.maximum(stiffness * _LEAST_RIDGES, 1)):
            ridge = np.maximum(damping * plain, _LEAST_HEAVY_RIDGE * self._diagonal)
            right = targets + (ridge - plain) * self.function.coef
            # An error e in the targets costs at most ½·Σ e² / ρ.
            size = _dot(own * self._costs / damping, right**2) / 2
            tol = math.sqrt(min(error / size, 0.01)) if size else 0.1
            fit = self._system.approximate(right, 1 / ridge, self._start(ridge), tol)
            if fit.is_accurate:
                break
        self._last = fit.coef, ridge
        return _Function(fit.coef, fit.intercept, fit.sums), fit.is_accurate and bool(damping == 1)

    def _start(self, ridge: Floats) -> Floats | None:
        if self._last is None:
            return None
        coef, before = self._last
        growth = (self._diagonal + ridge) / (self._diagonal + before)
        return np.asarray(coef * np.minimum(_MAX_GROWTH / growth, 1))


def _dot(A: Floats, B: Floats) -> float:
    return float(np.einsum("ij,ij", A, B))
