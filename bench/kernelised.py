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
from bench.workloads import Split
from mercer.kernels import RBF, Linear

# An entrant runs on the data. It returns a function that describes the result and is not timed.
Entrant: TypeAlias = Callable[[Split], Callable[[], str]]


def process(library: str, inducing: int | None, data: Split) -> Callable[[], str]:
    scales, kernels = [1.0] * data.X.shape[1], gaussian_process.kernels
    if library == "mercer":
        kernel = 1.0 * RBF(length_scale=scales)
        model = mercer.GPRegressor(kernel, normalize_y=False, n_inducing=inducing, random_state=0)
    else:
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = gaussian_process.GaussianProcessRegressor(
            1.0 * kernels.RBF(scales) + kernels.WhiteKernel(0.1)
        )
    likelihood = model.fit(data.X, data.y).log_marginal_likelihood_value_

    def describe() -> str:
        error = np.sqrt(np.mean((model.predict(data.X_test) - data.y_test) ** 2))
        return f"log likelihood {likelihood:.2f}, RMSE {error:.4f}"

    return describe


def components(kind: Any, options: dict[str, Any], data: Split) -> Callable[[], str]:
    values = kind(20, kernel="rbf", gamma=0.2, **options).fit(data.X).eigenvalues_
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


def mixes(method: str) -> Any:
    kernels = [Linear(), *(RBF(gamma=gamma) for gamma in (0.01, 0.1, 1))]
    return mercer.MKLClassifier(kernels, method=method, C=10)


def compare_kernelised(
    regression: Split,
    letters: Split,
    queries: Split,
    classes: Split,
    scale: float,
    stopwatch: Stopwatch,
) -> Iterator[Table]:
    """`scale` shrinks the sizes that are taken from the regression problem."""
    small, inducing, large = (int(size * scale) for size in (2000, 1000, 20_000))
    cases: list[tuple[str, Split, dict[str, Entrant]]] = [
        (
            f"GP, {small} rows",
            regression.head(small),
            {name: partial(process, name, None) for name in ("mercer", "scikit-learn")},
        ),
        (
            f"sparse GP, {inducing} inducing",
            regression,
            {"mercer": partial(process, "mercer", inducing)},
        ),
        (
            f"PCA, {large} rows",
            regression.head(large),
            {
                "mercer": partial(components, mercer.KernelPCA, {}),
                "mercer, 400 MB": partial(components, mercer.KernelPCA, {"max_memory": 400}),
                "scikit-learn": partial(
                    components, decomposition.KernelPCA, {"eigen_solver": "arpack"}
                ),
            },
        ),
        (
            "k-means, 26 clusters",
            letters,
            {name: partial(clusters, name) for name in ("mercer", "NumPy")},
        ),
        (
            "5 neighbours, fit and predict",
            queries,
            {
                "mercer": partial(accuracy, mercer.KernelNeighborsClassifier),
                "scikit-learn": partial(
                    accuracy, partial(neighbors.KNeighborsClassifier, algorithm="brute")
                ),
            },
        ),
        (
            "classifiers, fit and predict",
            classes,
            {
                "SVC": partial(accuracy, partial(mercer.SVC, C=10, gamma=0.1)),
                **{
                    f"MKL, {method}": partial(accuracy, partial(mixes, method))
                    for method in ("uniform", "align", "lp")
                },
                "perceptron": partial(accuracy, partial(mercer.KernelPerceptron, gamma=0.1)),
                "averaged": partial(
                    accuracy, partial(mercer.KernelPerceptron, gamma=0.1, average=True)
                ),
            },
        ),
    ]
    table = Table(
        "Kernelised methods",
        {
            "case": "<30",
            "library": "<14",
            "seconds": ">8.2f",
            "MB": ">6.0f",
            "time / first's": ">14.2f",
            "result": "<40",
        },
    )
    for name, data, entrants in cases:
        first = 0.0
        for library, entrant in entrants.items():
            cost, result = in_own_process(run_entrant, entrant, data, stopwatch)
            first = first or cost.seconds
            table.add(name, library, cost.seconds, cost.megabytes, cost.seconds / first, result)
    yield table
