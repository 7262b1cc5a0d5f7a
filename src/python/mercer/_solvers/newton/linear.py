"""What the problems on features share: a linear model, its step and its penalty α·θᵀPθ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer._solvers.linalg.inverses import times_penalty
from mercer._solvers.newton.loop import NewtonSettings, Outcome
from mercer._solvers.regression.normal_equations import NormalEquations
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import SufficientStatistics
from mercer._support.arrays import Floats


class LinearSolution(NamedTuple):
    model: LinearModel
    outcome: Outcome


class LinearProblem:
    """A `Problem` without its `line`, which must set `step`. The model starts at zero."""

    def __init__(
        self, functions: int, penalty: Floats, settings: NewtonSettings, threads: int
    ) -> None:
        self._penalty, self.settings, self._threads = penalty, settings, threads
        self.model = LinearModel(np.zeros((len(penalty), functions)), np.zeros(functions))
        self.step = self.model

    def move(self, length: float) -> None:
        self.model = self.model.plus(self.step, length)

    def equations(self, statistics: SufficientStatistics) -> NormalEquations:
        alphas, intercept = np.array([self.settings.alpha]), self.settings.intercept
        return NormalEquations(
            statistics, alphas, self._penalty, self._threads, intercept=intercept
        )

    def step_to_ridge(self, statistics: SufficientStatistics) -> LinearModel:
        """Return the step to the ridge solution of these statistics."""
        return self.equations(statistics).solve().plus(self.model, -1)

    def penalised(self, coef: Floats) -> Floats:
        """Return α·P·coef."""
        return self.settings.alpha * times_penalty(self._penalty, coef, self._threads)

    def penalty_value(self) -> float:
        return float(np.einsum("ij,ij", self.model.coef, self.penalised(self.model.coef)))

    def penalty_slope(self) -> Callable[[float], float]:
        """Return the penalty's slope at each length of the step."""
        image = 2 * self.penalised(self.step.coef)
        first, rise = (float(np.einsum("ij,ij", x.coef, image)) for x in (self.model, self.step))
        return lambda length: first + length * rise
