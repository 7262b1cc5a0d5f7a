"""Measure Gaussian processes on many rows: their time, their error, and whether they know it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, stats

import mercer
from bench.measure import Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import GENERATED, SUITE, Split, data_folder, hold_out_a_fifth, read_kin40k

Floats: TypeAlias = NDArray[np.float64]

NEIGHBOURS, RANK, LANCZOS_BLOCK = 512, 1000, 50
WAVES, WAVE_NOISE = 40, 0.1
ONCE = Stopwatch(budget=0)


def fit_process(data: Split) -> tuple[Any, ...]:
    model, fit = ONCE(lambda: mercer.GPRegressor().fit(data.X, data.y))
    (mean, deviation), predict = ONCE(lambda: model.predict(data.X_test, True, include_noise=True))
    errors = data.y_test - mean
    return (
        model.solver_,
        fit.seconds,
        fit.megabytes or 0,
        1000 * predict.seconds / len(errors),
        np.sqrt(np.mean(errors**2)),
        stats.norm.logpdf(errors, scale=deviation).mean(),
        100 * np.mean(np.abs(errors) < stats.norm.ppf(0.95) * deviation),
    )


def fit_ridge(data: Split) -> tuple[float, float, float]:
    model, fit = ONCE(
        lambda: mercer.KernelRidge(kernel="rbf", gamma=0.2, alpha=0.01).fit(data.X, data.y)
    )
    error = np.sqrt(np.mean((model.predict(data.X_test) - data.y_test) ** 2))
    return fit.seconds, fit.megabytes or 0, error


def results_table(title: str, **first: str) -> Table:
    columns = {
        "solver": "<8",
        "fit s": ">6.1f",
        "fit MB": ">6.0f",
        "ms a row": ">8.2f",
        "RMSE": ">6.4f",
        "log density": ">11.3f",
        "% in 90% interval": ">17.1f",
    }
    return Table(title, first | columns)


def compare_with_ridge(data: Split) -> Iterator[Table]:
    table = results_table(f"GPRegressor() on {len(data.y):,} rows")
    table.add(*in_own_process(fit_process, data))
    yield table

    columns = {"fit s": ">6.1f", "fit MB": ">6.0f", "RMSE": ">6.4f", "GP's time over it": ">17.1f"}
    ridge, results = Table("KernelRidge on the same rows", columns), in_own_process(fit_ridge, data)
    ridge.add(*results, table.rows[0]["fit s"] / results[0])
    yield ridge


def noisy_waves(rows: int, features: int, frequency: float) -> Split:
    """Return rows in the unit cube. The target is plane waves of variance 1, with noise."""
    random = np.random.default_rng(0)
    X = random.random((rows + 4000, features))
    y = random.normal(scale=WAVE_NOISE, size=len(X))
    for direction in random.normal(scale=frequency, size=(WAVES, features)):
        y += np.cos(X @ direction + random.uniform(0, 2 * np.pi)) * np.sqrt(2 / WAVES)
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def measure_large(rows: int) -> Iterator[Table]:
    table = results_table(f"GPRegressor() on {rows:,} generated rows", features=">8")
    for features, frequency in (3, 25), (10, 1.5):
        table.add(features, *in_own_process(fit_process, noisy_waves(rows, features, frequency)))
    yield table


def read_protein() -> Split:
    table = pd.read_csv(data_folder() / "tables" / "protein.csv.gz").sample(frac=1, random_state=0)
    return hold_out_a_fifth(table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(float))


REAL_SETS: dict[str, Callable[[], Split]] = {
    "kin40k": read_kin40k,
    "california": SUITE["california"].load,
    "protein": read_protein,
}
GENERATED_SETS = {"regression": GENERATED["regression"].load}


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


def deviation_ratios(data: Split, count: int) -> dict[str, Floats]:
    """Return each method's deviations over the exact ones, with the kernel that is learnt."""
    X, y, new = data.X, (data.y - data.y.mean()) / data.y.std(), data.X_test[:count]
    exact = mercer.GPRegressor().fit(X, y)
    kernel, noise, truth = exact.kernel_, exact.noise_, exact.predict(new, True)[1]
    deviations = {}
    A, cross, prior = kernel(X) + noise * np.eye(len(y)), kernel(X, new), kernel(new).diagonal()
    for name, method in ("neighbours alone", by_neighbours), ("Lanczos", by_lanczos):
        deviations[name] = np.sqrt(prior - method(A, cross))
    ours: list[dict[str, Any]] = [{"n_inducing": RANK}, {"solver": "vecchia"}, {"solver": "ridge"}]
    for options in ours:
        model = mercer.GPRegressor(kernel, noise=noise, optimize=False, random_state=0, **options)
        name = model.fit(X, y).solver_
        deviations[name] = model.predict(new, True)[1]
    return {name: each / truth for name, each in deviations.items()}


def compare_deviations(
    sets: Mapping[str, Callable[[], Split]], rows: int, count: int
) -> Iterator[Table]:
    columns = {"data": "<10", "method": "<16", "median ratio": ">12.3f", "% within 10%": ">12.1f"}
    table = Table(f"Deviations against the exact ones, {rows:,} rows", columns)
    for name, load in sets.items():
        for method, ratios in in_own_process(deviation_ratios, load().head(rows), count).items():
            table.add(name, method, np.median(ratios), 100 * np.mean(np.abs(ratios - 1) <= 0.1))
    yield table
