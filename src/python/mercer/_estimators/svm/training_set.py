"""The validated rows of an SVM's fit, and their Gram matrix.

Equal rows are merged into one weighted row. The dual problems and the Gram are on the merged rows,
which are sorted by class or by target.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer._engine.compiled import frame_centre
from mercer._engine.dual import DualProblem, DualProblems
from mercer._engine.duplicates import MergedRows
from mercer._engine.gram import Gram
from mercer._engine.scales import robust_deviation
from mercer._estimators.centring import centre_linear_terms, choose_origin, kernel_around
from mercer._estimators.classes import Classes
from mercer._support.arrays import Floats, Indices, Rows
from mercer.kernels import Kernel, Polynomial
from mercer.kernels._gamma import Sample

_MAX_ROWS = 2**31 - 1  # support_ is int32, as in scikit-learn

# Native code cannot centre a polynomial kernel, so centring one is slow. It is done only if three
# conditions hold. First, the kernel's values are above this, so that their rounding errors approach
# the usual tolerance.
_LARGE_VALUE = 1e12
# Second, the squared distances between rows are below this fraction of those values.
_NEAR_ROWS = 1e-2
# Third, the centred values are below this, which is small enough to give a model.
_HOPELESS_VALUE = 1e14


class TrainingGram(NamedTuple):
    """The matrix of the merged rows. If there is an `origin`, the kernel is centred on that row."""

    kernel: Kernel
    gram: Gram
    origin: Rows | None


class TrainingSet:
    """The checked and merged rows of one fit, with their weights and their labels or targets.

    A classifier passes `classes`, a regressor passes `targets`, and a one-class SVM passes neither.
    Without classes, every row is in class 0.
    """

    def __init__(
        self,
        X: Rows,
        weights: Floats,
        threads: int,
        *,
        merges: bool,
        classes: Classes | None = None,
        targets: Floats | None = None,
    ) -> None:
        if len(weights) > _MAX_ROWS:
            raise ValueError(f"X has {len(weights):,} rows, but an SVM takes up to {_MAX_ROWS:,}.")
        self.X, self.weights, self.threads = X, weights, threads
        self.class_names = classes.names if classes else np.empty(0)
        self.class_weights = classes.class_weights if classes else np.ones(1)
        self.labels = classes.labels if classes else np.zeros(len(weights), np.int64)
        keys = self.labels.astype(np.float64) if targets is None else targets
        self.merged = MergedRows(X if merges else None, keys, weights, threads)
        self.merged_labels = self.labels[self.merged.rows]
        self.merged_targets = keys[self.merged.rows]
        self.sample = Sample(X, self.merged.rows, self.merged.weights)
        self.is_regression = targets is not None

    def bounds(self, C: float) -> Floats:
        """Return the bound on each merged row's coefficient."""
        return C * self.class_weights[self.merged_labels] * self.merged.weights

    @cached_property
    def class_sizes(self) -> Indices:
        """The number of merged rows in each class."""
        return np.bincount(self.merged_labels)

    @property
    def members(self) -> list[Indices]:
        """The merged rows of each class."""
        return np.split(np.arange(len(self.merged_labels)), self.class_sizes.cumsum()[:-1])

    @cached_property
    def pairs(self) -> Indices:
        """The positive and the negative class of each problem."""
        # scikit-learn's decision is positive for the first of a pair, but for the second of two.
        classes = np.arange(len(self.class_names))
        pairs = np.array((classes[:, None] < classes).nonzero()).T
        return pairs[:, ::-1] if len(classes) == 2 else pairs

    def cells(self, problems: Sequence[DualProblem]) -> Indices:
        """Return the place of every variable in a flattened `dual_coef_` of the merged rows."""
        if len(problems) == 1:
            return problems[0].rows
        # A row has a coefficient against each of the other classes, in their order.
        own, other = self.pairs.ravel(), self.pairs[:, ::-1].ravel()
        lines = (other - (other > own)) * len(self.merged_labels)
        return lines.repeat(self.class_sizes[own]) + DualProblems.of(problems).joined.rows

    def tolerance(self, tol: float) -> float:
        """Return the KKT gap at which the solver stops."""
        # A regressor's gap has the targets' unit, and tiny targets would all be within tol of each
        # other. A tol that the caller has already made small enough stays as it is.
        return min(tol, self.target_deviation * max(10 * tol, 1e-8)) if self.is_regression else tol

    @cached_property
    def target_deviation(self) -> float:
        """The targets' standard deviation without outliers, or 1 if they are constant."""
        targets, weights = self.merged_targets, self.merged.weights
        if (span := targets[-1] - targets[0]) == 0:
            return 1.0
        deviations = (targets - np.average(targets, weights=weights)) / span
        plain = float(span * math.sqrt(np.average(deviations**2, weights=weights)))
        # The targets are sorted, so their quartiles are a free test for outliers.
        if plain <= 2 * (targets[3 * len(targets) // 4] - targets[len(targets) // 4]):
            return plain
        return float(robust_deviation(targets, weights)) or plain

    def gram(self, kernel: Kernel, problem: DualProblem) -> TrainingGram:
        """Return the matrix for problems of this kind, centred where that keeps more digits.

        If the rows are far from zero, most digits of x·z hold their common offset. With Σβ = 0,
        centring the kernel removes that offset and changes only the intercept.
        """
        X, rows = self.X, self.merged.rows
        centred = centre_linear_terms(kernel) if problem.sum == 0 else kernel
        origin = None if centred is kernel else frame_centre(X, rows)
        origin = None if origin is None else kernel._without_unread(origin)
        if (program := centred._program()) and centred is not kernel and not program.only_selects:
            # The centre of the transformed rows is not the transform of their centre.
            centred = kernel_around(kernel, origin)
        gram = centred._gram(X, self.threads, rows)
        if centred is not kernel:
            return TrainingGram(kernel, gram, origin)
        is_polynomial = problem.sum == 0 and isinstance(kernel, Polynomial)
        if is_polynomial and _typical_value(gram) > _LARGE_VALUE:
            origin = choose_origin(kernel, X, rows, near=_NEAR_ROWS)
            around = kernel_around(kernel, origin)._gram(X, self.threads, rows)
            if origin is not None and _typical_value(around) < _HOPELESS_VALUE:
                return TrainingGram(kernel, around, origin)
        return TrainingGram(kernel, gram, None)


def _typical_value(gram: Gram) -> float:
    """Return the median k(x, x) of a few rows."""
    rows = np.arange(0, gram.shape[0], gram.shape[0] // 8 + 1)
    return float(np.sort(gram.subset(rows, rows).diagonal())[len(rows) // 2])
