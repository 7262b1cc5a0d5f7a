"""The interface between a Gaussian process's solvers and its estimator.

A `Process` is one way to solve for given rows. It returns a `Posterior`, which is plain data that
a model file holds, and which makes all predictions. Everything here is in standardised units.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Against
from mercer._support.arrays import Floats, Indices, Rows, batches, take_rows
from mercer.kernels import Kernel

# The first rows of V hold nearly all of its size, so they are summed apart from the others.
_LARGE_ROWS = 16


def small_batches(X: Rows, outputs: int, budget: float) -> Iterator[tuple[slice, Rows]]:
    """Yield runs of rows, few enough that several arrays of their outputs fit the budget."""
    step = int(min(max(budget / (64 * outputs), 16), X.shape[0]))
    for first in range(0, X.shape[0], step):
        run = X if step == X.shape[0] else take_rows(X, slice(first, first + step))
        for span, batch in batches(run, outputs):
            yield slice(first + span.start, first + span.start + batch.shape[0]), batch


class Observations(NamedTuple):
    """The rows of positive weight. The variance of a row's noise is (noise + known) / weight."""

    X: Rows
    targets: Floats
    weights: Floats
    known: Floats | float = 0.0

    def take(self, rows: Indices) -> "Observations":
        known = self.known[rows] if isinstance(self.known, np.ndarray) else self.known
        return Observations(take_rows(self.X, rows), self.targets[rows], self.weights[rows], known)


class Solution(NamedTuple):
    posterior: "Posterior"
    rows: Indices  # the observations that are the centres
    evidence: float
    jitter_shift: float = 0  # about how far the jitter has moved the mean at a typical row
    # The likeliest factor on K + D is yᵀ(K + D)⁻¹y over the size of y. `misfit` is the value that
    # `evidence` contains. `likeliest_factor` comes from the mean, which may be more exact.
    misfit: float = 1
    likeliest_factor: float = 1

    def amplified(self, factor: float, size: int) -> "Solution":
        """Return the solution for factor·(K + D), where y has this size. It consumes this one."""
        gain = size * (self.misfit * (1 - 1 / factor) - math.log(factor)) / 2
        posterior = self.posterior.amplified(factor)
        return Solution(posterior, self.rows, self.evidence + gain, self.jitter_shift)


class Likelihood(Protocol):
    """What learning maximises."""

    def likelihood(self, kernel: Kernel, noise: float) -> float: ...

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        """Return the log likelihood, and its slopes by the logarithms of theta and of the noise."""


class Process(Likelihood, Protocol):
    """One way to solve a Gaussian process on given rows and targets."""

    def solve(self, kernel: Kernel, noise: float) -> Solution: ...


class Context(NamedTuple):
    """What the estimator lends to its posterior for one prediction."""

    kernel: Kernel
    noise: float
    centres: Rows
    against: Callable[[], Against]  # packs the centres when it is first called
    expansion: Callable[[Rows, int], Floats] | None  # k(X, centres)·coef, if there is a `coef`
    threads: int
    budget: float  # the bytes that a batch may take

    def cross(self, X: Rows) -> Floats:
        """Return k(centres, X)."""
        return self.against()(X, self.threads).to_array()


class Posterior:
    """A process after its observations. It never changes, so copies of a model may share it.

    By default the mean is k(x, centres)·coef, and the covariance of new rows is K − VᵀV, where
    `_whitened` gives V. `leave_one_out`, `process` and `extended` need all the observations.
    """

    solver: ClassVar[str]
    coef: Floats | None  # a subclass sets None if its mean is not such a sum

    def mean(self, context: Context, X: Rows) -> Floats:
        """Return a column for each target."""
        assert context.expansion is not None
        return context.expansion(X, context.threads)

    def variances(self, context: Context, X: Rows, prior: Floats) -> Floats:
        """Return the function's variance at each row. `prior` holds each k(x, x)."""
        variances = prior.copy()
        for span, squares in self._squares(context, X):
            variances[span] -= squares
        return variances

    def moments(self, context: Context, X: Rows, prior: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variances."""
        return self.mean(context, X), self.variances(context, X, prior)

    def covariance(self, context: Context, X: Rows) -> Floats:
        prior = context.kernel._gram(X, context.threads).to_array()
        return self._add_products(context, X, prior, -1)

    @property
    def workspace(self) -> int:
        """The numbers that `covariance` holds for each new row, apart from its result."""
        raise NotImplementedError

    def leave_one_out(self, context: Context, data: Observations) -> tuple[Floats, Floats, Floats]:
        """Return each row's mean and variance given all the others, and its noise's variance."""
        raise NotImplementedError

    def process(self, data: Observations, threads: int, budget: float) -> Process:
        """Return a process of the kind that made this posterior."""
        raise NotImplementedError

    def amplified(self, factor: float) -> "Posterior":
        """Return the posterior for factor·(K + D). It may overwrite this one's arrays."""
        raise NotImplementedError

    def extended(
        self, kernel: Kernel, noise: float, data: Observations, threads: int, budget: float
    ) -> Solution:
        """Solve for `data`, which begins with this posterior's rows. Any target may differ."""
        return self.process(data, threads, budget).solve(kernel, noise)

    def _whitened(self, context: Context, X: Rows) -> Floats:
        """Return V, with a column for each row."""
        raise NotImplementedError

    def _parts(self, context: Context, X: Rows) -> list[Floats]:
        V = self._whitened(context, X)
        return np.split(V, [_LARGE_ROWS]) if len(V) > _LARGE_ROWS else [V]

    def _squares(self, context: Context, X: Rows) -> Iterator[tuple[slice, Floats]]:
        """Yield the terms of the diagonal of VᵀV."""
        for span, batch in small_batches(X, self.workspace, context.budget):
            for V in self._parts(context, batch):
                yield span, np.einsum("ij,ij->j", V, V)

    def _add_products(self, context: Context, X: Rows, total: Floats, sign: int) -> Floats:
        for V in self._parts(context, X):
            linalg.add_product(total, V.T, V, context.threads, scale=sign)
        return total


@dataclass(eq=False)
class Prior(Posterior):
    """A process with no observations."""

    outputs: int
    coef = None

    def mean(self, context: Context, X: Rows) -> Floats:
        return np.zeros((X.shape[0], self.outputs))

    @property
    def workspace(self) -> int:
        return 1

    def _whitened(self, context: Context, X: Rows) -> Floats:
        return np.zeros((1, X.shape[0]))


@dataclass(eq=False)
class InducingPosterior(Posterior):
    """A posterior with V = root·factor⁻¹·k(centres, X). None stands for the identity."""

    solver = "inducing"
    coef: Floats
    factor: Floats | None
    root: Floats | None

    @property
    def workspace(self) -> int:
        return len(self.coef) * (1 if self.root is None else 2)

    def _whitened(self, context: Context, X: Rows) -> Floats:
        V = context.cross(X)
        if self.factor is not None:
            linalg.solve_lower(self.factor, V, context.threads)
        return V if self.root is None else linalg.matmul(self.root, V, context.threads)
