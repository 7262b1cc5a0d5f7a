"""Run `--tune` and `--cv`. Each fold has its own encoder, fitted on its training rows alone."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, get_scorer_names

from mercer._cli.arguments import STRING_KERNELS
from mercer._cli.folds import EncodedFolds, Splits, make_splits
from mercer._cli.model_spec import ModelSpec
from mercer._cli.strings import best_parameters
from mercer._cli.training_set import TrainingSet
from mercer._engine.scales import robust_deviation
from mercer._estimators.low_rank.ridge_search import LowRankRidgeCV
from mercer._estimators.search import grids
from mercer._estimators.search.adaptive_grid import AdaptiveGrid, Point
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.cv.estimators import SVCCV, SVRCV
from mercer._estimators.svm.cv.separate_folds import search_separate_folds
from mercer._estimators.tasks import CLASSIFICATION
from mercer._support.arrays import Floats, Rows, check_rows
from mercer._support.progress import progress_bar
from mercer._tables.models import TableRegressor
from mercer.kernels._gamma import Sample

_FOLDS = 5
_PINBALL, _LOG_LOSS = "d2_pinball", "neg_log_loss"
_RANGES = {"C": (0.25, 1024), "alpha": (1e-4, 100)}
_USUAL_NUS = [0.05, 0.1, 0.2, 0.35, 0.5, 0.7]
_NUS = grids.Axis(_USUAL_NUS, [0.001, 0.003, 0.01, 0.02, *_USUAL_NUS, 0.85, 1], is_automatic=True)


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


def _negative_log_loss(classifier: Any, X: Rows, y: Any) -> float:
    """Unlike scikit-learn's scorer, this takes a fold that lacks one of the classes."""
    of_label = (classifier.predict_proba(X) * (y[:, None] == classifier.classes_)).sum(axis=1)
    return float(np.log(np.maximum(of_label, np.finfo(np.float64).eps)).mean())


def _make_scorer(name: str, model: Any) -> Any:
    """Return a scorer in the target's own units, which a percentage or logarithmic error needs."""
    if name == _PINBALL:  # It has no unit.
        return lambda regressor, X, y: regressor.score(X, y)
    if name == _LOG_LOSS:
        return _negative_log_loss
    scorer = get_scorer(name)
    if not isinstance(model, TableRegressor):
        return scorer
    return lambda regressor, X, y: scorer(_InTargetUnits(regressor, model), X, model._in_units(y))


def search(
    spec: ModelSpec, options: Namespace, training: TrainingSet, X: Rows, y: Any, model: Any
) -> Search:
    """Return the best estimator and its score. `model` has encoded all rows as X and y."""
    labels = getattr(model, "labels_", [])
    splits = make_splits(options.cv or _FOLDS, spec.seed, y, training.groups, labels)
    folds = EncodedFolds(model.encoder_, training.X, y, splits)
    scoring = _check_scoring(options.scoring, spec, y, splits, model)
    # The searches compute the default scores faster than a scorer would.
    scorer = scoring if scoring in ("accuracy", "r2") else _make_scorer(scoring, model)

    def with_kernel(chosen: dict[str, float]) -> tuple[Any, float]:
        own = replace(spec, fixed=spec.fixed | chosen)
        if options.tune and spec.model in ("svc", "svr") and not spec.landmarks:
            return _search_svm(own, X, y, folds, scorer)
        return _search_grid(own, _axes(own, X, y) if options.tune else {}, X, y, folds, scorer)

    with warnings.catch_warnings(action="ignore"):  # The last search repeats those that matter.
        names = spec.free_for_strings() if options.tune else []
        chosen = best_parameters(names, lambda each: with_kernel(each)[1])
    best, score = with_kernel(chosen)
    return Search(best, scoring, score, f"{len(folds)} folds")


