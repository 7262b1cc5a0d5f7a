"""The interface to the one native solver that serves every SVM.

It minimises ½βᵀKβ + pᵀβ + ε‖β‖₁ subject to lower ≤ β ≤ upper. Σβ and ‖β‖₁ may also be fixed.
src/cpp/svm/problem.h has the details. Native code reads the tuples' fields by position.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.native import core
from mercer._support.arrays import Floats, Indices
from mercer._support.progress import Progress

_STOPS = ("converged", "step_limit", "time_limit", "rounding", "unbounded")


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


@dataclass(frozen=True)
class DualProblems(Sequence[DualProblem]):
    """Problems of one kind, whose arrays are joined end to end.

    Hundreds of classes have so many pairs that an object for each would cost more than solving it.
    """

    joined: DualProblem  # its norm is not used
    ends: Indices
    norms: Floats | None = None

    @classmethod
    def of(cls, problems: Sequence[DualProblem]) -> "DualProblems":
        """Join problems that differ only in their arrays and norms."""
        if isinstance(problems, cls):
            return problems
        joined = DualProblem._make(
            np.concatenate(field) if isinstance(field[0], np.ndarray) else field[0]
            for field in zip(*problems, strict=True)
        )
        norms = None if joined.norm is None else np.array([each.norm for each in problems])
        return cls(joined, np.cumsum([len(each.rows) for each in problems]), norms)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, at: Any) -> Any:
        rows, linear, lower, upper, epsilon, total, _, start, gap_unit = self.joined
        part = _part(self.ends, at)
        arrays = rows[part], linear[part], lower[part], upper[part]
        norm = None if self.norms is None else float(self.norms[at])
        start = None if start is None else start[part]
        return DualProblem(*arrays, epsilon, total, norm, start, gap_unit)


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
    stop: str  # one of _STOPS
    steps: int
    entries_computed: int
    entries_from_cache: int


@dataclass(frozen=True)
class DualSolutions(Sequence[DualSolution]):
    """The solutions of `DualProblems`, with their values joined in the same way."""

    values: Floats
    ends: Indices
    figures: Floats  # a row for each problem, with the other fields; a stop is its number

    @classmethod
    def of(cls, solutions: Sequence[DualSolution]) -> "DualSolutions":
        if isinstance(solutions, cls):
            return solutions
        values = [each.values for each in solutions]
        figures = [(*each[1:7], _STOPS.index(each.stop), *each[8:]) for each in solutions]
        return cls(np.concatenate(values), np.cumsum(list(map(len, values))), np.array(figures))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, at: Any) -> Any:
        *reals, stop, steps, computed, cached = self.figures[at].tolist()
        whole = [_STOPS[int(stop)], int(steps), int(computed), int(cached)]
        return DualSolution._make([self.values[_part(self.ends, at)], *reals, *whole])

    def field(self, name: str) -> Floats:
        """Return one figure of every solution."""
        return self.figures[:, DualSolution._fields.index(name) - 1]

    def unconverged(self) -> list[DualSolution]:
        return [self[at] for at in self.field("stop").nonzero()[0]]


def _part(ends: Indices, at: int) -> slice:
    return slice(ends.item(at - 1) if at % len(ends) else 0, ends.item(at))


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
) -> list[list[DualSolutions]]:
    """Solve every problem on every matrix, along every path.

    The result is indexed by matrix, stage and problem. The stages of all paths are joined in order.
    """
    batch, natives = DualProblems.of(problems), [gram.native for gram in grams]
    values, figures = core.solve_duals(
        natives, batch.joined, batch.ends, batch.norms, paths, settings, progress, grams[0].threads
    )
    return [
        [DualSolutions(joined, batch.ends, rows) for joined, rows in zip(*of_matrix, strict=True)]
        for of_matrix in zip(values, figures, strict=True)
    ]
