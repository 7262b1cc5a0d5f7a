"""Measure Gaussian processes on many rows: their time, their error, and whether they know it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, stats

import mercer
from bench.measure import ONCE, in_own_process
from bench.ridge import exact, run_model
from bench.table import Table
from bench.workloads import SUITE, Loader, Split, data_folder, hold_out_a_fifth, read_kin40k

Floats: TypeAlias = NDArray[np.float64]

NEIGHBOURS, RANK, LANCZOS_BLOCK = 512, 1000, 50
WAVES, WAVE_NOISE = 40, 0.1
COLUMNS = (
    *("Solver:<", "Fit s", "Fit MB:,.0f", "ms for an interval"),
    *("RMSE:.4f", "Log density:.2f", "In the 90% interval:.1%"),
)
METHODS = "Nearest rows", "Lanczos", "n_inducing", "vecchia", "ridge"


def fit_process(data: Split) -> tuple[Any, ...]:
    model, fit = ONCE(lambda: mercer.GPRegressor().fit(data.X, data.y))
    (mean, deviation), predict = ONCE(lambda: model.predict(data.X_test, True, include_noise=True))
    errors = data.y_test - mean
    return (
        model.solver_,
        fit.seconds,
        fit.megabytes,
        1000 * predict.seconds / len(errors),
        np.sqrt(np.mean(errors**2)),
        stats.norm.logpdf(errors, scale=deviation).mean(),
        np.mean(np.abs(errors) < stats.norm.ppf(0.95) * deviation),
    )


def compare_with_ridge(load: Loader = read_kin40k) -> Iterator[Table]:
    title, data = "GPRegressor(), beside KernelRidge", load()
    table = Table(title, "Rows", *COLUMNS, "Time ÷ ridge's", "Ridge's RMSE:.4f")
    solver, seconds, *results = in_own_process(fit_process, data)
    ridge, error = in_own_process(run_model, exact()["mercer"], data, ONCE)
    table.add(len(data.y), solver, seconds, *results, seconds / ridge.seconds, error)
    yield table


def noisy_waves(rows: int, features: int, frequency: float) -> Split:
    """Return rows in the unit cube. The target is plane waves of variance 1, with noise."""
    random = np.random.default_rng(0)
    X = random.random((rows + 4000, features))
    y = random.normal(scale=WAVE_NOISE, size=len(X))
    for direction in random.normal(scale=frequency, size=(WAVES, features)):
        y += np.cos(X @ direction + random.uniform(0, 2 * np.pi)) * np.sqrt(2 / WAVES)
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def measure_large(rows: int = 1_000_000) -> Iterator[Table]:
    table = Table(f"GPRegressor() on {rows:,} generated rows", "Features", *COLUMNS)
    for features, frequency in (3, 25), (10, 1.5):
        table.add(features, *in_own_process(fit_process, noisy_waves(rows, features, frequency)))
    yield table


def read_protein() -> Split:
    table = pd.read_csv(data_folder() / "tables" / "protein.csv.gz").sample(frac=1, random_state=0)
    return hold_out_a_fifth(table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(float))


SETS: dict[str, Loader] = {
    "kin40k": read_kin40k,
    "california": SUITE["california"].load,
    "protein": read_protein,
}


def explained(matrix: Floats, cross: Floats) -> Floats:
    """Return the diagonal of crossᵀ·matrix⁻¹·cross."""
    return np.asarray((cross * linalg.solve(matrix, cross, assume_a="pos")).sum(axis=0))


def by_neighbours(A: Floats, cross: Floats) -> Floats:
    nearest = np.argsort(-cross, axis=0)[:NEIGHBOURS].T
    pairs = zip(nearest, cross.T, strict=True)
    return np.array([explained(A[np.ix_(rows, rows)], column[rows]) for rows, column in pairs])


def by_lanczos(A: Floats, cross: Floats) -> Floats:
    """Condition on a block Krylov space, which is the idea of Pleiss and others (2018)."""
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(len(A), LANCZOS_BLOCK)))[0]
    images = A @ Q
    while Q.shape[1] < min(RANK, len(A) // 4):
        block = images[:, -LANCZOS_BLOCK:]
        for _ in range(2):
            block = np.linalg.qr(block - Q @ (Q.T @ block))[0]
        Q, images = np.hstack([Q, block]), np.hstack([images, A @ block])
    return explained(Q.T @ images, Q.T @ cross)


def deviation_ratios(data: Split, count: int) -> Floats:
    """Return a row for each of `METHODS`, with its deviations divided by the exact ones."""
    X, y, new = data.X, (data.y - data.y.mean()) / data.y.std(), data.X_test[:count]
    learnt = mercer.GPRegressor().fit(X, y)
    kernel, noise, truth = learnt.kernel_, learnt.noise_, learnt.predict(new, True)[1]
    A, cross, prior = kernel(X) + noise * np.eye(len(y)), kernel(X, new), kernel(new).diagonal()
    deviations = [np.sqrt(prior - method(A, cross)) for method in (by_neighbours, by_lanczos)]
    ours: list[dict[str, Any]] = [{"n_inducing": RANK}, {"solver": "vecchia"}, {"solver": "ridge"}]
    for options in ours:
        model = mercer.GPRegressor(kernel, noise=noise, optimize=False, random_state=0, **options)
        deviations.append(model.fit(X, y).predict(new, True)[1])
    return np.asarray(deviations / truth)


def compare_deviations(
    sets: Mapping[str, Loader] = SETS, rows: int = 10_000, count: int = 500
) -> Iterator[Table]:
    title = f"Deviations against the exact ones, on {rows:,} rows"
    table = Table(title, "Data:<10", "Figure:<18", *METHODS)
    for name, load in sets.items():
        ratios = in_own_process(deviation_ratios, load().head(rows), count)
        table.add(name, "Median ratio", *np.median(ratios, axis=1))
        table.add(name, "Percent within 10%", *100 * np.mean(np.abs(ratios - 1) <= 0.1, axis=1))
    yield table
