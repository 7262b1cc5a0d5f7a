"""The dual problem of each kind of SVM, in the form that `solve_duals` takes."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from mercer._engine.dual import DualProblem, DualSolution
from mercer._support.arrays import Floats, Indices

# The places of a positive and of a negative class.
Pairs: TypeAlias = Sequence[tuple[int, int]]


def classification(
    members: Sequence[Indices], pairs: Pairs, bounds: Floats, *, intercept: bool = True
) -> list[DualProblem]:
    """The soft margin between pairs of sets of rows, with β = yα. `bounds` has each row's C."""
    ones, zeros = np.ones(len(bounds)), np.zeros(len(bounds))
    # p and the two bounds, of every row in either role.
    roles = np.array([[-ones, zeros, bounds], [ones, -bounds, zeros]])
    terms = [roles.take(rows, axis=2) for rows in members]
    problems = []
    for positive, negative in pairs:
        rows = np.concatenate([members[positive], members[negative]])
        both = np.concatenate([terms[positive][0], terms[negative][1]], axis=1)
        problems.append(DualProblem(rows, both[0], both[1], both[2], sum=0 if intercept else None))
    return problems


def nu_classification(
    members: Sequence[Indices], pairs: Pairs, bounds: Floats, nu: float
) -> list[DualProblem]:
    """The margin, −ε, is a result. Dividing β by it gives the soft margin for C = 1 / margin."""
    return [
        each._replace(
            linear=np.zeros(len(each.rows)), norm=nu * bounds[each.rows].sum(), gap_unit="margin"
        )
        for each in classification(members, pairs, bounds)
    ]


def with_margin(problem: DualProblem, margin: float) -> DualProblem:
    """Turn a problem of `nu_classification` into the soft margin for C = 1 / margin."""
    signs = np.where(problem.upper > 0, 1.0, -1.0)
    return DualProblem(problem.rows, -signs, problem.lower / margin, problem.upper / margin)


def as_nu_solution(solution: DualSolution, margin: float) -> DualSolution:
    """Put a solution of `with_margin` in the units of the problem that it came from."""
    return solution._replace(
        values=margin * solution.values,
        intercept=margin * solution.intercept,
        epsilon=-margin,
        objective=margin**2 * (solution.objective + np.abs(solution.values).sum()),
        gap=margin * solution.gap,
        gap_unit=margin,
    )


def regression(targets: Floats, bounds: Floats, epsilon: float, *, intercept: bool) -> DualProblem:
    """The ε-insensitive loss on all rows, with β = α − α*."""
    rows = np.arange(len(targets))
    return DualProblem(rows, -targets, -bounds, bounds, epsilon, 0.0 if intercept else None)


def nu_regression(targets: Floats, bounds: Floats, nu: float) -> DualProblem:
    """Each row has the variables α and −α*."""
    rows = np.arange(len(targets))
    [both] = classification([rows], [(0, 0)], bounds)
    return both._replace(linear=-np.tile(targets, 2), norm=nu * bounds.sum())


def one_class(bounds: Floats, nu: float) -> DualProblem:
    zeros = np.zeros(len(bounds))
    return DualProblem(
        np.arange(len(bounds)), zeros, zeros, bounds, sum=nu * bounds.sum(), gap_unit="level"
    )
