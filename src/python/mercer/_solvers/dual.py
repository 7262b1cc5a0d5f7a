"""The dual problem of each kind of SVM, and `solve`, which prepares solutions for a model."""

from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.dual import (
    DualProblem,
    DualProblems,
    DualSolution,
    DualSolutions,
    SolverSettings,
    Stage,
    solve_duals,
)
from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Indices
from mercer._support.parameters import Message
from mercer._support.progress import Progress, ignore_progress
from mercer._support.warnings import warn

# A ν-classifier's margin has vanished if the gap is more than this fraction of it.
_MAX_GAP_IN_MARGINS = 0.1
# When the margin vanishes, the gap's unit is a billionth of one row's score. The replacement margin
# is this many units, which makes C·k(x, x) about 1,000.
_NARROW_MARGIN = 1e6


def classification(
    sizes: Indices, pairs: Indices, bounds: Floats, *, intercept: bool = True
) -> DualProblems:
    """Return a soft-margin problem, with β = yα, for each (positive, negative) pair of classes.

    The rows are sorted by class. `sizes` counts those of each class, and `bounds` has each row's C.
    """
    sides = pairs.ravel()
    counts = sizes[sides]
    ends = counts.cumsum()
    rows = np.arange(ends[-1]) + (sizes.cumsum()[sides] - ends).repeat(counts)
    is_positive, room = (np.arange(len(sides)) % 2 == 0).repeat(counts), bounds[rows]
    lower, upper = np.where(is_positive, 0.0, -room), np.where(is_positive, room, 0.0)
    linear = np.where(is_positive, -1.0, 1.0)
    joined = DualProblem(rows, linear, lower, upper, sum=0 if intercept else None)
    return DualProblems(joined, ends[1::2])


def nu_classification(sizes: Indices, pairs: Indices, bounds: Floats, nu: float) -> DualProblems:
    """Return problems in which the solver finds the margin, as −ε."""
    soft = classification(sizes, pairs, bounds)
    totals = np.add.reduceat(bounds, sizes.cumsum() - sizes)
    joined = soft.joined._replace(linear=np.zeros(soft.ends[-1]), gap_unit="margin")
    return DualProblems(joined, soft.ends, nu * totals[pairs].sum(axis=1))


def regression(targets: Floats, bounds: Floats, epsilon: float, *, intercept: bool) -> DualProblem:
    """Return the problem for the ε-insensitive loss, with β = α − α*."""
    rows = np.arange(len(targets))
    return DualProblem(rows, -targets, -bounds, bounds, epsilon, 0.0 if intercept else None)


def quantile(targets: Floats, costs: Floats, share: float, *, intercept: bool) -> DualProblem:
    """Return the problem for the pinball loss, which puts this share of the targets below f."""
    plain = regression(targets, costs, 0.0, intercept=intercept)
    return plain._replace(lower=(share - 1) * costs, upper=share * costs)


def nu_regression(targets: Floats, bounds: Floats, nu: float) -> DualProblem:
    """Return the problem in which the solver finds ε. Each row has the variables α and −α*."""
    [both] = classification(np.array([len(targets)]), np.array([[0, 0]]), bounds)
    return both._replace(linear=-np.tile(targets, 2), norm=nu * bounds.sum())


def one_class(bounds: Floats, nu: float) -> DualProblem:
    zeros = np.zeros(len(bounds))
    return DualProblem(
        np.arange(len(bounds)), zeros, zeros, bounds, sum=nu * bounds.sum(), gap_unit="level"
    )


def solve(
    gram: Gram,
    problems: Sequence[DualProblem],
    path: Sequence[Stage],
    settings: SolverSettings,
    progress: Progress,
) -> list[DualSolutions]:
    """Return the solutions by stage and then by problem. The problems are all of one kind."""
    [stages] = solve_duals([gram], problems, [path], settings, progress)
    if (gap_unit := problems[0].gap_unit) == "level":
        inside = [_with_edge_inside(each, path[0].tolerance) for each in stages[0]]
        stages[0] = DualSolutions.of(inside)
    elif gap_unit == "margin":
        _replace_vanished_margins(stages, gram, problems, path, settings)
    return stages


def margins(problems: Sequence[DualProblem], solutions: Sequence[DualSolution]) -> Floats:
    """Return what each solution is divided by to give a model. Only a ν-classifier's is not 1.

    Dividing by the margin gives the soft-margin solution for C = 1 / margin.
    """
    if problems[0].gap_unit != "margin":
        return np.ones(len(solutions))
    return np.array([max(-each.epsilon, each.gap) or 1.0 for each in solutions])


def _with_edge_inside(solution: DualSolution, tolerance: float) -> DualSolution:
    """Put a one-class offset just below all rows on the edge, so that they count as inliers."""
    lowest = solution.lowest_rise
    offset = lowest - tolerance * solution.gap_unit / 5 - 1e-12 * abs(lowest)
    return solution._replace(intercept=max(solution.intercept, -offset))


def _replace_vanished_margins(
    stages: list[DualSolutions],
    gram: Gram,
    problems: Sequence[DualProblem],
    path: Sequence[Stage],
    settings: SolverSettings,
) -> None:
    """Where a ν-classifier's margin has vanished, use the solution for a narrow soft margin.

    The optimum there is w = 0, whose direction is rounding noise. As nu falls towards the value at
    which that begins, the model tends to the soft margin with a large C.
    """
    limit = max(path[0].tolerance, _MAX_GAP_IN_MARGINS)
    narrow = {
        at: _NARROW_MARGIN * each.gap_unit or 1
        for at, each in enumerate(stages[0])
        if each.stop in ("converged", "rounding") and each.gap >= limit * -each.epsilon
    }
    if not narrow:
        return
    nu = problems[0].norm / (problems[0].upper - problems[0].lower).sum()
    text = (
        "is too small for classes that this kernel hardly tells apart: the margin vanishes. The "
        "model has a narrow margin instead, which more rows violate."
    )
    message = Message(text, "nu", f"{nu:g}", nu="raise {}", kernel="change the {}")
    warn(message, ConvergenceWarning)
    soft = [_with_margin(problems[at], margin) for at, margin in narrow.items()]
    for number, found in enumerate(solve(gram, soft, path, settings, ignore_progress)):
        stage = list(stages[number])
        for (at, margin), solution in zip(narrow.items(), found, strict=True):
            stage[at] = _as_nu_solution(solution, margin)
        stages[number] = DualSolutions.of(stage)


def _with_margin(problem: DualProblem, margin: float) -> DualProblem:
    """Turn a problem of `nu_classification` into the soft margin for C = 1 / margin."""
    signs = np.where(problem.upper > 0, 1.0, -1.0)
    return DualProblem(problem.rows, -signs, problem.lower / margin, problem.upper / margin)


def _as_nu_solution(solution: DualSolution, margin: float) -> DualSolution:
    """Put a solution of `_with_margin` in the units of the problem that it came from."""
    return solution._replace(
        values=margin * solution.values,
        intercept=margin * solution.intercept,
        epsilon=-margin,
        objective=margin**2 * (solution.objective + np.abs(solution.values).sum()),
        gap=margin * solution.gap,
        gap_unit=margin,
    )
