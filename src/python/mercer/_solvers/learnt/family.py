"""The family of kernels that gradient descent searches, with its parameters and their priors.

    k(x, z) = base(u(x)·M, u(z)·M) + _ADDITIVE · exp(−‖v(x) − v(z)‖₁)

u and v are warps with the same shape in each column, but with scales of their own. M is the linear
mix. v starts so small that the second term is nearly a sum of functions of one column each.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from mercer._engine import linalg
from mercer._engine.program import leaves_of
from mercer._solvers.learnt.objectives import Objective, leave_one_out
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.learnt.ramps import Ramps
from mercer._support.arrays import Floats, Indices
from mercer.kernels import Kernel, Laplacian

Parameters: TypeAlias = dict[str, Floats]

_L1 = Laplacian(gamma=1.0)
_ADDITIVE = 5.0

# At the start, two typical rows are about this far apart in the base kernel and the additive term.
_START_DISTANCES = 0.5, 0.05
_START_NOISE, _START_SHARPNESS = 0.2, 2.0

# A recipe's steps and caution are meant for this many rows.
_USUAL_ROWS, _MAX_STEP_FACTOR = 2000, 5

# A mix of more columns has far more entries than the batches could determine.
_MAX_MIXED = 400

# As a share of k(x, x), this much noise keeps a float64 Cholesky factor accurate.
_LEAST_NOISE = 1e-7


@dataclass(frozen=True)
class Recipe:
    """What is learnt, and how."""

    base: Kernel = _L1
    ramps: int = 16  # for each column
    scales: bool = True  # If not, only one scale for all columns is learnt.
    warp: bool = True
    mix: bool = False
    additive: bool = False
    objective: Objective = leave_one_out
    neighbours: float = 0.8  # the share of a batch that is the neighbourhood of one row
    steps: int = 100
    batch_size: int = 240  # Rows whose length is a power of two would collide in the cache.
    caution: float = 1.0  # a factor on the precision of the priors

    def suited_to(self, problem: Problem, steps: int | None = None) -> Self:
        """Return the recipe for this many rows and columns.

        More rows can settle finer details, which takes more steps. With few rows, the best
        parameters would mostly fit the noise, so the search is shorter and the priors stronger.
        """
        rows, width = problem.as_evidence().weights.sum(), problem.X.shape[1]
        factor = min(math.sqrt(rows / _USUAL_ROWS), _MAX_STEP_FACTOR)
        return replace(
            self,
            steps=steps or math.ceil(self.steps * factor),
            caution=self.caution / min(factor, 1),
            mix=self.mix and width <= _MAX_MIXED,
        )


class Learnt(NamedTuple):
    kernel: Kernel
    noise: float  # what ridge adds to the diagonal for a row of weight 1


class Group(NamedTuple):
    """How one array of parameters is learnt. All start at zero, where their prior peaks."""

    rate: float
    precision: float = 0.0
    # Beyond about this size the prior hardly pulls any more, so that strong evidence wins.
    tail: float = math.inf
    # If the entries share one step size, those with little evidence move little.
    shares_step: bool = False


GROUPS = {
    "scale": Group(0.08),
    "noise": Group(0.12),
    "sharpness": Group(0.05),
    "sources": Group(0.12, 0.3, 1.5),
    "columns": Group(0.06, 1.0),
    "ramps": Group(0.06, 3.0, 1.0, True),
    "mix": Group(0.03, 4.0),
}


class Family:
    """The kernels of one recipe. All parameters but the mix are logarithms of factors."""

    def __init__(self, recipe: Recipe, ramps: Ramps, sources: Indices) -> None:
        self._recipe, self._ramps = recipe, ramps
        self._terms = [(recipe.base, 1.0), (_L1, _ADDITIVE)][: 1 + recipe.additive]
        _, self._sources, sizes = np.unique(sources, return_inverse=True, return_counts=True)
        # A source's only column, and a column's only ramp, have no parameter of their own.
        self._has_siblings = sizes[self._sources] > 1
        self._is_bent = (self._ramps.counts > 1)[self._ramps.columns]
        self._starts = [
            self._ramps.start * distance / len(sizes) ** (1 if _is_l1(kernel) else 0.5)
            for (kernel, _), distance in zip(self._terms, _START_DISTANCES, strict=False)
        ]
        terms, width = len(self._terms), len(self._sources)
        self._root = math.sqrt(width)  # The mix's entries are in this unit.
        self.parameters: Parameters = {
            "scale": np.zeros(terms),
            "noise": np.zeros(1),
            "sharpness": np.zeros(1),
        }
        if recipe.scales:
            self.parameters["sources"] = np.zeros((terms, len(sizes)))
            self.parameters["columns"] = np.zeros((terms, width))
        if recipe.warp:
            self.parameters["ramps"] = np.zeros(len(self._is_bent))
        if recipe.mix:
            self.parameters["mix"] = np.zeros((width, width))

    def learnt(self) -> Learnt:
        """Return the present kernel, scaled so that it has the base kernel's k(x, x)."""
        total = sum(amplitude for _, amplitude in self._terms)
        kernels = []
        for term, (kernel, amplitude) in enumerate(self._terms):
            if self._recipe.mix and term == 0:
                kernel = kernel.after(self._mix())
            kernel = kernel.after(self._ramps.warp(self._heights(term)))
            kernels.append(kernel if total == 1 else amplitude / total * kernel)
        return Learnt(sum(kernels[1:], kernels[0]), self._noise() / total + _LEAST_NOISE)

    def gradient(self, batch: Problem) -> Parameters:
        """Return the slopes of the recipe's objective on this batch."""
        places, terms = self._ramps.places(batch.X), range(len(self._terms))
        heights = [self._heights(term) for term in terms]
        warped = [self._ramps.apply(each, places) for each in heights]
        mix = self._mix() if self._recipe.mix else None
        inputs = warped if mix is None else [linalg.matmul(warped[0], mix, 1), *warped[1:]]
        grams = [kernel._gram(inputs[term], 1) for term, (kernel, _) in enumerate(self._terms)]

        matrix = grams[0].to_array()
        if self._recipe.additive:
            matrix += _ADDITIVE * grams[1].to_array()
        noise = self._noise() / batch.weights
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + _LEAST_NOISE) + noise)
        if not linalg.cholesky(matrix, 1):
            raise ValueError(f"{self._recipe.base!r} is not positive definite on these rows.")
        coef = linalg.solve_cholesky(matrix, batch.targets(), 1)
        sharpness = _START_SHARPNESS * math.exp(self.parameters["sharpness"][0])
        slopes = self._recipe.objective(linalg.invert_cholesky(matrix, 1), coef, batch, sharpness)

        # The lower triangle now stands for the whole matrix.
        by_entries = slopes.by_matrix
        np.fill_diagonal(by_entries, by_entries.diagonal() / 2)
        found = {name: np.zeros_like(values) for name, values in self.parameters.items()}
        found["noise"][0] = np.sum(by_entries.diagonal() * noise)
        found["sharpness"][0] = slopes.by_log_sharpness
        for term, (kernel, amplitude) in enumerate(self._terms):
            sides = kernel._backward(
                inputs[term], None, by_entries, 1, lower_only=True, by_rows=True
            )
            assert sides.rows is not None
            assert sides.columns is not None
            by_inputs = amplitude * (sides.rows + sides.columns)
            if mix is not None and term == 0:
                found["mix"] = linalg.matmul(warped[0].T, by_inputs, 1) / self._root
                by_inputs = linalg.matmul(by_inputs, mix.T, 1)
            by_ramps = self._ramps.backward(places, by_inputs) * heights[term]
            by_columns = np.bincount(self._ramps.columns, by_ramps)
            found["scale"][term] = by_columns.sum()
            if self._recipe.scales:
                found["sources"][term] = np.bincount(self._sources, by_columns)
                found["columns"][term] = by_columns * self._has_siblings
            if self._recipe.warp:
                found["ramps"] += by_ramps * self._is_bent
        return found

    def _heights(self, term: int) -> Floats:
        given = self.parameters
        logs = given["scale"][term] + given.get("ramps", 0)
        if self._recipe.scales:
            by_columns = given["sources"][term, self._sources] + given["columns"][term]
            logs = logs + by_columns[self._ramps.columns]
        return np.asarray(self._starts[term] * np.exp(logs))

    def _mix(self) -> Floats:
        return np.asarray(np.eye(len(self._sources)) + self.parameters["mix"] / self._root)

    def _noise(self) -> float:
        return _START_NOISE * math.exp(self.parameters["noise"][0])


def _is_l1(kernel: Kernel) -> bool:
    return all(leaf.metric in ("l1", "none") for leaf in leaves_of(kernel._steps()))
