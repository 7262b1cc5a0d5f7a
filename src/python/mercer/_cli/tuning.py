"""Run `--tune` and `--cv` with the library's searches where they apply, or else a plain grid."""

import warnings
from argparse import Namespace
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from mercer._cli.model_spec import ModelSpec
from mercer._cli.training_set import CLASSIFICATION
from mercer._engine.scales import robust_deviation
from mercer._estimators.kernel_ridge.search import KernelRidgeCV
from mercer._estimators.low_rank.ridge_search import LowRankRidgeCV
from mercer._estimators.search import grids
from mercer._estimators.search.adaptive_grid import AdaptiveGrid, search_axis
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.cv.estimators import SVCCV, SVRCV
from mercer._solvers.regression.leave_one_out import leave_one_out_bytes
from mercer._support.arrays import Floats, Indices, Rows, check_rows
from mercer._support.memory import memory_budget
from mercer._support.progress import progress_bar
from mercer._tables.models import TableRegressor
from mercer._tables.names import counted, listed
from mercer.kernels._gamma import Sample

Folds: TypeAlias = list[tuple[Indices, Indices]]

_FOLDS = 5
_RANGES = {"C": (0.25, 1024), "alpha": (1e-4, 100)}
_USUAL_NUS = [0.05, 0.1, 0.2, 0.35, 0.5, 0.7]
_NUS = grids.Axis(_USUAL_NUS, [0.001, 0.003, 0.01, 0.02, *_USUAL_NUS, 0.85, 1], is_automatic=True)
# Each further gamma costs as much as the first. So the search goes on only if the last one lowered
# the error by this share.
_LEAST_GAIN = 0.01


class Search(NamedTuple):
    estimator: Any  # The best estimator, fitted on all rows.
    scoring: str
    score: float
    method: str


@dataclass
class _InTargetUnits(RegressorMixin, BaseEstimator):
    regressor: Any
    model: Any

    def predict(self, X: Rows) -> Floats:
        predicted: Floats = self.model._in_units(self.regressor.predict(X))
        return predicted


def _make_scorer(name: str, model: Any) -> Any:
    """Return a scorer in the target's own units, which a percentage or logarithmic error needs."""
    scorer = get_scorer(name)
    if not isinstance(model, TableRegressor):
        return scorer
    return lambda regressor, X, y: scorer(_InTargetUnits(regressor, model), X, model._in_units(y))


def search(
    spec: ModelSpec, options: Namespace, X: Rows, y: Any, groups: Indices | None, model: Any
) -> Search:
    """Return the best estimator and its score. `model` has already encoded X and y."""
    labels = getattr(model, "labels_", [])
    is_ridge = spec.model == "ridge" and spec.task != CLASSIFICATION
    is_squared = is_ridge and options.tune and options.scoring in (None, "r2")
    may_leave_one_out = not (spec.landmarks or options.cv or options.group)
    if is_squared and may_leave_one_out and leave_one_out_bytes(len(y)) < memory_budget(None):
        return _leave_one_out(spec, X, y)
    folds = _make_folds(options.cv or _FOLDS, spec.seed, y, groups, labels)
    scoring = _check_scoring(options.scoring, spec, y, folds, model)
    # The searches compute the default scores faster than a scorer would.
    scorer = scoring if scoring in ("accuracy", "r2") else _make_scorer(scoring, model)
    if is_squared and spec.landmarks:
        best, score = _search_landmarks(spec, X, y, folds)
        scoring = "r2"
    elif options.tune and spec.model in ("svc", "svr") and not spec.landmarks:
        best, score = _search_svm(spec, X, y, folds, scorer)
    else:
        axes = _axes(spec, X, y) if options.tune else {}
        best, score = _search_grid(spec, axes, X, y, folds, scorer)
    return Search(best, scoring, score, f"{len(folds)} folds")


