"""A smooth loss on features: min α·θᵀPθ + Σ w·loss(φ·θ + b, y).

With one function, a step is ridge, with the rows' curvatures as their weights. Several functions
are coupled, and their Hessian is too large to store. Conjugate gradients then find the step, with
each function's own ridge system as the preconditioner.

No vector over the rows is kept: each pass computes the values again from the coefficients.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mercer._solvers.linalg.cg import LinearSystem, conjugate_gradients, plain_norms
from mercer._solvers.newton.examples import Examples, LabelledRows
from mercer._solvers.newton.linear import LinearProblem, LinearSolution
from mercer._solvers.newton.loop import MAX_STEP, Line, NewtonSettings, minimise
from mercer._solvers.newton.losses import Coupling, Loss, LossTerms
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import Floats
from mercer._support.memory import require_room
from mercer._support.progress import Progress, ignore_progress

# One pass gives the slope at these lengths, and it is interpolated between them. None is more than
# twice the one before, so the interpolated root still lowers the objective. If the root is shorter
# than all of them, another pass tries them at a smaller scale.
_LENGTHS = MAX_STEP * np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])
_SHORTEST = 2.0**-60

_LEAST_CURVATURE = 1e-200
_MAX_CG_STEPS = 300

# On many features, a function's preconditioner is made from a sample of the rows.
_FEW_FEATURES = 128
_ROWS_PER_FEATURE = 8


def solve_on_features(
    examples: Examples,
    loss: Loss,
    penalty: Floats,
    settings: NewtonSettings,
    threads: int,
    progress: Progress,
) -> LinearSolution:
    """Return the optimum. If there are several functions, they add up to zero."""
    problem = _OnFeatures(examples, loss, penalty, settings, threads)
    outcome = minimise(problem, settings, progress)
    return LinearSolution(problem.model, outcome)


class _OnFeatures(LinearProblem):
    def __init__(
        self,
        examples: Examples,
        loss: Loss,
        penalty: Floats,
        settings: NewtonSettings,
        threads: int,
    ) -> None:
        origins, width = examples.origins, len(penalty)
        functions = len(origins.targets)
        require_room((3 * functions, width, width), 8, "The classes' sums", "Use fewer features.")
        super().__init__(functions, penalty, settings, threads)
        self._examples, self._loss = examples, loss
        self._origins = origins._replace(targets=np.zeros(1))

    def line(self, error: float) -> Line:
        at = _Summands(self._loss, self.model, self._origins)
        if len(self.model.intercept) == 1:
            [statistics] = self._examples.total("sums", at.ridge_statistics)
            self.step, error = self.step_to_ridge(statistics), 0
        else:
            self.step, error = self._coupled_step(at, error)
        of_penalty, tried = self.penalty_slope(), _LENGTHS
        lengths = np.append(0, tried)
        slopes, loss, changes = self._examples.total("line", partial(at.line, self.step, lengths))
        while slopes[0] + of_penalty(0) < 0 < slopes[1] + of_penalty(tried[0]):
            if (tried := tried * (tried[0] / tried[-1] / 2)).max() < _SHORTEST:
                break
            more, _, _ = self._examples.total("line", partial(at.line, self.step, tried))
            lengths, slopes = np.insert(lengths, 1, tried), np.insert(slopes, 1, more)

        def slope(length: float) -> float:
            return float(np.interp(length, lengths, slopes)) + of_penalty(length)

        return Line(slope, loss + self.penalty_value(), error=error, change=changes.largest)

    def _coupled_step(self, at: "_Summands", error: float) -> tuple[LinearModel, float]:
        """Return the step and its error. The unknowns are θ, and f at the features' mean."""
        total, (alpha, intercept, _, _) = self._examples.total, self.settings
        gradient, curvatures = total("gradient", at.gradient)
        systems = list(map(self.equations, total("sums", partial(at.own_statistics, curvatures))))
        means = np.vstack([each.mean.features for each in systems])
        weights = np.concatenate([each.mean.weights for each in systems])
        origin, shape = intercept * np.average(means, axis=0, weights=weights), (-1, len(systems))
        inverses = [each.whole_inverse(alpha, origin) for each in systems]
        lengths = np.sqrt(np.vstack([np.transpose([each.diagonal for each in systems]), weights]))

        def model_of(V: Floats) -> LinearModel:
            V = V.reshape(shape)
            return LinearModel(V[:-1], V[-1] - np.einsum("i,ij->j", origin, V[:-1]))

        def with_penalty(sums: Floats, coef: Floats) -> Floats:
            """Return half the gradient, given that of the loss by θ and b."""
            by_coef = (sums[:-1] - np.outer(origin, sums[-1])) / 2 + self.penalised(coef)
            return _centred(np.vstack([by_coef, intercept * sums[-1] / 2])).reshape(-1, 1)

        def multiply(V: Floats) -> Floats:
            step = model_of(V)
            return with_penalty(total("product", partial(at.product, step))[0], step.coef)

        def precondition(V: Floats) -> Floats:
            columns = np.hsplit(V.reshape(shape), len(inverses))
            solved = [inverse(each) for inverse, each in zip(inverses, columns, strict=True)]
            return _centred(np.hstack(solved)).reshape(-1, 1)

        system = LinearSystem(multiply, precondition, lengths.ravel(), norms=plain_norms)
        right = -with_penalty(gradient, self.model.coef)
        found = conjugate_gradients(system, right, error ** (1 / 3), _MAX_CG_STEPS, ignore_progress)
        return model_of(found.x), error if found.converged else math.inf


