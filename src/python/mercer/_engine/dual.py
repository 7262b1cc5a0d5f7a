"""The one solver for every SVM. src/cpp/svm/problem.h has the details.

minimise ½βᵀKβ + pᵀβ + ε‖β‖₁ subject to lower ≤ β ≤ upper, and perhaps a fixed Σβ and ‖β‖₁.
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
    rows: Indices
    linear: Floats
    lower: Floats
    upper: Floats
    epsilon: float = 0.0
    sum: float | None = 0.0
    norm: float | None = None
    start: Floats | None = None
    gap_unit: str = "one"  # or "margin" or "level"


class Stage(NamedTuple):
    """A variation of a problem, which starts from the solution of its parent."""

    tolerance: float
    parent: int | None = None
    scale: float = 1.0
    row_weights: Floats | None = None
    epsilon: float | None = None
    scores_only: bool = False


class DualSolution(NamedTuple):
    values: Floats  # β; for a draft, Kβ
    intercept: float
    epsilon: float
    objective: float
    gap: float
    gap_unit: float
    lowest_rise: float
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
    courses: Sequence[Sequence[Stage]],
    settings: SolverSettings,
    progress: Progress,
) -> list[list[list[DualSolution]]]:
    """Every problem on every matrix, through every course.

    The result is indexed by matrix, by stage (of one course after another), and by problem.
    """
    results = core.solve_duals(
        [gram.native for gram in grams], problems, courses, settings, progress, grams[0].threads
    )
    solutions = [DualSolution(*fields) for fields in results]
    stages = sum(map(len, courses))
    size = stages * len(problems)
    return [
        [solutions[first + stage : first + size : stages] for stage in range(stages)]
        for first in range(0, len(solutions), size)
    ]
