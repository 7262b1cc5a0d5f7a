"""Compare exact and approximate ridge with their peers, and measure how streamed fits scale."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean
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
from bench.versus import Versus
from bench.workloads import (
    ALPHA,
    CHECKED_ROWS,
    COVTYPE_GAMMA,
    COVTYPE_ROWS,
    Loader,
    Split,
    generate_regression,
    read_covtype,
    read_kin40k,
)
from bench.workloads import KIN40K_GAMMA as GAMMA
from mercer.kernels import RBF

GENERATED_GAMMA = 0.1
ALPHAS = np.geomspace(1e-5, 10, 20)

# This maps each library to a function that makes its model.
Entrants: TypeAlias = dict[str, Callable[[], Any]]


def exact() -> Entrants:
    return {
        name: partial(module.KernelRidge, ALPHA, kernel="rbf", gamma=GAMMA)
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


def run_model(make: Callable[[], Any], data: Split, stopwatch: Stopwatch) -> tuple[Cost, float]:
    """Return the cost of the fit, and the test RMSE or, for a classifier, the error rate."""
    # scikit-learn's least-squares fallback would take hours.
    warnings.filterwarnings("error", "Singular matrix in solving dual problem")
    model, cost = stopwatch(lambda: make().fit(data.X, data.y))
    if hasattr(model, "classes_"):
        return cost, 1 - model.score(data.X_test, data.y_test)
    return cost, data.rmse(model)


def run_seeds(
    make: Callable[[int], Any], seeds: int, data: Split, stopwatch: Stopwatch
) -> tuple[Cost, float]:
    """Return the mean time and RMSE of the seeds, and the memory of the first."""
    runs = [run_model(partial(make, seed), data, stopwatch) for seed in range(seeds)]
    seconds, error = fmean(cost.seconds for cost, _ in runs), fmean(each for _, each in runs)
    return replace(runs[0][0], seconds=seconds), error


def compare_exact(
    stopwatch: Stopwatch, load: Loader = read_kin40k, rows: int = 15_000
) -> Iterator[Table]:
    """On 20,000 rows, scikit-learn fails if OpenBLAS 0.3.30 has AVX-512 and two threads."""
    table = Versus("Exact ridge", "RMSE:.4f")
    table.compare(f"Exact, {rows:,} rows", run_model, exact(), load().head(rows), stopwatch)
    yield table


def compare_searches_and_maps(
    stopwatch: Stopwatch, load: Loader = read_kin40k, rows: int = 5000, count: int = 4000
) -> Iterator[Table]:
    table, data = Versus("Ridge with a search, and on feature maps", "RMSE:.4f"), load()
    case = f"A search of {len(ALPHAS)} α, {rows:,} rows"
    table.compare(case, run_model, searches(), data.head(rows), stopwatch)
    for case, ours, theirs, seeds in (
        (f"{count:,} landmarks", "Nystroem", "Nystroem", 1),
        (f"{count:,} Fourier features, mean of 5 seeds", "RandomFourierFeatures", "RBFSampler", 5),
    ):
        entrants = {
            "mercer": partial(low_rank, ours, count),
            "scikit-learn": partial(pipeline, theirs, count),
        }
        table.compare(case, run_seeds, entrants, seeds, data, stopwatch)
    yield table


def measure_tradeoff(load: Loader = read_kin40k, most: int = 4000) -> Iterator[Table]:
    """Fit exact ridge on more and more of the rows, and each map with more and more features."""
    data, stopwatch = load(), Stopwatch(budget=1)
    table = Table("Ridge's error against its time", "Model:<24", "Size", "Fit s", "RMSE:.4f")

    def add(name: str, size: int, make: Callable[[], Any], part: Split) -> None:
        cost, error = in_own_process(run_model, make, part, stopwatch)
        table.add(name, size, cost.seconds, error)

    for rows in (len(data.y) // share for share in (8, 4, 2, 1)):
        add("exact, on the first rows", rows, exact()["mercer"], data.head(rows))
    for name, make in {
        "uniform landmarks": partial(low_rank, "Nystroem"),
        "k-means landmarks": partial(low_rank, "Nystroem", landmarks="kmeans"),
        "pivoted landmarks": partial(low_rank, "Nystroem", landmarks="rpcholesky"),
        "Fourier features": partial(low_rank, "RandomFourierFeatures"),
    }.items():
        for count in (most // share for share in (16, 8, 4, 2, 1)):
            add(name, count, partial(make, count), data)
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
    relative = float(np.linalg.norm(residual) / np.linalg.norm(data.y))
    return model.solver_, cost.seconds, cost.megabytes, relative, data.rmse(model)


def measure_large_exact(stopwatch: Stopwatch, rows: int = 100_000) -> Iterator[Table]:
    table = Table(
        "Exact ridge on generated rows (tol=1e-6, max_memory=4000; residual by NumPy)",
        *("Rows", "Solver:<", "Fit s", "Fit MB:,.0f", "Residual:.1e", "RMSE:.3f"),
    )
    table.add(rows, *in_own_process(run_large_exact, rows, stopwatch))
    yield table


def run_covtype(rows: int, stopwatch: Stopwatch) -> tuple[float, float | None, float, float]:
    data = read_covtype(rows)
    model = mercer.KernelRidge(ALPHA, kernel=RBF(gamma=COVTYPE_GAMMA), tol=1e-4)
    _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    some = np.random.default_rng(0).permutation(rows)[:CHECKED_ROWS]
    residual = ALPHA * model.dual_coef_[some] - data.y[some]
    for part in np.array_split(np.arange(rows), 50):  # This keeps NumPy's matrices small.
        residual += baselines.rbf_product(
            data.X[some], data.X[part], COVTYPE_GAMMA, model.dual_coef_[part]
        )
    relative = float(np.linalg.norm(residual) / np.linalg.norm(data.y[some]))
    accuracy = float(np.mean(np.sign(model.predict(data.X_test)) == data.y_test))
    return cost.seconds, cost.megabytes, relative, accuracy


def measure_covtype(stopwatch: Stopwatch, rows: int = COVTYPE_ROWS) -> Iterator[Table]:
    table = Table(
        f"Exact ridge on covtype (tol=1e-4; NumPy checks the residual of {CHECKED_ROWS:,} rows)",
        *("Rows", "Fit s", "Fit MB:,.0f", "Residual:.1e", "Accuracy:.3f"),
    )
    table.add(rows, *in_own_process(run_covtype, rows, stopwatch))
    yield table


def low_rank_classifier(count: int) -> Any:
    return mercer.LowRankSVC(low_rank("Nystroem", count, gamma=GENERATED_GAMMA).features)


def compare_scaling(
    stopwatch: Stopwatch, sizes: Sequence[int] = (200_000, 2_000_000), count: int = 1000
) -> Iterator[Table]:
    table = Versus(f"{count:,} landmarks on generated rows", "RMSE or error rate:.4f")
    entrants: Entrants = {
        "mercer": partial(low_rank, "Nystroem", count, gamma=GENERATED_GAMMA),
        "NumPy": partial(baselines.LandmarkRidge, GENERATED_GAMMA, ALPHA, count, 0),
    }
    for rows in sizes:
        data = generated(rows)
        table.compare(f"LowRankRidge, {rows:,} rows", run_model, entrants, data, stopwatch)
        middle = np.median(data.y)
        labelled = Split(data.X, (data.y > middle) * 1, data.X_test, (data.y_test > middle) * 1)
        classifier: Entrants = {"mercer": partial(low_rank_classifier, count)}
        table.compare(f"LowRankSVC, {rows:,} rows", run_model, classifier, labelled, stopwatch)
    yield table
