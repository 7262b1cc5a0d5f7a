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
from bench.table import Table
from bench.workloads import CACHE_MB, Split

TEST_ROWS = 2000
CLOSEST = 5
KERNELS = ("rbf", "linear", "poly", "sigmoid")
TITLE = f"SVM fits of many shapes (cache_size={CACHE_MB})"


@dataclass(frozen=True)
class Shape:
    kernel: str = "rbf"
    rows: int = 3000
    features: int = 20
    C: float = 1
    density: float = 1
    classes: int = 2  # 0 for regression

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


def compare_shapes(shapes: Iterable[Shape], stopwatch: Stopwatch) -> Iterator[Table]:
    columns = {"kernel": "<7", "rows": ">6", "features": ">8", "C": ">6g", "density": ">7g"}
    columns |= {"classes": ">7"} | Race.COLUMNS
    table = Table(TITLE, columns)
    with Race(stopwatch, patience=3) as race:
        for shape in shapes:
            problem = Problem(shape.classes == 0, {"kernel": shape.kernel, "C": shape.C})
            table.add(*vars(shape).values(), *race.run(problem, shape.data()))
    yield table

    mean = geometric_mean(row["ratio"] for row in table.rows)
    closest = Table(f"The closest shapes (the geometric mean of all is {mean:.1f}×)", columns)
    for row in sorted(table.rows, key=lambda row: row["ratio"])[:CLOSEST]:
        closest.add(*row.values())
    yield closest
