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
from bench.workloads import ALPHA, Loader, Split, read_kin40k
from bench.workloads import KIN40K_GAMMA as GAMMA
from mercer.kernels import RBF

# This maps each library to the function that it runs. mercer comes first.
Entrants: TypeAlias = dict[str, Callable[[], Any]]

C = 10.0


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[], Entrants]
    timed_only: str = ""  # the entrant, if any, that computes other values of the same size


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
        "scikit-learn": partial(features_of, kernel_approximation.RBFSampler, X, count),
    }


def gram_cases(rows: int, widths: Iterable[int]) -> list[Case]:
    return [
        Case(
            f"{name}, {width} features, {dtype}",
            partial(prepare, rows, width, dtype),
            "bare product",
        )
        for name, prepare in (("Matrix", matrix), ("K·v", product))
        for width in widths
        for dtype in ("float64", "float32")
    ]


def model_cases(data: Split, exact_rows: int, components: int) -> list[Case]:
    """The exact models train on the first `exact_rows` of a regression problem."""
    head, shape = data.head(exact_rows), f"{len(data.X):,} × {components:,}"
    return [
        Case(f"SMO, {exact_rows:,} rows", partial(smo, head)),
        Case(f"Prediction, {len(data.X):,} rows", partial(prediction, head, data.X)),
        Case(f"Ridge, {exact_rows:,} rows", partial(ridge, head)),
        Case(f"Nystroem, {shape}", partial(nystroem, data.X, components)),
        Case(f"Fourier features, {shape}", partial(fourier, data.X, components), "scikit-learn"),
    ]


def run_entrant(case: Case, index: int, stopwatch: Stopwatch) -> tuple[list[str], Cost, Array]:
    """Return the names of all entrants, and this one's cost and some of its values."""
    entrants = case.prepare()
    result, cost = stopwatch(list(entrants.values())[index])
    values = np.ravel(result)
    return list(entrants), cost, values[:: len(values) // 100_000 + 1].astype(np.float64)


def compare(title: str, cases: Iterable[Case], stopwatch: Stopwatch, *peers: str) -> Table:
    """The difference is the largest of any peer, relative to mercer's largest value."""
    columns = (f"× {peer}" for peer in peers)
    table = Table(title, "Case:<32", "Seconds", "MB:,.0f", *columns, "Difference:.1e")
    for case in cases:
        names, ours, expected = in_own_process(run_entrant, case, 0, stopwatch)
        ratios, difference = {}, 0.0
        for index, name in enumerate(names[1:], start=1):
            _, cost, values = in_own_process(run_entrant, case, index, stopwatch)
            ratios[name] = cost.seconds / ours.seconds
            if name != case.timed_only:
                difference = max(difference, abs(values - expected).max() / abs(expected).max())
        table.add(case.name, ours.seconds, ours.megabytes, *map(ratios.get, peers), difference)
    return table


def compare_grams(
    stopwatch: Stopwatch, rows: int = 7680, widths: Iterable[int] = (16, 128, 784)
) -> Iterator[Table]:
    title, cases = f"The RBF Gram matrix of {rows:,} × {rows:,}", gram_cases(rows, widths)
    yield compare(title, cases, stopwatch, "bare product", "NumPy", "scikit-learn")


def compare_models(
    stopwatch: Stopwatch, load: Loader = read_kin40k, rows: int = 8000, components: int = 1000
) -> Iterator[Table]:
    cases = model_cases(load(), rows, components)
    yield compare("Models", cases, stopwatch, "NumPy", "scikit-learn")
