"""Measure the level, the power and the cost of the kernel tests, beside hyppo and NumPy."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.metrics.pairwise import rbf_kernel

from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from mercer._support.arrays import Floats
from mercer.kernels import RBF
from mercer.stats import hsic_test, mmd_test

Pair = tuple[Any, Any]
Draw = Callable[[Generator], Pair]

LEVEL = 0.05
PERMUTATIONS = 999
FEATURES = 10
GAMMA = 1 / (2 * FEATURES)
TESTS: dict[str, Callable[..., Any]] = {"MMD": mmd_test, "HSIC": hsic_test}


def _normal(random: Generator, features: int, shift: float = 0, scale: float = 1) -> Pair:
    X, Y = random.normal(size=(2, 100, features))
    return X, shift + scale * Y


def _blobs(random: Generator) -> Pair:
    """Return nine blobs on a grid, which are round in one sample and tilted in the other."""
    X, Y = random.normal(size=(2, 200, 2))
    Y[:, 1] = 0.85 * Y[:, 0] + (1 - 0.85**2) ** 0.5 * Y[:, 1]
    return tuple(each + 10 * random.integers(3, size=each.shape) for each in (X, Y))


def _one_small_column(random: Generator) -> Pair:
    X, Y = _normal(random, 2)
    return X * [1000, 1], Y * [1000, 1] + [0, 0.5]


def _related(random: Generator, features: int, link: Callable[[Floats, Floats], Floats]) -> Pair:
    X, noise = _normal(random, features)
    return X, link(X, noise)


def _circle(random: Generator) -> Pair:
    angles, (x, y) = random.uniform(0, 2 * np.pi, (100, 1)), _normal(random, 1)
    return np.cos(angles) + 0.3 * x, np.sin(angles) + 0.3 * y


def _sinusoid(random: Generator) -> Pair:
    """Return 200 points of a square, with the density 1 + sin(3x) · sin(3y)."""
    points = random.uniform(-np.pi, np.pi, (800, 2))
    kept = points[random.uniform(0, 2, 800) < 1 + np.sin(3 * points).prod(axis=1)][:200]
    return kept[:, :1], kept[:, 1:]


NULLS: dict[str, Draw] = {
    "normal, 5 columns": partial(_normal, features=5),
    "Cauchy, 2 columns": lambda random: tuple(random.standard_cauchy((2, 100, 2))),
    "ties: 5 values": lambda random: tuple(random.integers(5, size=(2, 100))),
    "ties: 3 flags": lambda random: tuple(random.random((2, 100, 3)) < 0.3),
    "ties: 4 labels": lambda random: tuple(random.choice(list("abcd"), (2, 100))),
    "normal, 600 rows": lambda random: tuple(random.normal(size=(2, 600, 5))),
}
ALTERNATIVES: dict[tuple[str, str], Draw] = {
    ("MMD", "no difference"): partial(_normal, features=10),
    ("MMD", "mean, 1 column"): partial(_normal, features=1, shift=0.35),
    ("MMD", "mean, 10 columns"): partial(_normal, features=10, shift=0.15),
    ("MMD", "variance, 100 columns"): partial(_normal, features=100, scale=1.05),
    ("MMD", "blobs"): _blobs,
    ("MMD", "one small column"): _one_small_column,
    ("HSIC", "independent"): partial(_normal, features=10),
    ("HSIC", "linear"): partial(_related, features=1, link=lambda x, noise: 0.25 * x + noise),
    ("HSIC", "multiplied noise"): partial(_related, features=5, link=np.multiply),
    ("HSIC", "circle"): _circle,
    ("HSIC", "sinusoid"): _sinusoid,
}


def rejected(test: Callable[..., Any], draw: Draw, trials: int) -> float:
    """Return the percentage of trials that reject. Every test gets the same samples."""
    randoms = map(np.random.default_rng, range(trials))
    return 100 * float(np.mean([test(*draw(r), random_state=r)[1] <= LEVEL for r in randoms]))


def measure_level(trials: int) -> Iterator[Table]:
    table = Table(
        f"Percent rejected under the null hypothesis, of {trials:,} trials",
        {"data": "<18", "MMD": ">5.1f", "HSIC": ">5.1f"},
    )
    for name, draw in NULLS.items():
        table.add(name, *(rejected(test, draw, trials) for test in TESTS.values()))
    yield table


def hyppo_test(name: str, X: Floats, Y: Floats, random_state: object = None, **options: Any) -> Any:
    """Run hyppo's test. By default it has the median width, and a chi-squared approximation."""
    with warnings.catch_warnings(action="ignore"):
        from hyppo.independence import Hsic
        from hyppo.ksample import MMD

        return (MMD if name == "MMD" else Hsic)().test(X, Y, **options)


