"""Compare the cost of a Gaussian process's gradient with that of its kernel matrix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench.measure import Stopwatch
from bench.table import Table
from mercer._engine.threads import thread_count
from mercer.kernels import RBF, Laplacian, Matern


def compare_gradients(stopwatch: Stopwatch, rows: int = 4000) -> Iterator[Table]:
    """Time both on the lower triangle, as an exact process needs them, with no factorisation."""
    table = Table(
        f"The gradient by an amplitude and a scale for each feature, on {rows:,} rows",
        *("Kernel:<", "Scales", "Matrix ms", "Gradient ms", "Ratio", "With rows ms"),
    )
    random, threads = np.random.default_rng(0), thread_count(None)
    weights = random.normal(size=(rows, rows))
    for width in 10, 200:
        X, lengths = random.normal(size=(rows, width)), random.uniform(1, 2, width) * width**0.5
        for leaf in (
            RBF(length_scale=lengths),
            Matern(length_scale=lengths),
            Laplacian(gamma=lengths**-2),
        ):
            kernel = 2 * leaf
            backward = partial(kernel._backward, X, None, weights, threads, lower_only=True)
            matrix, gradient, with_rows = (
                1e3 * stopwatch(action)[1].seconds
                for action in (
                    lambda k=kernel, X=X: k._gram(X, threads).to_array(lower_only=True),
                    backward,
                    partial(backward, by_rows=True),
                )
            )
            table.add(type(leaf).__name__, width, matrix, gradient, gradient / matrix, with_rows)
    yield table
