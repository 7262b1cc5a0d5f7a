"""Compare the Gram matrix and each model with a NumPy version and with scikit-learn's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn import kernel_approximation, kernel_ridge
from sklearn.metrics.pairwise import rbf_kernel

import mercer
from bench import baselines
from bench.baselines import Array
from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import Split
from mercer.kernels import RBF

# This maps each library to the function that it runs. mercer comes first.
Entrants: TypeAlias = dict[str, Callable[[], Any]]

# These compute a different result of the same size, so only their times can be compared.
NOT_COMPARABLE = {"bare product", "RBFSampler"}

GAMMA, ALPHA, C = 0.2, 0.01, 10.0


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[], Entrants]


def random_rows(rows: int, features: int, dtype: str) -> tuple[Array, Array, float]:
    X, Y = np.random.default_rng(0).normal(size=(2, rows, features)).astype(dtype)
    return X, Y, 1 / features


def matrix(rows: int, features: int, dtype: str) -> Entrants:
    X, Y, gamma = random_rows(rows, features, dtype)
    return {
        "mercer": lambda: RBF(gamma=gamma)(X, Y),
        "bare product": lambda: X @ Y.T,
        "NumPy": lambda: baselines.rbf_matrix(X, Y, gamma),
        "scikit-learn": lambda: rbf_kernel(X, Y, gamma=gamma),
    }


def product(rows: int, features: int, dtype: str) -> Entrants:
    X, Y, gamma = random_rows(rows, features, dtype)
    v = Y[:, 0].copy()
    return {
        "mercer": lambda: mercer.Gram(RBF(gamma=gamma), X, Y) @ v,
        "NumPy": lambda: baselines.rbf_product(X, Y, gamma, v),
    }


def signs_of(data: Split) -> Array:
    return np.where(data.y > np.median(data.y), 1.0, -1.0)


def smo(data: Split) -> Entrants:
    signs = signs_of(data)
    return {
        "mercer": lambda: mercer.SVC(C=C, gamma=GAMMA).fit(data.X, signs).objective_[0],
        "NumPy": lambda: baselines.smo_objective(data.X, signs, GAMMA, C),
    }


def prediction(data: Split, queries: Array) -> Entrants:
    model = mercer.SVC(C=C, gamma=GAMMA).fit(data.X, signs_of(data))
    centres, coef, intercept = model.support_vectors_, model.dual_coef_[0], model.intercept_
    return {
        "mercer": lambda: model.decision_function(queries),
        "NumPy": lambda: baselines.rbf_product(queries, centres, GAMMA, coef) + intercept,
    }


def ridge(data: Split) -> Entrants:
    def run(model: Any) -> Any:
        return model(ALPHA, kernel="rbf", gamma=GAMMA).fit(data.X, data.y).predict(data.X_test)

    return {
        "mercer": partial(run, mercer.KernelRidge),
        "NumPy": lambda: baselines.ridge_predictions(data.X, data.y, data.X_test, GAMMA, ALPHA),
        "scikit-learn": partial(run, kernel_ridge.KernelRidge),
    }


def features_of(transformer: Any, X: Array, count: int) -> Any:
    return transformer(gamma=GAMMA, n_components=count, random_state=0).fit_transform(X)


def nystroem(X: Array, count: int) -> Entrants:
    return {
        "mercer": partial(features_of, mercer.Nystroem, X, count),
        "NumPy": lambda: baselines.nystroem_features(X, GAMMA, count, seed=0),
        "scikit-learn": partial(features_of, kernel_approximation.Nystroem, X, count),
    }


def fourier(X: Array, count: int) -> Entrants:
    return {
        "mercer": partial(
            features_of, partial(mercer.RandomFourierFeatures, sampling="iid"), X, count
        ),
        "NumPy": lambda: baselines.fourier_features(X, GAMMA, count, seed=0),
        "RBFSampler": partial(features_of, kernel_approximation.RBFSampler, X, count),
    }


def gram_cases(rows: int, widths: Iterable[int]) -> list[Case]:
    return [
        Case(f"{name} {rows}², d={width}, {dtype}", partial(prepare, rows, width, dtype))
        for name, prepare in (("matrix", matrix), ("K·v", product))
        for dtype in ("float64", "float32")
        for width in widths
    ]


def model_cases(data: Split, exact_rows: int, components: int) -> list[Case]:
    """The exact models train on the first `exact_rows` of a regression problem."""
    head, rows = data.head(exact_rows), len(data.X)
    return [
        Case(f"SMO, {exact_rows} rows", partial(smo, head)),
        Case(f"prediction sum, {rows} rows", partial(prediction, head, data.X)),
        Case(f"ridge, {exact_rows} rows", partial(ridge, head)),
        Case(f"Nystroem, {rows} × {components}", partial(nystroem, data.X, components)),
        Case(f"Fourier, {rows} × {components}", partial(fourier, data.X, components)),
    ]


def run_entrant(case: Case, index: int, stopwatch: Stopwatch) -> tuple[list[str], Cost, Array]:
    """Return the names of all entrants, and this one's cost and some of its values."""
    entrants = case.prepare()
    result, cost = stopwatch(list(entrants.values())[index])
    values = np.ravel(result)
    return list(entrants), cost, values[:: len(values) // 100_000 + 1].astype(np.float64)


def compare(title: str, cases: Iterable[Case], stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        f"{title} (difference: the largest, relative to mercer's largest value)",
        {
            "case": "<30",
            "library": "<12",
            "seconds": ">8.4f",
            "MB": ">6.0f",
            "time / mercer's": ">15.2f",
            "difference": ">10.1e",
        },
    )
    for case in cases:
        names, ours, expected = in_own_process(run_entrant, case, 0, stopwatch)
        table.add(case.name, names[0], ours.seconds, ours.megabytes, None, None)
        for index, name in enumerate(names[1:], start=1):
            _, cost, values = in_own_process(run_entrant, case, index, stopwatch)
            error = float(np.abs(values - expected).max() / np.abs(expected).max())
            difference = None if name in NOT_COMPARABLE else error
            ratio = cost.seconds / ours.seconds
            table.add(case.name, name, cost.seconds, cost.megabytes, ratio, difference)
    yield table
