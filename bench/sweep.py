"""SVM fits over a grid of problem shapes, each beside the fastest peer."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

from bench.measure import Stopwatch, Worker
from bench.svm import LIBRARIES, MODULES
from bench.table import Table
from bench.workloads import CACHE_MB, Split

TEST_ROWS = 2000
CLOSEST = 5

# A peer is stopped once it has taken this many times mercer's time, and this many seconds.
PATIENCE = 3
LEAST_WAIT = 4


@dataclass(frozen=True)
class Shape:
    kernel: str = "rbf"
    rows: int = 3000
    features: int = 20
    C: float = 1
    density: float = 1
    classes: int = 2  # 0 for regression

    def data(self) -> Split:
        """Overlapping clusters with 1% wrong labels, or a noisy function of the same rows."""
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
            X = sparse.csr_matrix(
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
GRID = [
    replace(shape, kernel=kernel)
    for kernel in ("rbf", "linear", "poly", "sigmoid")
    for shape in VARIATIONS
]


@dataclass(frozen=True)
class Run:
    seconds: float
    score: float
    converged: bool


def run_case(library: str, shape: Shape, data: Split, stopwatch: Stopwatch) -> Run:
    machine = getattr(import_module(MODULES[library]), "SVC" if shape.classes else "SVR")
    model = machine(kernel=shape.kernel, C=shape.C, cache_size=CACHE_MB)
    with warnings.catch_warnings(record=True, action="always") as caught:
        _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    stopped = any(issubclass(each.category, ConvergenceWarning) for each in caught or ())
    return Run(cost.seconds, float(model.score(data.X_test, data.y_test)), not stopped)


def compare_shapes(shapes: Iterable[Shape], stopwatch: Stopwatch) -> Iterator[Table]:
    peers = [("scikit-learn", "float64")]
    if "sklearnex" in LIBRARIES:
        peers = [("sklearnex", "float32"), ("sklearnex", "float64"), *peers]
    columns = {"kernel": "<7", "rows": ">6", "features": ">8", "C": ">6g", "density": ">7g"}
    columns |= {"classes": ">7", "fit s": ">8.4f", "score": ">7.4f", "converged": "<9"}
    columns |= {"fastest peer": "<20", "its s": ">8.4f", "its score": ">9.4f", "ratio": ">6.1f"}
    table = Table(f"SVM fits of many shapes (cache_size={CACHE_MB})", columns)
    with Worker(MODULES[library] for library in LIBRARIES) as worker:
        for shape in shapes:
            data = shape.data()
            ours = worker.run(None, run_case, "mercer", shape, data, stopwatch)
            assert ours is not None
            wait = max(PATIENCE * ours.seconds, LEAST_WAIT)
            name, best = "all were stopped", Run(wait, float("nan"), False)
            for library, dtype in peers:
                # The limit leaves time for the repeats and the score.
                limit = best.seconds + 2 * stopwatch.budget + 2
                run = worker.run(limit, run_case, library, shape, data.astype(dtype), stopwatch)
                if run is not None and run.seconds < best.seconds:
                    name, best = f"{library} {dtype}", run
            table.add(
                *vars(shape).values(),
                *(ours.seconds, ours.score, "yes" if ours.converged else "no"),
                *(name, best.seconds, best.score, best.seconds / ours.seconds),
            )
    yield table

    mean = geometric_mean(row["ratio"] for row in table.rows)
    closest = Table(f"The closest shapes (the geometric mean of all is {mean:.1f}×)", columns)
    for row in sorted(table.rows, key=lambda row: row["ratio"])[:CLOSEST]:
        closest.add(*row.values())
    yield closest
