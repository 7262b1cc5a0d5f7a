"""Compare the Tanimoto kernel with RDKit's, and screen a large library of fingerprints."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rdkit import Chem, DataStructs, rdBase
from rdkit.Chem import rdFingerprintGenerator
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from threadpoolctl import threadpool_limits

import mercer
from bench.measure import Stopwatch
from bench.table import Table
from bench.workloads import data_folder
from mercer.kernels import Tanimoto

BITS = 2048
# Morgan fingerprints of drugs have about 45 bits set. Fingerprints of paths are far denser.
SPARSE, DENSE = 45, 1024


def random_bits(count: int, ones: int, seed: int) -> NDArray[np.uint8]:
    random = np.random.default_rng(seed)
    rows = np.empty((count, BITS), np.uint8)
    for part in np.array_split(rows, count // 1000 + 1):
        np.less(random.integers(BITS, size=part.shape, dtype=np.uint16), ones, out=part.view(bool))
    return rows


def bit_vectors(X: NDArray[np.uint8]) -> list[Any]:
    packed = np.packbits(X, axis=1, bitorder="little")
    return [DataStructs.CreateFromBinaryText(row.tobytes()) for row in packed]


def last_rdkit_row(rows: list[Any], columns: list[Any]) -> list[float]:
    """Compute every row. RDKit is not charged for joining them into an array."""
    values: list[float] = []
    for row in rows:
        values = DataStructs.BulkTanimotoSimilarity(row, columns)
    return values


def our_last_row(X: NDArray[np.uint8], Y: NDArray[np.uint8]) -> NDArray[Any]:
    return np.array(mercer.Gram(Tanimoto(), X, Y, n_jobs=1).to_array()[-1])


def compare_matrices(count: int, stopwatch: Stopwatch) -> Table:
    """RDKit has one thread, so all do. Only mercer's time includes converting the bytes."""
    table = Table(
        f"The Tanimoto matrix of {count:,} × {count:,} fingerprints of {BITS:,} bits",
        *("Bits set", "Seconds", "× RDKit", "× NumPy's product", "Difference:.1e"),
    )
    for ones in (SPARSE, DENSE):
        X, Y = (random_bits(count, ones, seed) for seed in (0, 1))
        theirs, rdkit = stopwatch(partial(last_rdkit_row, bit_vectors(X), bit_vectors(Y)))
        multiply = partial(np.matmul, X.astype(np.float32), Y.astype(np.float32).T)
        ours, cost = stopwatch(partial(our_last_row, X, Y))
        with threadpool_limits(1):
            product = stopwatch(multiply)[1]
        ratios = rdkit.seconds / cost.seconds, product.seconds / cost.seconds
        table.add(ones, cost.seconds, *ratios, float(np.abs(ours - theirs).max()))
    return table


def read_molecules(name: str) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Return the Morgan bits and the targets of the molecules that RDKit can read."""
    table = pd.read_csv(data_folder() / "domain" / f"{name}.csv.gz")
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=BITS)
    with rdBase.BlockLogs():
        molecules = table["smiles"].map(Chem.MolFromSmiles).dropna()
    X = np.array([morgan.GetFingerprintAsNumPy(each) for each in molecules])
    return X, table.iloc[molecules.index, -1].to_numpy()


def compare_scores() -> Iterator[Table]:
    table = Table(
        "Five-fold scores on Morgan bits, with the native kernel and with RDKit's matrix",
        *("Data:<", "Model:<24", "Score:<", "Tanimoto():.4f", "RDKit's matrix:.4f"),
        *("The same in scikit-learn:.4f", "Entries that differ"),
    )
    cases: dict[str, tuple[str, list[tuple[Any, Any]]]] = {
        "esol": ("r2", [(mercer.SVR(C=10), svm.SVR(C=10)), (mercer.GPRegressor(), None)]),
        "bbbp": ("roc_auc", [(mercer.SVC(), svm.SVC()), (mercer.KernelLogisticRegression(), None)]),
    }
    for name, (scoring, models) in cases.items():
        X, y = read_molecules(name)
        vectors = bit_vectors(X)
        K = np.array([DataStructs.BulkTanimotoSimilarity(each, vectors) for each in vectors])
        folds = KFold(5, shuffle=True, random_state=0)
        for ours, theirs in models:
            entrants = (ours, Tanimoto(), X), (ours, "precomputed", K), (theirs, "precomputed", K)
            scores = [
                model
                and cross_val_score(
                    clone(model).set_params(kernel=kernel), rows, y, scoring=scoring, cv=folds
                ).mean()
                for model, kernel, rows in entrants
            ]
            table.add(name, type(ours).__name__, scoring, *scores, int((Tanimoto()(X) != K).sum()))
    yield table


def measure_screening(count: int, centres: int, stopwatch: Stopwatch) -> Table:
    table = Table(
        f"Screening {count:,} fingerprints of {BITS:,} bytes, with {centres:,} centres",
        *("Step:<34", "Seconds", "MB:.0f"),
    )
    X = random_bits(count, SPARSE, 0)
    y = X[:, :100].sum(axis=1) + np.random.default_rng(0).normal(0, 0.3, count)
    process = mercer.GPRegressor(1.0 * Tanimoto()).fit(X[:centres], y[:centres])
    ridge = mercer.LowRankRidge(mercer.Nystroem(Tanimoto(), n_components=centres, random_state=0))
    steps: dict[str, Any] = {
        "GPRegressor.predict": partial(process.predict, X),
        "GPRegressor.predict_interval": partial(process.predict_interval, X),
        "LowRankRidge.fit, on all of them": partial(ridge.fit, X, y),
        "LowRankRidge.predict": partial(ridge.predict, X),
    }
    for name, step in steps.items():
        cost = stopwatch(step)[1]
        table.add(name, cost.seconds, cost.megabytes)
    return table


def measure_molecules(
    stopwatch: Stopwatch, compared: int = 10_000, screened: int = 1_000_000
) -> Iterator[Table]:
    yield compare_matrices(compared, stopwatch)
    yield measure_screening(screened, 1000, stopwatch)
