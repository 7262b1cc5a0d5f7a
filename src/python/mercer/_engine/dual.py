"""The interface to the one native solver that serves every SVM.

It minimises ½βᵀKβ + pᵀβ + ε‖β‖₁ subject to lower ≤ β ≤ upper. Σβ and ‖β‖₁ may also be fixed.
src/cpp/svm/problem.h has the details. Native code reads the tuples' fields by position.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mercer._engine.gram import Gram
from mercer._engine.native import core
from mercer._support.arrays import Floats, Indices
from mercer._support.progress import Progress


class DualProblem(NamedTuple):
    rows: Indices  # the matrix's row for each variable
    linear: Floats  # p
    lower: Floats
    upper: Floats
    epsilon: float = 0.0
    sum: float | None = 0.0
    norm: float | None = None
    start: Floats | None = None  # a guess at β, which need not be feasible
    gap_unit: str = "one"  # the tolerance is relative to "one", the "margin" or the "level"


class Stage(NamedTuple):
    """A variation of a problem, such as a fold or another C.

    A path is a list of stages. Each stage but the first starts from the solution of its parent.
    """

    tolerance: float
    parent: int | None = None
    scale: float = 1.0  # multiplies all bounds
    row_weights: Floats | None = None  # multiply each row's bounds; 0 holds a row out
    epsilon: float | None = None
    scores_only: bool = False  # whether to solve loosely, and return Kβ instead of β


class DualSolution(NamedTuple):
    values: Floats  # β, or Kβ if the stage is `scores_only`
    intercept: float
    epsilon: float
    objective: float
    gap: float
    gap_unit: float
    lowest_rise: float  # the lowest slope among the variables that can still grow
    stop: str  # "converged", "step_limit", "time_limit", "rounding" or "unbounded"
    steps: int
    entries_computed: int
    entries_from_cache: int


@dataclass(frozen=True, kw_only=True)
class SolverSettings:
    max_steps: int
    cache_bytes: int
    deadline: float = math.inf  # on the clock of time.monotonic
    precision: str = "auto"
    shrinking: bool = True
    caching: str = "auto"  # bench/ also measures "always" and "never"

    @property
    def seconds(self) -> float:
        return self.deadline - time.monotonic()


def solve_duals(
    grams: Sequence[Gram],
    problems: Sequence[DualProblem],
    paths: Sequence[Sequence[Stage]],
    settings: SolverSettings,
    progress: Progress,
) -> list[list[list[DualSolution]]]:
    """Solve every problem on every matrix, along every path.

    The result is indexed by matrix, stage and problem. The stages of all paths are joined in order.
    """
    results = core.solve_duals(
        [gram.native for gram in grams], problems, paths, settings, progress, grams[0].threads
    )
    solutions = [DualSolution(*fields) for fields in results]
    stages = sum(map(len, paths))
    size = stages * len(problems)
    return [
        [solutions[first + stage : first + size : stages] for stage in range(stages)]
        for first in range(0, len(solutions), size)
    ]