def _centred(V: Floats) -> Floats:
    """Remove what the functions have in common, which only the penalty sees."""
    return np.asarray(V - V.mean(axis=1, keepdims=True))


@dataclass(frozen=True)
class _Largest:
    """A term whose sum is the largest of its parts."""

    largest: float

    def __add__(self, other: Any) -> "_Largest":
        return other if isinstance(other, _Largest) and other.largest > self.largest else self

    __radd__ = __add__  # `sum` starts from 0.


class _Summands(NamedTuple):
    """What a pass can add up at one model. It is sent to a cluster with each task."""

    loss: Loss
    model: LinearModel
    origins: Origins

    def ridge_statistics(self, rows: LabelledRows) -> tuple[SufficientStatistics]:
        values = rows.values(self.model)
        targets, curvature = self._terms(rows, values).as_ridge(values, _LEAST_CURVATURE)
        return (rows.design.statistics(self.origins, targets, rows.weights * curvature[:, 0] / 2),)

    def line(
        self, step: LinearModel, lengths: Floats, rows: LabelledRows
    ) -> tuple[Floats, float, _Largest]:
        """Return the loss's slopes at these lengths, its value, and the step's largest change."""
        values, changes = np.hsplit(rows.values(LinearModel.joined(self.model, step)), 2)
        terms, weights = self._terms(rows, values), rows.weights
        along = (self._terms(rows, values + each * changes) if each else terms for each in lengths)
        slopes = np.array([np.einsum("i,ij,ij", weights, each.slope, changes) for each in along])
        change = _Largest(terms.largest_change(changes, weights))
        return slopes, float(np.einsum("i,i", weights, terms.value)), change

    def gradient(self, rows: LabelledRows) -> tuple[Floats, Floats]:
        """Return the gradient, and each function's total curvature without and with weights."""
        terms = self._terms(rows, rows.values(self.model))
        return _by_features(rows, terms.slope), _own_curvatures(terms, rows.weights).sum(axis=1)

    def product(self, step: LinearModel, rows: LabelledRows) -> tuple[Floats]:
        """Return the Hessian times the step."""
        values, changes = np.hsplit(rows.values(LinearModel.joined(self.model, step)), 2)
        return (_by_features(rows, Coupling(self._terms(rows, values).curvature).times(changes)),)

    def own_statistics(self, totals: Floats, rows: LabelledRows) -> tuple[Any, ...]:
        """Return the statistics of each function's own block of the Hessian."""
        design, terms = rows.design, self._terms(rows, rows.values(self.model))
        curvatures = _own_curvatures(terms, rows.weights)
        weights, width = curvatures[1] / 2, design.basis.width
        if width > _FEW_FEATURES:
            shares = (curvatures / totals[:, None]).max(axis=0)
            chances = np.minimum(_ROWS_PER_FEATURE * width * shares, 1)
            is_drawn = np.diff(np.ceil(chances.cumsum(axis=0)), axis=0, prepend=0) > 0
            weights = np.divide(weights, chances, out=np.zeros(weights.shape), where=is_drawn)
        zeros = np.zeros((len(weights), 1))
        return tuple(design.statistics(self.origins, zeros, each) for each in weights.T)

    def _terms(self, rows: LabelledRows, values: Floats) -> LossTerms:
        return self.loss(values, rows.signs.labels)


def _own_curvatures(terms: LossTerms, weights: Floats) -> Floats:
    """Return the diagonals of the rows' Hessians, and those times the rows' weights."""
    diagonals = np.maximum(Coupling(terms.curvature).diagonal(), _LEAST_CURVATURE)
    return np.stack([(weights > 0)[:, None] * diagonals, weights[:, None] * diagonals])


def _by_features(rows: LabelledRows, V: Floats) -> Floats:
    """Return Σ w·[φ, 1]ᵀ·V."""
    V = rows.weights[:, None] * V
    return np.vstack([rows.design.transposed_times(V), V.sum(axis=0)])
