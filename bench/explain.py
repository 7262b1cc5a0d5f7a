"""Compare `attributions` with SHAP's `KernelExplainer`, on the same models and background."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import shap

from bench.measure import Stopwatch
from bench.table import Table
from mercer import SVR
from mercer.inspect import attributions
from mercer.kernels import RBF, Matern

_COLUMNS = 20
# The reference values of a kernel without a product form come from this many permutations.
_REFERENCE_PERMUTATIONS = 40_000


def compare_attributions(
    stopwatch: Stopwatch, training: int = 2000, rows: int = 100, shap_rows: int = 5
) -> Iterator[Table]:
    """SHAP explains each row alone, so its time on `shap_rows` is scaled up to all the rows."""
    table = Table(
        f"Shapley values of {rows} rows of {_COLUMNS} columns, with {rows} background rows",
        *("Kernel:<", "Support vectors", "Method:<13", "Seconds", "SHAP seconds", "× SHAP"),
        *("Error:.1%", "SHAP's error:.1%"),
    )
    random = np.random.default_rng(0)
    X = random.normal(size=(training + rows, _COLUMNS))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3:8].sum(axis=1))
    new, background, few = X[training:], X[:rows], slice(shap_rows)
    for kernel in RBF(gamma=1 / _COLUMNS), Matern(length_scale=_COLUMNS**0.5):
        model = SVR(kernel=kernel, C=10).fit(X[:training], y[:training])
        ours, cost = stopwatch(partial(attributions, model, new, background))
        theirs, their_cost = stopwatch(partial(_by_shap, model, new[few], background))
        truth = attributions(
            model, new[few], background, n_permutations=_REFERENCE_PERMUTATIONS, random_state=1
        )
        errors = (np.linalg.norm(x - truth) / np.linalg.norm(truth) for x in (ours[few], theirs))
        seconds = their_cost.seconds * rows / shap_rows
        names = type(kernel).__name__, len(model.support_), ours.method
        table.add(*names, cost.seconds, seconds, seconds / cost.seconds, *errors)
    yield table


def _by_shap(model: Any, X: Any, background: Any) -> Any:
    # By default it would set all but the 10 largest values to zero.
    explainer = shap.KernelExplainer(model.predict, background)
    return explainer.shap_values(X, l1_reg=False, silent=True)