def _make_folds(count: int, seed: int, y: Any, groups: Indices | None, labels: list[str]) -> Folds:
    most, unit = len(y), "rows"
    if labels:
        most, unit = np.bincount(y).max(), "rows in the largest class"
    if groups is not None and groups.max() < most:
        most, unit = groups.max() + 1, "groups"
    if most < 2:
        raise ValueError(f"Cross-validation needs at least two {unit}.")
    if most < count:
        warnings.warn(f"There are only {most} {unit}, and so only {most} folds.", stacklevel=2)
        count = int(most)
    if labels and len(rare := np.flatnonzero(np.bincount(y) < count)):
        warnings.warn(
            f"Not every fold can test the class {listed([labels[at] for at in rare])}, which has "
            f"fewer than {count} rows.",
            stacklevel=2,
        )
    kind = f"{'Stratified' if labels else ''}{'' if groups is None else 'Group'}KFold"
    splitter = getattr(model_selection, kind)(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # We warn of it too.
        folds = [(train, test) for train, test in splitter.split(y, y, groups) if len(test)]
    usable = [fold for fold in folds if not labels or np.ptp(y[fold[0]]) > 0]
    if not usable:
        raise ValueError("Each fold would train on one class alone. Choose another --group.")
    if left := len(folds) - len(usable):
        problem = f"Leaving out {counted(left, 'fold')} that would train on one class alone."
        warnings.warn(problem, stacklevel=2)
    return usable


def _check_scoring(name: str | None, spec: ModelSpec, y: Any, folds: Folds, model: Any) -> str:
    if name is None:
        if spec.task == CLASSIFICATION:
            return "accuracy"
        # R² of a single row is undefined.
        return "r2" if min(len(test) for _, test in folds) > 1 else "neg_mean_squared_error"
    if name not in get_scorer_names():
        raise ValueError(
            f"--scoring {name!r} is not one of scikit-learn's, such as accuracy, "
            "balanced_accuracy, f1_macro, roc_auc, r2 or neg_mean_absolute_error."
        )
    # Try the scorer on a few rows first, so that it cannot fail only after a long search.
    rows = np.unique(y, return_index=True)[1][: None if spec.task == CLASSIFICATION else 20]
    X, targets = np.arange(1.0, 2 * len(rows) + 1)[:, None], np.repeat(y[rows], 2)
    try:
        with warnings.catch_warnings(action="ignore"):
            _make_scorer(name, model)(
                spec.estimator(show_progress=False).fit(X, targets), X, targets
            )
    except AttributeError:
        problem = "it needs classes, and perhaps --probability"
    except ValueError as error:
        problem = str(error).rstrip(".")
    else:
        return name
    raise ValueError(f"--scoring {name} does not suit this {spec.task}: {problem}.")


def _fixed_axes(spec: ModelSpec) -> dict[str, list[Any]]:
    fixed = spec.fixed.keys() & {"C", "gamma", "epsilon", "alpha"}
    return {f"{name}s": [spec.fixed[name]] for name in fixed}


def _search_arguments(spec: ModelSpec) -> dict[str, Any]:
    kernel = {name: value for name, value in spec.kernel_arguments().items() if name != "gamma"}
    gammas = {"gammas": grids.USUAL_COUNT} if "gamma" in spec.free() else {}
    return {**gammas, **kernel, **_fixed_axes(spec), **spec.run_arguments(show_progress=True)}


def _search_svm(spec: ModelSpec, X: Rows, y: Any, folds: Folds, scoring: Any) -> tuple[Any, float]:
    arguments = {"cv": folds, "scoring": scoring, **_search_arguments(spec)}
    is_classifier = spec.task == CLASSIFICATION
    found = (
        SVCCV(**arguments, **spec.classifier_arguments()) if is_classifier else SVRCV(**arguments)
    )
    return found.fit(X, y).best_estimator_, found.best_score_


def _r2(score: float, y: Floats) -> float:
    """Return R² from minus the mean squared error. A constant target is fitted exactly."""
    return float(1 + score / y.var()) if np.ptp(y) else 1.0


def _leave_one_out(spec: ModelSpec, X: Rows, y: Any) -> Search:
    found = KernelRidgeCV(**_search_arguments(spec)).fit(X, y)
    return Search(found.best_estimator_, "r2", _r2(found.best_score_, y), "leave-one-out")


def _search_landmarks(spec: ModelSpec, X: Rows, y: Any, folds: Folds) -> tuple[Any, float]:
    arguments: dict[str, Any] = {k: x for k, x in _fixed_axes(spec).items() if k == "alphas"}
    gammas, results = _axes(spec, X, y).get("gamma"), []
    axis = gammas or grids.Axis.listed([1.0])

    def error_at(gamma: float) -> list[float]:
        point: dict[str, Any] = {"gamma": gamma} if gammas else {}
        found = LowRankRidgeCV(spec.features(**point), cv=folds, n_jobs=spec.threads, **arguments)
        results.append((found.fit(X, y).best_score_, {"alpha": found.alpha_, **point}))
        progress(min(len(results) / len(axis.values), 1))
        return [-found.best_score_]

    with progress_bar("Tuning", spec.run_arguments(show_progress=True)["verbose"]) as progress:
        search_axis(axis, lambda values: np.array(list(map(error_at, values))), _LEAST_GAIN)
    score, best = max(results, key=lambda result: result[0])
    return spec.estimator(**best).fit(X, y), _r2(score, y)


def _axes(spec: ModelSpec, X: Rows, y: Any) -> dict[str, grids.Axis]:
    sample = Sample.unweighted(check_rows(X, "X"))
    machine = SVC(**spec.kernel_arguments())
    axes = {"nu": _NUS} if "nu" in spec.free() else {}
    if "gamma" in spec.free():
        gammas = grids.gamma_axis(machine, grids.USUAL_COUNT, sample)[1]
        axes |= {"gamma": gammas} if gammas else {}
    # If the variance is near 1, as it is for scaled features, the usual values stay unchanged.
    kernel = machine._resolve_kernel(sample)
    variance = grids.power_of_ten(grids.kernel_variance(kernel, sample))
    deviation = (
        1 if spec.task == CLASSIFICATION else grids.power_of_ten(float(robust_deviation(y)) or 1)
    )
    # Narrow columns need a weaker penalty, at which a polynomial SVM would be too slow.
    is_quick = spec.landmarks or spec.model == "ridge" or spec.kernel == "linear"
    share = grids.weakest_share(kernel, sample) if is_quick and not grids.is_bounded(kernel) else 1
    for name in _RANGES.keys() & spec.free():
        unit = variance if name == "alpha" else deviation / variance
        weakest = variance * share / grids.SAME_SCALE if name == "alpha" else unit / share
        ends = [*np.multiply(_RANGES[name], unit), weakest]
        axes[name] = grids.axis(name, grids.USUAL_COUNT, ends.copy, float).covering(
            min(ends), max(ends)
        )
    return axes


def _search_grid(
    spec: ModelSpec, axes: dict[str, grids.Axis], X: Rows, y: Any, folds: Folds, scoring: Any
) -> tuple[Any, float]:
    found, scorer = AdaptiveGrid(axes), get_scorer(scoring)
    failures: list[ValueError] = []
    fits = len(found.points(found.grid)) * len(folds)
    shares = iter(np.linspace(0, 1, fits + 1)[1:])

    def arguments(point: tuple[float, ...]) -> dict[str, Any]:
        return dict(zip(found.axes, point, strict=True))

    def scores_at(point: tuple[float, ...]) -> Floats | None:
        scores = []
        try:
            for train, test in folds:
                fitted = spec.estimator(show_progress=False, **arguments(point)).fit(
                    X[train], y[train]
                )
                scores.append(scorer(fitted, X[test], y[test]))
                progress(next(shares, 1))
        except ValueError as failure:  # For example, nu is infeasible for these classes.
            failures.append(failure)
            return None
        return np.array(scores)

    def score(grid: grids.Grid) -> None:
        found.add(grid, [scores_at(point) for point in found.points(grid)])

    with (
        progress_bar(
            "Cross-validating", spec.run_arguments(show_progress=True)["verbose"]
        ) as progress,
        warnings.catch_warnings(action="ignore"),  # The final fit repeats those that matter.
    ):
        score(found.grid)
        if not found.scores:
            raise failures[0]
        found.require_a_score()
        found.extend(score)
    best = found.best()
    return spec.estimator(**arguments(best)).fit(X, y), float(found.scores[best].mean())
