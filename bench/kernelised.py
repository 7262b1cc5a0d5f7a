"""Compare the Gaussian process, PCA, k-means, neighbours, MKL and the perceptron with peers."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn import decomposition, gaussian_process, neighbors
from sklearn.exceptions import ConvergenceWarning

import mercer
from bench import baselines
from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from bench.versus import Versus
from bench.workloads import KIN40K_GAMMA, SVM_WORKLOADS, Loader, Split, read_kin40k
from mercer.kernels import RBF, Linear

# An entrant runs on the data. It returns a function that describes the result and is not timed.
Entrant: TypeAlias = Callable[[Split], Callable[[], str]]


def process(library: str, data: Split) -> Callable[[], str]:
    scales, kernels = [1.0] * data.X.shape[1], gaussian_process.kernels
    if library == "mercer":
        kernel = 1.0 * RBF(length_scale=scales)
        model = mercer.GPRegressor(kernel, normalize_y=False, random_state=0)
    else:
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = gaussian_process.GaussianProcessRegressor(
            1.0 * kernels.RBF(scales) + kernels.WhiteKernel(0.1)
        )
    likelihood = model.fit(data.X, data.y).log_marginal_likelihood_value_
    return lambda: f"log likelihood {likelihood:.2f}, RMSE {data.rmse(model):.4f}"


def components(kind: Any, options: dict[str, Any], data: Split) -> Callable[[], str]:
    values = kind(20, kernel="rbf", gamma=KIN40K_GAMMA, **options).fit(data.X).eigenvalues_
    return lambda: f"eigenvalues {values[0]:.7f} to {values[-1]:.7f}"


def clusters(library: str, data: Split) -> Callable[[], str]:
    seeds, gamma = np.arange(26), 1 / data.X.shape[1]
    if library == "mercer":
        inertia = mercer.KernelKMeans(26, gamma=gamma, init=seeds).fit(data.X).inertia_
    else:
        inertia = baselines.kernel_kmeans_inertia(data.X, gamma, seeds)
    return lambda: f"inertia {inertia:.4f}"


def accuracy(make: Callable[[], Any], data: Split) -> Callable[[], str]:
    score = make().fit(data.X, data.y).score(data.X_test, data.y_test)
    return lambda: f"accuracy {score:.4f}"


def run_entrant(entrant: Entrant, data: Split, stopwatch: Stopwatch) -> tuple[Cost, str]:
    describe, cost = stopwatch(lambda: entrant(data))
    return cost, describe()


def compare_processes(
    stopwatch: Stopwatch, load: Loader = read_kin40k, rows: int = 2000
) -> Iterator[Table]:
    table = Versus("An exact Gaussian process with a length scale for each feature", "result:<40")
    entrants = {name: partial(process, name) for name in ("mercer", "scikit-learn")}
    table.compare(f"{rows:,} rows", run_entrant, entrants, load().head(rows), stopwatch)
    yield table


def compare_kernelised(
    stopwatch: Stopwatch,
    load: Loader = read_kin40k,
    clustered: str = "letter",
    queried: str = "ijcnn1",
) -> Iterator[Table]:
    table, data = Versus("Components, clusters and neighbours", "result:<40"), load().head(20_000)
    arpack = {"eigen_solver": "arpack"}
    entrants = {
        "mercer": partial(components, mercer.KernelPCA, {}),
        "scikit-learn": partial(components, decomposition.KernelPCA, arpack),
    }
    table.compare(f"20 components, {len(data.y):,} rows", run_entrant, entrants, data, stopwatch)

    data = SVM_WORKLOADS[clustered].load()
    entrants = {name: partial(clusters, name) for name in ("mercer", "NumPy")}
    table.compare(f"26 clusters, {clustered}", run_entrant, entrants, data, stopwatch)

    data = SVM_WORKLOADS[queried].load()
    brute = partial(neighbors.KNeighborsClassifier, algorithm="brute")
    entrants = {
        "mercer": partial(accuracy, mercer.KernelNeighborsClassifier),
        "scikit-learn": partial(accuracy, brute),
    }
    table.compare(f"5 neighbours, {queried}", run_entrant, entrants, data, stopwatch)
    yield table


def fit_and_score(model: Any, data: Split, stopwatch: Stopwatch) -> tuple[float, float]:
    score, cost = stopwatch(lambda: model.fit(data.X, data.y).score(data.X_test, data.y_test))
    return cost.seconds, score


def compare_classifiers(stopwatch: Stopwatch, name: str = "magic") -> Iterator[Table]:
    table = Table(f"Fitting and predicting {name}", "Model:<32", "Seconds", "Accuracy:.3f")
    kernels = [Linear(), *(RBF(gamma=gamma) for gamma in (0.01, 0.1, 1))]
    models: dict[str, Any] = {"SVC": mercer.SVC(C=10, gamma=0.1)}
    for method in "uniform", "align", "lp":
        models[f"MKLClassifier, {method}"] = mercer.MKLClassifier(kernels, method=method, C=10)
    models["KernelPerceptron"] = mercer.KernelPerceptron(gamma=0.1)
    models["KernelPerceptron, not averaged"] = mercer.KernelPerceptron(gamma=0.1, average=False)
    data = SVM_WORKLOADS[name].load()
    for label, model in models.items():
        table.add(label, *in_own_process(fit_and_score, model, data, stopwatch))
    yield table
