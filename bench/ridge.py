"""Compare exact and approximate ridge with their peers, and measure how streamed fits scale."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from sklearn import kernel_approximation, kernel_ridge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import mercer
from bench import baselines
from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import CHECKED_ROWS, COVTYPE_GAMMA, Split, generate_regression, read_covtype
from mercer.kernels import RBF

GAMMA, GENERATED_GAMMA, ALPHA = 0.2, 0.1, 0.01
COVTYPE_ALPHAS = (0.01, 1)
ALPHAS = np.geomspace(1e-5, 10, 20)

# This maps each library to a function that makes its model. mercer comes first.
Entrants: TypeAlias = dict[str, Callable[[], Any]]


def exact(gamma: float = GAMMA) -> Entrants:
    return {
        name: partial(module.KernelRidge, ALPHA, kernel="rbf", gamma=gamma)
        for name, module in (("mercer", mercer), ("scikit-learn", kernel_ridge))
    }


def grid_search() -> Any:
    model = kernel_ridge.KernelRidge(kernel="rbf", gamma=GAMMA)
    return GridSearchCV(model, {"alpha": ALPHAS}, scoring="neg_mean_squared_error")


def himalaya_search() -> Any:
    search = import_module("himalaya.kernel_ridge").KernelRidgeCV
    return search(ALPHAS, kernel="rbf", kernel_params={"gamma": GAMMA}, cv=5, warn=False)


def searches() -> Entrants:
    ours = partial(mercer.KernelRidgeCV, ALPHAS, gamma=GAMMA, fit_intercept=False)
    entrants: Entrants = {"mercer": ours, "GridSearchCV": grid_search}
    return entrants | ({"himalaya": himalaya_search} if find_spec("himalaya") else {})


def low_rank(kind: str, count: int, seed: int = 0, gamma: float = GAMMA, **options: Any) -> Any:
    features = getattr(mercer, kind)(gamma=gamma, n_components=count, random_state=seed, **options)
    return mercer.LowRankRidge(features, alpha=ALPHA)


def pipeline(kind: str, count: int, seed: int) -> Any:
    features = getattr(kernel_approximation, kind)(
        gamma=GAMMA, n_components=count, random_state=seed
    )
    return make_pipeline(features, Ridge(ALPHA))


def mapped(ours: str, theirs: str, count: int, seed: int) -> Entrants:
    return {
        "mercer": partial(low_rank, ours, count, seed),
        "scikit-learn": partial(pipeline, theirs, count, seed),
    }


def run_model(make: Callable[[], Any], data: Split, stopwatch: Stopwatch) -> tuple[Cost, float]:
    """Return the cost of the fit, and the test RMSE or, for a classifier, the error rate."""
    # scikit-learn's least-squares fallback would take hours.
    warnings.filterwarnings("error", "Singular matrix in solving dual problem")
    model, cost = stopwatch(lambda: make().fit(data.X, data.y))
    errors = model.predict(data.X_test) - data.y_test
    return cost, float(
        np.mean(errors != 0) if hasattr(model, "classes_") else np.sqrt(np.mean(errors**2))
    )


def results_table(title: str) -> Table:
    return Table(
        title,
        {
            "case": "<36",
            "library": "<12",
            "fit s": ">8.2f",
            "fit MB": ">7.0f",
            "time / mercer's": ">15.2f",
            "test RMSE": ">9.4f",
        },
    )


def add_case(
    table: Table, name: str, entrants: Entrants, data: Split, stopwatch: Stopwatch
) -> None:
    ours = 0.0
    for library, make in entrants.items():
        try:
            cost, error = in_own_process(run_model, make, data, stopwatch)
        except (UserWarning, BrokenProcessPool):  # OpenBLAS's large factorisations, on AVX-512
            table.add(f"{name}: failed", library, None, None, None, None)
            continue
        ours = ours or cost.seconds
        table.add(name, library, cost.seconds, cost.megabytes, cost.seconds / ours, error)


def compare_ridge(data: Split, scale: float, seeds: int, stopwatch: Stopwatch) -> Iterator[Table]:
    """`scale` shrinks every size."""
    table = results_table("Ridge")
    *exact_rows, search_rows, count = (int(size * scale) for size in (15_000, 20_000, 5000, 4000))
    for rows in exact_rows:
        add_case(table, f"exact, {rows} rows", exact(), data.head(rows), stopwatch)
    add_case(table, f"20 α, {search_rows} rows", searches(), data.head(search_rows), stopwatch)
    add_case(table, f"{count} landmarks", mapped("Nystroem", "Nystroem", count, 0), data, stopwatch)
    for seed in range(seeds):
        entrants = mapped("RandomFourierFeatures", "RBFSampler", count, seed)
        add_case(table, f"{count} Fourier features, seed {seed}", entrants, data, stopwatch)
    yield table


def generated(rows: int) -> Split:
    data = generate_regression(rows * 5 // 4)
    return replace(data, X_test=data.X_test[:20_000], y_test=data.y_test[:20_000])


def run_large_exact(
    rows: int, stopwatch: Stopwatch
) -> tuple[str, float, float | None, float, float]:
    data, kernel = generated(rows), RBF(gamma=GENERATED_GAMMA)
    model = mercer.KernelRidge(ALPHA, kernel=kernel, tol=1e-6, max_memory=4000)
    _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    residual = baselines.rbf_product(data.X, data.X, GENERATED_GAMMA, model.dual_coef_)
    residual += ALPHA * model.dual_coef_ - data.y
    error = np.sqrt(np.mean((model.predict(data.X_test) - data.y_test) ** 2))
    relative = float(np.linalg.norm(residual) / np.linalg.norm(data.y))
    return model.solver_, cost.seconds, cost.megabytes, relative, float(error)


def measure_large_exact(rows: int, stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        f"Exact ridge on {rows} generated rows (tol=1e-6, max_memory=4000; residual by NumPy)",
        {
            "solver": "<8",
            "fit s": ">8.1f",
            "fit MB": ">7.0f",
            "residual": ">8.1e",
            "test RMSE": ">9.4f",
        },
    )
    table.add(*in_own_process(run_large_exact, rows, stopwatch))
    yield table


def run_covtype(
    rows: int, alpha: float, stopwatch: Stopwatch
) -> tuple[float, float, float | None, float, float]:
    data = read_covtype(rows)
    model = mercer.KernelRidge(alpha, kernel=RBF(gamma=COVTYPE_GAMMA), tol=1e-4)
    _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    some = np.random.default_rng(0).permutation(rows)[:CHECKED_ROWS]
    residual = alpha * model.dual_coef_[some] - data.y[some]
    for part in np.array_split(np.arange(rows), 50):  # This keeps NumPy's matrices small.
        residual += baselines.rbf_product(
            data.X[some], data.X[part], COVTYPE_GAMMA, model.dual_coef_[part]
        )
    relative = float(np.linalg.norm(residual) / np.linalg.norm(data.y[some]))
    accuracy = float(np.mean(np.sign(model.predict(data.X_test)) == data.y_test))
    return alpha, cost.seconds, cost.megabytes, relative, accuracy


def measure_covtype(rows: int, stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        f"Exact ridge on {rows} covtype rows (tol=1e-4; NumPy checks {CHECKED_ROWS} of them)",
        {
            "alpha": ">5g",
            "fit s": ">8.1f",
            "fit MB": ">7.0f",
            "residual": ">8.1e",
            "test accuracy": ">13.4f",
        },
    )
    for alpha in COVTYPE_ALPHAS:
        table.add(*in_own_process(run_covtype, rows, alpha, stopwatch))
    yield table


def low_rank_classifier(count: int) -> Any:
    return mercer.LowRankSVC(low_rank("Nystroem", count, gamma=GENERATED_GAMMA).features)


def compare_scaling(sizes: Sequence[int], count: int, stopwatch: Stopwatch) -> Iterator[Table]:
    table = results_table(f"{count} landmarks on generated rows (for LowRankSVC, the error rate)")
    entrants: Entrants = {
        "mercer": partial(low_rank, "Nystroem", count, gamma=GENERATED_GAMMA),
        "NumPy": partial(baselines.LandmarkRidge, GENERATED_GAMMA, ALPHA, count, 0),
    }
    for rows in sizes:
        data = generated(rows)
        add_case(table, f"LowRankRidge, {rows} rows", entrants, data, stopwatch)
        middle = np.median(data.y)
        labelled = Split(data.X, (data.y > middle) * 1, data.X_test, (data.y_test > middle) * 1)
        classifier: Entrants = {"mercer": partial(low_rank_classifier, count)}
        add_case(table, f"LowRankSVC, {rows} rows", classifier, labelled, stopwatch)
    yield table
