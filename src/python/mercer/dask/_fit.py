"""The low-rank models, fitted from sums that the workers take over their chunks."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.frozen import FrozenEstimator

from mercer._engine.threads import limit_blas
from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import positive_classes
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.low_rank.ridge import SOLVERS, LowRankRidge
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._solvers.regression.design_matrix import BasisFunctions, DesignMatrix
from mercer._solvers.regression.hinge import LabelledRows, one_against_rest
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import LAZY_FORMAT, check_weights
from mercer._support.parameters import check_alphas, check_choice, check_flag, check_positive
from mercer._support.progress import Progress, part_of, progress_bar
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._graphs import added, require_lazy, send
from mercer.dask._hinge import Labeller, RemoteExamples
from mercer.dask._sampling import RemoteRows
from mercer.dask._summary import Survey, survey
from mercer.dask._validation import Reader

Model = TypeVar("Model", bound=LowRankRidge | LowRankSVC)

_FOREIGN_MAP_ROWS = 20_000
_MAP_SHARE = 0.1  # of the progress


def fit(estimator: Model, X: Any, y: Any, sample_weight: Any = None) -> Model:
    """Fit a `LowRankRidge` or a `LowRankSVC` in place, on Dask's current scheduler, and return it.

    The result is the model that `estimator.fit` gives on the same rows. Only a bounded sample of
    them comes to the caller, for the feature map. If it fails, the estimator stays as it was.

    Parameters
    ----------
    X : a Dask array or data frame. It is computed once for each pass, unless it is persisted.
    y, sample_weight : Dask collections with any chunks, or arrays in memory. Rows are matched by
        their position.
    """
    if not isinstance(estimator, LowRankRidge | LowRankSVC):
        raise TypeError(
            f"mercer.dask.fit takes a LowRankRidge or a LowRankSVC; got {type(estimator).__name__}."
            " Fit any other model on rows that fit in memory."
        )
    require_lazy(X, "use the estimator's own fit")
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but it is None.")
    return _fit(estimator, X, y, sample_weight)


@all_or_nothing
def _fit(model: Model, X: Any, y: Any, sample_weight: Any) -> Model:
    with limit_blas(model.n_jobs), progress_bar(type(model).__name__, model.verbose) as progress:
        if isinstance(model, LowRankSVC):
            _fit_classifier(model, X, y, sample_weight, progress)
        else:
            _fit_ridge(model, X, y, sample_weight, progress)
    return model


def _fit_ridge(model: LowRankRidge, X: Any, y: Any, sample_weight: Any, progress: Progress) -> None:
    check_positive("tol", model.tol)
    check_flag("fit_intercept", model.fit_intercept)
    standardize = check_flag("standardize", model.standardize)
    if check_choice("solver", model.solver, SOLVERS) == "cg":
        raise ValueError(
            'solver="cg" would read every chunk in each of its many steps. Use solver="auto", '
            "which solves from the sums of one pass."
        )
    chunks, reader = Chunks(X, y, sample_weight), Reader.like(model)
    found = _survey(model, chunks, reader)
    targets, model._is_flat = found.y.reshape(len(found.y), -1), found.y.ndim == 1
    alphas = check_alphas(model.alpha, targets.shape[1])
    few = _fit_map(model, chunks, reader, found, as_mapped=standardize)
    progress(_MAP_SHARE)
    moments = few.empty_moments(targets.__getitem__, np.ones(len(targets)))
    sums = partial(_ridge_sums, reader, moments.origins)
    model._adopt(chunks.reduce("sums", sums, added, *send("map", [few.basis]))[0], alphas)
    model._model()


def _ridge_sums(
    reader: Reader, origins: Origins, chunk: Chunk, basis: BasisFunctions
) -> tuple[SufficientStatistics]:
    X, y, weights, _ = reader(chunk)
    targets = y.reshape(len(y), -1)
    return (
        DesignMatrix(basis, X, 1).add_to(
            SufficientStatistics(*origins), targets.__getitem__, weights
        ),
    )


def _fit_classifier(
    model: LowRankSVC, X: Any, y: Any, sample_weight: Any, progress: Progress
) -> None:
    settings = model._settings()
    chunks, reader = Chunks(X, y, sample_weight), Reader.like(model)
    found = _survey(model, chunks, reader)
    model.classes_, factors, _, _ = found.classes(model.class_weight)
    reader = replace(reader, classes=model.classes_)
    if len(factors) < np.count_nonzero(found.label_totals):  # class_weight has left some rows out
        found = _survey(model, chunks, reader)
    few = _fit_map(model, chunks, reader, found, as_mapped=False)
    progress(_MAP_SHARE)
    labels, ones = np.searchsorted(model.classes_, found.y), np.ones(len(found.y))
    targets = LabelledRows(few, labels, positive_classes(len(factors)), ones).targets
    origins = few.empty_moments(targets, ones).origins
    [basis] = send("map", [few.basis])
    examples = RemoteExamples(chunks, Labeller(reader, factors), basis, origins)
    penalty, solving = few.basis.penalty(few.threads), part_of(progress, _MAP_SHARE, 1)
    model._adopt(list(one_against_rest(examples, penalty, settings, few.threads, solving)))


def _survey(model: LowRankRidge | LowRankSVC, chunks: Chunks, reader: Reader) -> Survey:
    features = model._unfitted_map(1)
    is_ours = isinstance(features, FeatureMap)
    if is_ours and features._has_kernel("precomputed"):
        raise ValueError(
            "A precomputed kernel matrix is too large to draw landmarks from on a cluster. Give "
            "Nystroem the kernel itself, or pass a fitted map in a FrozenEstimator."
        )
    gamma = features.gamma if is_ours and isinstance(features.kernel, str) else None
    found = survey(chunks, reader, outlined=isinstance(gamma, str) and gamma == "scale")
    check_weights(found.counts, len(chunks))  # refuses a fit with no weight at all
    return found


def _fit_map(
    model: LowRankRidge | LowRankSVC,
    chunks: Chunks,
    reader: Reader,
    found: Survey,
    *,
    as_mapped: bool,
) -> DesignMatrix:
    """Returns the features of the survey's few rows."""
    few = model._for_map(found.X, model._check_training(found.X, form=LAZY_FORMAT))
    population = RemoteRows.of(chunks, reader, found, few)
    features = model._unfitted_map(population.size)
    if isinstance(features, FeatureMap):
        features._check_training(found.X, form=LAZY_FORMAT)
        features._fit_to(population, model.n_jobs)
    elif isinstance(features, FrozenEstimator):
        features.fit(few, found.y)  # only checks that it is fitted
    else:
        places = population.draw(_FOREIGN_MAP_ROWS, np.random.RandomState(0))
        sample = population.fetch(np.sort(places))
        features = features.fit(sample.X, sample.y)
    return model._adopt_map(features, found.X, few, as_mapped=as_mapped)
