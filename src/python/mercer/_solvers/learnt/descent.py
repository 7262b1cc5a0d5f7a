"""Learn a kernel by Adam, on batches of rows. The cost does not grow with the number of rows.

A random batch holds only long distances, so on its own it would choose too smooth a kernel. Most of
each batch is therefore the neighbourhood of one row, which is as dense as the whole table.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from mercer._solvers.adam import Adam
from mercer._solvers.learnt.family import GROUPS, Family, Learnt, Recipe
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.learnt.ramps import Ramps
from mercer._support.arrays import Indices

# A pace is told the share of the work that is done. It returns that share, or a larger one to make
# the work end sooner.
Pace: TypeAlias = Callable[[float], float]

# Neighbours mean little until the columns have rough scales, which takes this share of the steps.
_RANDOM_SHARE = 0.3
_BATCHES_PER_SEARCH = 10

# These are shorter than Adam's usual memories, since there are only about a hundred steps.
_MOMENTUM, _SQUARES_MOMENTUM = 0.8, 0.98
_LEAST_SLOPE = 1e-4

# The search for neighbours reads every cell, so it uses only the first rows of a larger table.
_MAX_CELLS, _ENOUGH_ROWS = 4_000_000, 10_000


def learning_rows(rows: int, width: int) -> int:
    """Return how many of a table's rows are worth using."""
    return min(rows, max(_MAX_CELLS // width, _ENOUGH_ROWS))


def descend(
    recipe: Recipe, problem: Problem, ramps: Ramps, random: np.random.Generator, pace: Pace
) -> Learnt:
    """Return the kernel of the recipe's family at which Adam's steps end."""
    family = Family(recipe, ramps, problem.sources)
    size = min(recipe.batch_size, len(problem.X))
    # Over one pass through the rows, the batches' shares of the prior add up to the whole prior.
    prior_share = recipe.caution * size / len(problem.X)
    adams = {name: Adam(_MOMENTUM, _SQUARES_MOMENTUM, _LEAST_SLOPE) for name in family.parameters}
    shuffled = _random_batches(len(problem.X), size, random)
    local = _local_batches(family, problem, size, round(recipe.neighbours * size), random)
    for step in range(1, recipe.steps + 1):
        if (done := pace((step - 1) / recipe.steps)) >= 1:
            break
        is_local = done >= _RANDOM_SHARE and recipe.neighbours and size < len(problem.X)
        gradient = family.gradient(problem.take(next(local if is_local else shuffled)))
        # The rate falls in the second half, which averages out the noise of the batches.
        schedule = min(1, 2 * (1 - done))
        for name, values in family.parameters.items():
            group = GROUPS[name]
            pull = group.precision * values / (1 + (values / group.tail) ** 2)
            slopes = gradient[name] + prior_share * pull
            square = float(np.mean(slopes**2)) if group.shares_step else slopes**2
            values -= adams[name].step(slopes, square, group.rate, schedule)
    return family.learnt()


def _random_batches(count: int, size: int, random: np.random.Generator) -> Iterator[Indices]:
    while True:
        yield from random.permutation(count)[: count // size * size].reshape(-1, size)


def _local_batches(
    family: Family, problem: Problem, size: int, near: int, random: np.random.Generator
) -> Iterator[Indices]:
    """Yield the `near` neighbours of a row in the present kernel, with some rows from anywhere."""
    X = problem.X
    while True:
        centres = X[random.integers(len(X), size=_BATCHES_PER_SEARCH)]
        gram = family.learnt().kernel._between(X, centres, 1)
        for rows in gram.nearest(np.zeros(len(X)), -1, max(near, 1))[1]:
            others = random.choice(len(X), size, replace=False)
            yield np.append(rows, others[~np.isin(others, rows)])[:size]
