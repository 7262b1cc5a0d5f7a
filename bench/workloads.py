"""The data and settings of each benchmark: public data sets, and generated stand-ins."""

from __future__ import annotations

import csv
import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_svmlight_files, make_classification, make_friedman1
from sklearn.metrics import root_mean_squared_error

CACHE_MB = 2000
COVTYPE_ROWS, COVTYPE_GAMMA = 464_810, 32
KIN40K_GAMMA, ALPHA = 0.2, 0.01
CHECKED_ROWS = 2000  # a large fit is checked independently on this many rows
DEBIAN_FASHION_FOLDER = "/usr/share/datasets/fashion-mnist"


@dataclass(frozen=True)
class Split:
    X: Any
    y: NDArray[Any]
    X_test: Any
    y_test: NDArray[Any]

    def standardised(self) -> Split:
        mean, deviation = self.X.mean(axis=0), self.X.std(axis=0)
        deviation[deviation == 0] = 1
        return replace(self, X=(self.X - mean) / deviation, X_test=(self.X_test - mean) / deviation)

    def head(self, rows: int) -> Split:
        return replace(self, X=self.X[:rows], y=self.y[:rows])

    def astype(self, dtype: str) -> Split:
        return replace(self, X=self.X.astype(dtype), X_test=self.X_test.astype(dtype))

    def rmse(self, model: Any) -> float:
        return float(root_mean_squared_error(self.y_test, model.predict(self.X_test)))


@dataclass(frozen=True)
class SvmWorkload:
    load: Callable[[], Split]
    C: float
    gamma: float | str
    regression: bool = False

    @property
    def kind(self) -> str:
        return "SVR" if self.regression else "SVC"

    @property
    def options(self) -> dict[str, Any]:
        return {"C": self.C, "gamma": self.gamma}


Loader = Callable[[], Split]


def data_folder() -> Path:
    if "MERCER_DATA" not in os.environ:
        raise FileNotFoundError("MERCER_DATA must name the folder that holds the data sets")
    return Path(os.environ["MERCER_DATA"])


def read_libsvm(train: str, test: str, *, dense: bool = True) -> Split:
    # Read together, since a test file may lack the last columns.
    X, y, X_test, y_test = load_svmlight_files([data_folder() / train, data_folder() / test])
    if dense:
        return Split(X.toarray(), y, X_test.toarray(), y_test)
    for matrix in (X, X_test):  # the peers refuse 64-bit indices
        matrix.indices = matrix.indices.astype(np.int32)
        matrix.indptr = matrix.indptr.astype(np.int32)
    return Split(X, y, X_test, y_test)


def read_csv(name: str, *, regression: bool = False) -> Split:
    def read(part: str) -> NDArray[np.str_]:
        with gzip.open(data_folder() / f"{name}.{part}.csv.gz", "rt") as file:
            return np.array(list(csv.reader(file))[1:])

    train, test = read("train"), read("test")
    labels = np.concatenate([train[:, -1], test[:, -1]])
    y = labels.astype(float) if regression else np.unique(labels, return_inverse=True)[1]
    X, X_test = train[:, :-1].astype(float), test[:, :-1].astype(float)
    return Split(X, y[: len(X)], X_test, y[len(X) :]).standardised()


def read_fashion(rows: int) -> Split:
    folder = Path(os.environ.get("MERCER_FASHION", DEBIAN_FASHION_FOLDER))

    def read(part: str, count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)[:count]
        y = np.frombuffer(labels, np.uint8, offset=8)[:count]
        return X.astype(np.float64), y.astype(np.int64)

    return Split(*read("train", rows), *read("t10k", 10_000)).standardised()


def read_covtype(rows: int = COVTYPE_ROWS) -> Split:
    """Return the first rows of the training part, with columns in [0, 1] and labels of ±1."""
    table = np.loadtxt(data_folder() / "covtype_binary.csv.gz", delimiter=",", skiprows=1)
    table = table[np.random.default_rng(0).permutation(len(table))]
    X, y = table[:, :-1], 2 * table[:, -1] - 1
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    return Split(X[:rows], y[:rows], X[COVTYPE_ROWS:], y[COVTYPE_ROWS:])


def hold_out_a_fifth(X: NDArray[np.float64], y: NDArray[Any]) -> Split:
    cut = len(X) * 4 // 5
    return Split(X[:cut], y[:cut], X[cut:], y[cut:]).standardised()


def generate_classes(rows: int, features: int, classes: int) -> Split:
    return hold_out_a_fifth(
        *make_classification(rows, features, n_informative=10, n_classes=classes, random_state=0)
    )


def generate_regression(rows: int) -> Split:
    return hold_out_a_fifth(*make_friedman1(rows, noise=1.0, random_state=0))


read_a9a = partial(read_libsvm, "a9a.bz2", "a9a.t.bz2")
read_kin40k = partial(read_csv, "kin40k", regression=True)

SUITE = {
    "a9a": SvmWorkload(read_a9a, 1, 0.05),
    "w7a": SvmWorkload(partial(read_libsvm, "w7a.bz2", "w7a.t.bz2"), 8, 0.05),
    "ijcnn1": SvmWorkload(partial(read_libsvm, "ijcnn1.bz2", "ijcnn1.t.bz2"), 32, 2),
    "magic": SvmWorkload(partial(read_csv, "magic"), 10, 0.1),
    "shuttle": SvmWorkload(partial(read_csv, "shuttle"), 100, 1),
    "letter": SvmWorkload(partial(read_csv, "letter"), 16, 0.25),
    "fashion20k": SvmWorkload(partial(read_fashion, 20_000), 10, "scale"),
    "california": SvmWorkload(
        partial(read_csv, "california", regression=True), 10, 0.25, regression=True
    ),
}
HARD = {
    "a9a-hard": SvmWorkload(read_a9a, 100, 0.5),
    "sector": SvmWorkload(
        partial(read_libsvm, "sector.scale.bz2", "sector.t.scale.bz2", dense=False), 10, 0.5
    ),
    "fashion": SvmWorkload(partial(read_fashion, 60_000), 10, "scale"),
}
GENERATED = {
    "two-classes": SvmWorkload(partial(generate_classes, 10_000, 20, 2), 10, 0.05),
    "five-classes": SvmWorkload(partial(generate_classes, 4_000, 200, 5), 10, 0.005),
    "regression": SvmWorkload(partial(generate_regression, 6_000), 10, 0.1, regression=True),
}
SMALL = {"small": SvmWorkload(partial(generate_classes, 3_000, 20, 2), 10, 0.05)}
SVM_WORKLOADS = SUITE | HARD | GENERATED | SMALL
