"""The SVM duals, as data for the one native solver (src/cpp/solvers/dual_problem.h):

minimise ½βᵀKβ + pᵀβ + ε‖β‖₁ subject to lower ≤ β ≤ upper, and Σβ = 0 if balanced.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mercer._arrays import Floats, Indices
from mercer._native import core


class DualProblem(NamedTuple):
    rows: Indices
    linear: Floats
    lower: Floats
    upper: Floats
    epsilon: float
    balanced: bool


class DualSolution(NamedTuple):
    coef: Floats
    intercept: float
    objective: float
    gap: float
    stop: str  # "converged", "step_limit", "time_limit" or "rounding"
    steps: int
    entries_computed: int
    entries_from_cache: int


@dataclass(frozen=True, kw_only=True)
class SolverSettings:
    tolerance: float
    max_steps: int
    cache_bytes: int
    deadline: float = math.inf  # on the clock of time.monotonic
    precision: str = "auto"
    shrinking: bool = True
    caching: str = "auto"  # bench/ also measures "always" and "never"

    @property
    def seconds(self) -> float:
        return self.deadline - time.monotonic()


def classification(
    positive: Indices, negative: Indices, bounds: Floats, *, intercept: bool
) -> DualProblem:
    """The soft margin between two sets of rows, with β = yα. `bounds` has each row's C."""
    rows = np.concatenate([positive, negative])
    signs = np.repeat([1.0, -1.0], [len(positive), len(negative)])
    limits = signs * bounds[rows]
    return DualProblem(rows, -signs, np.minimum(limits, 0), np.maximum(limits, 0), 0.0, intercept)


def regression(targets: Floats, bounds: Floats, epsilon: float, *, intercept: bool) -> DualProblem:
    """The ε-insensitive loss on all rows, with β = α − α*."""
    return DualProblem(np.arange(len(targets)), -targets, -bounds, bounds, epsilon, intercept)


def solve_duals(
    gram: core.Gram,
    problems: Sequence[DualProblem],
    settings: SolverSettings,
    threads: int,
    *,
    progress_label: str | None = None,
) -> list[DualSolution]:
    if progress_label is None:
        results = core.solve_duals(gram, problems, settings, None, threads)
    else:
        with tqdm(total=100, desc=progress_label, bar_format="{l_bar}{bar}| {elapsed}") as bar:

            def show(share: float) -> None:
                bar.update(int(100 * share) - bar.n)

            results = core.solve_duals(gram, problems, settings, show, threads)
            show(1)
    return [DualSolution(*fields) for fields in results]