def compare_power(trials: int) -> Iterator[Table]:
    table = Table(
        f"Percent rejected, of {trials:,} trials",
        {"test": "<4", "data": "<21", "default": ">7.0f", "median": ">6.0f", "hyppo": ">5.0f"},
    )
    for (name, data), draw in ALTERNATIVES.items():
        tests = TESTS[name], partial(TESTS[name], kernel="rbf"), partial(hyppo_test, name)
        table.add(name, data, *(rejected(test, draw, trials) for test in tests))
    yield table


def compare_rejections(null_trials: int, trials: int) -> Iterator[Table]:
    yield from measure_level(null_trials)
    yield from compare_power(trials)


def numpy_mmd(X: Floats, Y: Floats, *, in_one_product: bool) -> tuple[float, float]:
    """Store the matrix, and multiply it by each permutation's indicator of the first sample."""
    K, m, n = rbf_kernel(np.vstack([X, Y]), gamma=GAMMA), len(X), len(Y)
    np.fill_diagonal(K, 0)
    first, random = np.repeat([1.0, 0.0], [m, n]), np.random.default_rng(0)
    S = np.array([first, *(random.permutation(first) for _ in range(PERMUTATIONS))])
    within = np.einsum("ij,ij->i", S @ K, S) if in_one_product else np.array([s @ K @ s for s in S])
    across = S @ K.sum(axis=1) - within
    others = K.sum() - within - 2 * across
    values = within / (m * (m - 1)) + others / (n * (n - 1)) - 2 * across / (m * n)
    return values[0], np.mean(values >= values[0])


ENTRANTS: dict[str, Callable[[Floats, Floats], Any]] = {
    "MMD, one width": partial(mmd_test, kernel=RBF(gamma=GAMMA)),
    "MMD, default": mmd_test,
    "MMD, NumPy loop": partial(numpy_mmd, in_one_product=False),
    "MMD, NumPy product": partial(numpy_mmd, in_one_product=True),
    "MMD, hyppo": partial(hyppo_test, "MMD", reps=PERMUTATIONS, auto=False),
    "HSIC, one width": partial(hsic_test, kernel=RBF(gamma=GAMMA)),
    "HSIC, default": hsic_test,
    "HSIC, hyppo": partial(hyppo_test, "HSIC", reps=PERMUTATIONS, auto=False),
}


def _cost(entrant: str, rows: int, stopwatch: Stopwatch) -> Cost:
    X, Y = np.random.default_rng(0).normal(size=(2, rows, FEATURES))
    ENTRANTS[entrant](X[:30], Y[:30])  # hyppo compiles its loops
    return stopwatch(lambda: ENTRANTS[entrant](X, Y))[1]


def compare_cost(sizes: Iterable[int], stopwatch: Stopwatch) -> Iterator[Table]:
    """The peers run only on the sizes that take them seconds."""
    table = Table(
        f"The cost of {PERMUTATIONS} permutations, with {FEATURES} columns",
        {"rows": ">6,d", "entrant": "<18", "seconds": ">8.3f", "MB": ">5.0f", "ratio": ">7.1f"},
    )
    for rows in sizes:
        for entrant in ENTRANTS:
            if rows > (250 if "hyppo" in entrant else 2500 if "NumPy" in entrant else rows):
                continue
            cost = in_own_process(_cost, entrant, rows, stopwatch)
            if "one width" in entrant:
                ours = cost.seconds
            table.add(rows, entrant, cost.seconds, cost.megabytes, cost.seconds / ours)
    yield table
