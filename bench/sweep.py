"""Compare SVM fits with the fastest peer, over a grid of problem shapes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification

from bench.measure import Stopwatch
from bench.race import Problem, Race
from bench.svm import MEAN
from bench.table import Table
from bench.workloads import Split

TEST_ROWS = 2000
CLOSEST = 5
KERNELS = ("rbf", "linear", "poly", "sigmoid")


@dataclass(frozen=True)
class Shape:
    kernel: str = "rbf"
    rows: int = 3000
    features: int = 20
    C: float = 1
    density: float = 1
    classes: int = 2  # 0 for regression

    def __str__(self) -> str:
        parts = [self.kernel, f"{self.rows:,} × {self.features:,}"]
        parts += [f"C = {self.C:,g}"] * (self.C != 1)
        parts += [f"density {self.density:g}"] * (self.density != 1)
        parts += [f"{self.classes} classes" if self.classes else "regression"] * (self.classes != 2)
        return ", ".join(parts)

    def data(self) -> Split:
        """Return overlapping clusters with 1% wrong labels, or a noisy function of those rows."""
        informative, random = min(self.features, 10), np.random.default_rng(0)
        X, y = make_classification(
            self.rows + TEST_ROWS,
            self.features,
            n_informative=informative,
            n_redundant=0,
            n_classes=self.classes or 2,
            random_state=0,
        )
        X /= X.std(axis=0)
        if self.classes == 0:
            y = np.sin(X[:, 0]) + X[:, 1] * y + random.normal(0, 0.2, len(y))
        if self.density < 1:  # as with words, a class makes some features likelier
            topical = np.arange(self.features) % 50 == y[:, None]
            X = sparse.csr_array(
                abs(X) * (random.random(X.shape) < self.density * (1 + 3 * topical))
            )
        return Split(X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :])


VARIATIONS = [
    Shape(),
    *(Shape(rows=rows) for rows in (100, 500, 20_000, 100_000)),
    *(Shape(features=features) for features in (2, 200, 2000)),
    *(Shape(C=C) for C in (0.01, 100, 1e4)),
    *(Shape(features=2000, density=density) for density in (0.005, 0.1)),
    *(Shape(classes=classes) for classes in (0, 3, 10, 50)),
    Shape(rows=100, features=2),
    Shape(rows=100, features=2000),
    Shape(rows=100, C=1e4),
    Shape(rows=100, classes=10),
    Shape(features=2, C=1e4),
    Shape(C=100, classes=0),
    Shape(rows=20_000, features=200, C=0.01),
]
GRID = [replace(shape, kernel=kernel) for kernel in KERNELS for shape in VARIATIONS]


def compare_shapes(shapes: Iterable[Shape] = GRID) -> Iterator[Table]:
    table = Table("SVM fits of many shapes", "Shape:<40", *Race.COLUMNS)
    with Race(Stopwatch(budget=0.4), patience=3) as race:
        for shape in shapes:
            kind, options = (
                "SVC" if shape.classes else "SVR",
                {"kernel": shape.kernel, "C": shape.C},
            )
            table.add(str(shape), *race.run(Problem(kind, options), shape.data()))
    yield table

    closest = Table("The smallest leads", "Shape:<40", "Fit ms", "Fastest peer:<22", "×")
    for row in sorted(table.rows, key=lambda row: row["×"])[:CLOSEST]:
        closest.add(row["Shape"], 1e3 * row["Fit s"], row["Fastest peer"], row["×"])
    mean = geometric_mean(row["×"] for row in table.rows)
    closest.add(f"{MEAN} of all {len(table.rows)} shapes", None, None, mean)
    yield closest
