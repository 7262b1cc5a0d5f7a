"""The rows of a fit, their matrix, and the start that an earlier fit gives them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mercer._engine.compiled import frame_centre
from mercer._engine.dual import DualProblem
from mercer._engine.duplicates import MergedRows
from mercer._engine.gram import Gram
from mercer._engine.scales import robust_deviation
from mercer._estimators.centring import centre_linear_terms
from mercer._support.arrays import Floats, Indices, Rows
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample


class Matrix(NamedTuple):
    """Of the merged rows."""

    kernel: Kernel
    gram: Gram
    origin: Rows | None  # where the intercepts hold, if not at zero


@dataclass(frozen=True)
class Training:
    """The rows of a machine without classes are all in class 0."""

    X: Rows
    labels: Indices
    targets: Floats
    weights: Floats
    class_weights: Floats
    merged: MergedRows

    @property
    def sample(self) -> Sample:
        return Sample(self.X, self.merged.rows, self.merged.weights)

    @property
    def merged_labels(self) -> Indices:
        return self.labels[self.merged.rows]

    @cached_property
    def target_deviation(self) -> float:
        """The targets' standard deviation without any wild ones, or 1 if they are constant."""
        targets, weights = self.targets[self.merged.rows], self.merged.weights
        if np.ptp(targets) == 0:
            return 1.0
        deviations = (targets - np.average(targets, weights=weights)) / np.ptp(targets)
        plain = float(np.ptp(targets) * math.sqrt(np.average(deviations**2, weights=weights)))
        # The targets are sorted, and their quartiles clear ordinary data at no cost.
        if plain <= 2 * (targets[3 * len(targets) // 4] - targets[len(targets) // 4]):
            return plain
        return float(robust_deviation(targets, weights)) or plain

    def bounds(self, C: float) -> Floats:
        """Of the merged rows."""
        return C * self.class_weights[self.merged_labels] * self.merged.weights

    def matrix(self, kernel: Kernel, problem: DualProblem, threads: int) -> Matrix:
        # With Σβ = 0 a shift changes only the intercept, and far from the origin x·z would spend
        # its digits on the shift.
        centred = centre_linear_terms(kernel) if problem.sum == 0 else kernel
        gram = centred._gram(self.X, threads, self.merged.rows)
        return Matrix(kernel, gram, None if centred is kernel else self._centre)

    @cached_property
    def _centre(self) -> Rows | None:
        """The row around which centred dot products are taken, unless it is zero."""
        return frame_centre(self.X, self.merged.rows)


class EarlierFit(NamedTuple):
    support: Indices
    coef: Floats  # β, laid out like `dual_coef_`
    cost: float
    classes: Any

    def start(
        self, problems: Sequence[DualProblem], training: Training, cells: Indices, cost: float
    ) -> list[DualProblem]:
        """Rows are matched by number. The solver makes any start feasible, so none is wrong."""
        coef = np.zeros((len(self.coef), len(training.weights)))
        present = self.support < len(training.weights)
        coef[:, self.support[present]] = self.coef[:, present]
        ratio = cost / self.cost if math.isfinite(self.cost) else 1
        # Whether β should grow with C is for the solver to find, unless its norm has to.
        if ratio < 1 or problems[0].norm is not None:
            coef *= ratio
        ends = np.cumsum([len(problem.rows) for problem in problems])
        starts = np.split(training.merged.totals(coef).ravel()[cells], ends[:-1])
        return [each._replace(start=start) for each, start in zip(problems, starts, strict=True)]