def _check_scoring(name: str | None, spec: ModelSpec, y: Any, folds: Splits, model: Any) -> str:
    if name is None:
        if spec.task == CLASSIFICATION:
            return _LOG_LOSS if spec.model == "logistic" else "accuracy"
        # R² and D² of a single row are undefined.
        if min(len(test) for _, test in folds) > 1:
            return _PINBALL if spec.model == "quantile" else "r2"
        if spec.model == "quantile":
            raise ValueError("--model quantile needs at least two rows in each fold. Lower --cv.")
        return "neg_mean_squared_error"
    if name not in get_scorer_names():
        raise ValueError(
            f"--scoring {name!r} is not one of scikit-learn's, such as accuracy, "
            "balanced_accuracy, f1_macro, roc_auc, r2 or neg_mean_absolute_error."
        )
    # Try the scorer on a few rows first, so that it cannot fail only after a long search.
    rows = np.unique(y, return_index=True)[1][: None if spec.task == CLASSIFICATION else 20]
    X, targets = np.arange(1.0, 2 * len(rows) + 1)[:, None], np.repeat(y[rows], 2)
    if spec.kernel in STRING_KERNELS:
        spec = replace(spec, kernel="rbf")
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


def _search_svm(
    spec: ModelSpec, X: Rows, y: Any, folds: EncodedFolds, scoring: Any
) -> tuple[Any, float]:
    arguments = {"scoring": scoring, **_search_arguments(spec)}
    is_classifier = spec.task == CLASSIFICATION
    found = (
        SVCCV(**arguments, **spec.classifier_arguments()) if is_classifier else SVRCV(**arguments)
    )
    return search_separate_folds(found, X, y, folds)


def _axes(spec: ModelSpec, X: Rows, y: Any) -> dict[str, grids.Axis]:
    sample = Sample.unweighted(X if spec.kernel in STRING_KERNELS else check_rows(X, "X"))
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
    spec: ModelSpec, axes: dict[str, grids.Axis], X: Rows, y: Any, folds: EncodedFolds, scoring: Any
) -> tuple[Any, float]:
    found, scorer = AdaptiveGrid(axes), get_scorer(scoring)
    failures: list[ValueError] = []
    fits = len(found.points(found.grid)) * len(folds)
    shares = iter(np.linspace(0, 1, fits + 1)[1:])
    shares_sums = spec.landmarks and "alpha" in axes and scoring == "r2"

    def score(grid: grids.Grid) -> None:
        scores: dict[Point, list[float]] = {point: [] for point in found.points(grid)}
        for number, (rows, targets, count) in enumerate(folds):
            paths: dict[float | None, dict[float, float]] = {}
            for point in [point for point, each in scores.items() if len(each) == number]:
                chosen: dict[str, Any] = dict(zip(found.axes, point, strict=True))
                try:
                    if shares_sums:
                        alpha, gamma = chosen.pop("alpha"), chosen.get("gamma")
                        if gamma not in paths:
                            features, alphas = spec.features(**chosen), grid["alpha"]
                            paths[gamma] = _ridge_path(features, alphas, rows, targets, count)
                        scores[point] += [paths[gamma][alpha]] if alpha in paths[gamma] else []
                    else:
                        model = spec.estimator(show_progress=False, **chosen)
                        model.fit(rows[:count], targets[:count])
                        scores[point].append(scorer(model, rows[count:], targets[count:]))
                except ValueError as failure:  # For example, nu is infeasible for these classes.
                    failures.append(failure)
                progress(next(shares, 1))
        found.add(grid, [np.array(x) if len(x) == len(folds) else None for x in scores.values()])

    is_verbose = spec.run_arguments(show_progress=True)["verbose"]
    with (
        progress_bar("Cross-validating", is_verbose) as progress,
        warnings.catch_warnings(action="ignore"),  # The final fit repeats those that matter.
    ):
        score(found.grid)
        if not found.scores and failures:
            raise failures[0]
        found.require_a_score()
        found.extend(score)
    best = found.best()
    chosen: dict[str, Any] = dict(zip(found.axes, best, strict=True))
    return spec.estimator(**chosen).fit(X, y), float(found.scores[best].mean())


def _ridge_path(
    features: Any, alphas: Sequence[float], X: Rows, y: Floats, count: int
) -> dict[float, float]:
    """Return R² on the rows after the first `count`, for each alpha that has a solution.

    One pass over the rows serves all the alphas.
    """
    split = np.arange(count), np.arange(count, len(y))
    frozen = FrozenEstimator(features.fit(X[:count]))
    found = LowRankRidgeCV(frozen, alphas, [split], n_jobs=features.n_jobs).fit(X, y)
    errors = found.mse_path_[:, 0]
    scores = 1 - errors / y[count:].var() if np.ptp(y[count:]) else 0 * errors
    return dict(zip(found.alphas_.tolist(), scores.tolist(), strict=True))
