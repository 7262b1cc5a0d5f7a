"""The values that a search tries, and its table of results."""

import copy
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from mercer._arrays import Floats
from mercer._base import KernelEstimator
from mercer._native import core
from mercer._parameters import check_integer
from mercer.kernels import RBF, Chi2, Kernel, Laplacian
from mercer.kernels._gamma import Sample, choose_gamma, median_distance

# The values of each parameter. Points are in the order of scikit-learn's `ParameterGrid`.
Grid: TypeAlias = Mapping[str, Sequence[Any]]

_METRICS: dict[type[Kernel], str] = {RBF: "squared_l2", Laplacian: "l1", Chi2: "chi2"}
_SIZE_SAMPLE_ROWS = 200

# Scores that differ by less than this share differ by rounding, and are tied.
_TIED = 1e-12
_STEEP = 0.98


def axis(
    name: str,
    given: Any,
    usual_range: Callable[[], tuple[float, float]],
    check: Callable[[Any], float],
) -> list[float]:
    """The given values; or, given a count, that many spread geometrically over the usual range."""
    if isinstance(given, Integral):
        count = check_integer(name, given, at_least=1)
        low, high = usual_range()
        values = np.geomspace(low, high, count) if count > 1 else [math.sqrt(low * high)]
        # Three digits are easier to read, and do not depend on rounding in the data's statistics.
        return [float(f"{value:.3g}") for value in values]
    try:
        listed = np.atleast_1d(np.asarray(given, dtype=object))
        if listed.ndim != 1 or len(listed) == 0:
            raise ValueError(f"got {given!r}.")
        return [check(value) for value in listed]
    except ValueError as error:
        raise ValueError(f"{name} must be a count or a list of values: {error}") from None


def gamma_axis(
    estimator: KernelEstimator, given: Any, sample: Sample
) -> tuple[Kernel, list[float]]:
    """The kernel, and the gammas to try in it: none if it has none, or keeps its own."""
    is_named, is_count = isinstance(estimator.kernel, str), isinstance(given, Integral)
    # Any number spares a named kernel its rule.
    kernel = (
        copy.copy(estimator)
        .set_params(**{"gamma": 1.0} if is_named else {})
        ._resolve_kernel(sample)
    )
    is_tuned = hasattr(kernel, "gamma") and (is_named or not is_count)
    if not (is_tuned or is_named or is_count):
        raise ValueError(f"gammas has no effect on {estimator.kernel!r}, which has no gamma.")
    check = partial(choose_gamma, sample=sample, of_distances=isinstance(kernel, RBF | Laplacian))
    gammas = axis(
        "gammas", given, lambda: _gamma_range(kernel, sample) if is_tuned else (1, 1), check
    )
    return kernel, gammas if is_tuned else []


def _gamma_range(kernel: Kernel, sample: Sample) -> tuple[float, float]:
    if metric := _METRICS.get(type(kernel)):
        centre = 1 / (median_distance(sample, metric) or 1)
        return centre / 27, centre * 27
    # In a dot product a larger gamma mostly acts like a far larger C, which is slow.
    scale = choose_gamma("scale", sample, of_distances=False)
    return scale / 16, scale * 2


def kernel_spread(gram: core.Gram, sample: Sample) -> float:
    """The variance of the rows in the kernel's feature space. C has the opposite unit."""
    rows = np.arange(0, len(sample.rows), math.ceil(len(sample.rows) / _SIZE_SAMPLE_ROWS))
    K = core.to_array(gram.subset(rows, rows), single=False, threads=1)
    shares = sample.weights[rows] / sample.weights[rows].sum()
    return float(abs(shares @ K.diagonal() - shares @ K @ shares)) or 1.0


def tabulate(grid: Grid, scores: Floats) -> dict[str, Any]:
    """The keys of `GridSearchCV.cv_results_`, but for times. `scores` is points × folds."""
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError("The score is NaN at every point of the grid. Check scoring and cv.")
    tie = _TIED * (np.abs(means[np.isfinite(means)]).max(initial=0) or 1)
    ranked = np.where(np.isnan(means), -np.inf, means)
    better = (ranked[None] > ranked[:, None] + tie).sum(axis=1)
    return {
        "params": points,
        **{f"param_{name}": np.array([point[name] for point in points]) for name in grid},
        **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": (better + 1).astype(np.int32),
    }


def warn_if_on_edge(grid: Grid, results: Mapping[str, Any]) -> None:
    """Unless a point inside the grid ties with the best. Two values make no inside."""

    def edges(point: Mapping[str, Any]) -> list[str]:
        return [
            f"{name}={value:g} is the {'largest' if value == max(grid[name]) else 'smallest'} tried"
            for name, value in point.items()
            if len(set(grid[name])) > 2
            and (value == max(grid[name]) or (value == min(grid[name]) and name != "epsilon"))
        ]

    best = [results["params"][at] for at in np.flatnonzero(results["rank_test_score"] == 1)]
    if all(map(edges, best)):
        warnings.warn(
            f"The best point is on the edge of the grid: {', and '.join(edges(best[0]))}. "
            "A wider grid may do better.",
            stacklevel=2,
        )


def warn_if_alphas_fall_short(given: Any, alphas: Floats, errors: Floats) -> None:
    """If the range was ours, and the error is still falling steeply at one of its ends."""
    if not isinstance(given, Integral) or len(alphas) < 3:
        return
    for end, inner in ((0, 1), (-1, -2)):
        if errors[end] == np.nanmin(errors) and errors[end] < _STEEP * errors[inner]:
            warnings.warn(
                f"The best alpha, {alphas[end]:g}, is on the edge of the grid. Wider alphas may do "
                "better.",
                stacklevel=2,
            )
