"""Measure the level, the power and the cost of the kernel tests, beside hyppo and NumPy."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from functools import partial
from itertools import product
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
    "Normal, 5 columns": partial(_normal, features=5),
    "Cauchy, 2 columns": lambda random: tuple(random.standard_cauchy((2, 100, 2))),
    "One column of 5 values": lambda random: tuple(random.integers(5, size=(2, 100))),
    "Three flags": lambda random: tuple(random.random((2, 100, 3)) < 0.3),
    "Four class labels": lambda random: tuple(random.choice(list("abcd"), (2, 100))),
    "Normal, 5 columns, 600 rows": lambda random: tuple(random.normal(size=(2, 600, 5))),
}
ALTERNATIVES: dict[tuple[str, str], Draw] = {
    ("MMD", "The mean, 1 column"): partial(_normal, features=1, shift=0.35),
    ("MMD", "The mean, 10 columns"): partial(_normal, features=10, shift=0.15),
    ("MMD", "The variance, 100 columns"): partial(_normal, features=100, scale=1.05),
    ("MMD", "The shape of nine blobs, 200 rows"): _blobs,
    ("MMD", "A column beside a far larger one"): _one_small_column,
    ("HSIC", "A line"): partial(_related, features=1, link=lambda x, noise: 0.25 * x + noise),
    ("HSIC", "X times noise, 5 columns"): partial(_related, features=5, link=np.multiply),
    ("HSIC", "A circle"): _circle,
    ("HSIC", "A sinusoidal density, 200 rows"): _sinusoid,
}


def rejected(test: Callable[..., Any], draw: Draw, trials: int) -> float:
    """Return the percentage of trials that reject. Every test gets the same samples."""
    randoms = map(np.random.default_rng, range(trials))
    return 100 * float(np.mean([test(*draw(r), random_state=r)[1] <= LEVEL for r in randoms]))


def hyppo_test(name: str, X: Floats, Y: Floats, random_state: object = None, **options: Any) -> Any:
    """Run hyppo's test. By default it has the median width, and a chi-squared approximation."""
    with warnings.catch_warnings(action="ignore"):
        from hyppo.independence import Hsic
        from hyppo.ksample import MMD

        return (MMD if name == "MMD" else Hsic)().test(X, Y, **options)


def compare_rejections(null_trials: int = 1000, trials: int = 400) -> Iterator[Table]:
    title = f"Percent rejected under the null hypothesis, of {null_trials:,} trials"
    table = Table(title, "Data:<28", "MMD:.1f", "HSIC:.1f")
    for name, draw in NULLS.items():
        table.add(name, *(rejected(test, draw, null_trials) for test in TESTS.values()))
    yield table

    table = Table(
        f"Percent rejected, of {trials:,} trials",
        *("Test:<", "What differs, or how Y depends on X:<", "Default:.0f", "RBF:.0f", "hyppo:.0f"),
    )
    for (name, data), draw in ALTERNATIVES.items():
        tests = TESTS[name], partial(TESTS[name], kernel="rbf"), partial(hyppo_test, name)
        table.add(name, data, *(rejected(test, draw, trials) for test in tests))
    yield table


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
# The peers run only up to these numbers of rows, which take them seconds.
PEER_ROWS = {"NumPy loop": 2500, "NumPy product": 2500, "hyppo": 250}


def _cost(entrant: str, rows: int, stopwatch: Stopwatch) -> Cost:
    X, Y = np.random.default_rng(0).normal(size=(2, rows, FEATURES))
    ENTRANTS[entrant](X[:30], Y[:30])  # hyppo compiles its loops
    return stopwatch(lambda: ENTRANTS[entrant](X, Y))[1]


def compare_cost(
    stopwatch: Stopwatch, sizes: Iterable[int] = (250, 2500, 20_000)
) -> Iterator[Table]:
    table = Table(
        f"The cost of {PERMUTATIONS} permutations, with {FEATURES} columns",
        *("Test:<", "Rows", "One width s", "MB:.0f", *(f"× {peer}" for peer in PEER_ROWS)),
        *("Default s", "Default MB:.0f"),
    )
    for test, rows in product(TESTS, sizes):
        one, default = (
            in_own_process(_cost, f"{test}, {name}", rows, stopwatch)
            for name in ("one width", "default")
        )
        ratios = [
            in_own_process(_cost, f"{test}, {peer}", rows, stopwatch).seconds / one.seconds
            if rows <= most and f"{test}, {peer}" in ENTRANTS
            else None
            for peer, most in PEER_ROWS.items()
        ]
        table.add(test, rows, *astuple(one), *ratios, *astuple(default))
    yield table
