"""Fit the low-rank models from sums that the workers compute over their chunks."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import positive_classes
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.low_rank.classifier import LowRankClassifier
from mercer._estimators.low_rank.ridge import SOLVERS, LowRankRidge
from mercer._solvers.newton.examples import Signs
from mercer._solvers.regression.design_matrix import BasisFunctions, DesignMatrix
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import LAZY_FORMAT, check_weights
from mercer._support.parameters import check_alphas, check_choice, check_flag, check_positive
from mercer._support.progress import Progress, part_of, progress_bar
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._graphs import added, require_lazy, send
from mercer.dask._newton import ChunkLabeller, RemoteExamples
from mercer.dask._sampling import RemoteRows
from mercer.dask._summary import Summary, summarise
from mercer.dask._validation import ChunkValidator

Model = TypeVar("Model", bound=LowRankRidge | LowRankClassifier)

# Another library's transformer is fitted on a sample of this many rows.
_FOREIGN_MAP_ROWS = 20_000
# Fitting the map takes this share of the progress bar.
_MAP_SHARE = 0.1


def fit(estimator: Model, X: Any, y: Any, sample_weight: Any = None) -> Model:
    """Fit a low-rank model in place, on Dask's current scheduler.

    The result is the model that `estimator.fit` gives on the same rows. Only a bounded sample of
    the rows comes to the caller, for the feature map. If the fit fails, the estimator is unchanged.

    Parameters
    ----------
    estimator : LowRankRidge, LowRankSVC or LowRankLogisticRegression
        The model to fit.
    X : Dask array or data frame
        The training rows. They are computed once for each pass, unless they are persisted.
    y : Dask collection or array-like
        The targets or labels. They may have any chunks, because rows are matched by position.
    sample_weight : Dask collection or array-like, default=None
        A weight of k counts as k copies of the row.

    Returns
    -------
    LowRankRidge, LowRankSVC or LowRankLogisticRegression
        The same estimator, now fitted.
    """
    if not isinstance(estimator, LowRankRidge | LowRankClassifier):
        raise TypeError(
            "mercer.dask.fit takes a LowRankRidge, a LowRankSVC or a LowRankLogisticRegression; "
            f"got {type(estimator).__name__}. Fit any other model on rows that fit in memory."
        )
    require_lazy(X, "use the estimator's own fit")
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but it is None.")
    return _fit(estimator, X, y, sample_weight)


@all_or_nothing
def _fit(model: Model, X: Any, y: Any, sample_weight: Any) -> Model:
    with progress_bar(type(model).__name__, model.verbose) as progress:
        if isinstance(model, LowRankClassifier):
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
    chunks, validator = Chunks(X, y, sample_weight), ChunkValidator.like(model)
    summary = _summarise(model, chunks, validator)
    targets, model._is_flat = summary.y.reshape(len(summary.y), -1), summary.y.ndim == 1
    alphas = check_alphas(model.alpha, targets.shape[1])
    few = _fit_map(model, chunks, validator, summary, progress, as_mapped=standardize)
    progress(_MAP_SHARE)
    of_chunk = partial(_chunk_statistics, validator, few.origins(targets, np.ones(len(targets))))
    [statistics] = chunks.reduce("sums", of_chunk, added, *send("map", [few.basis]))
    model._set_statistics(statistics, alphas)
    model._model()


def _chunk_statistics(
    validator: ChunkValidator, origins: Origins, chunk: Chunk, basis: BasisFunctions
) -> tuple[SufficientStatistics]:
    X, y, weights, _ = validator(chunk)
    return (DesignMatrix(basis, X, 1).statistics(origins, y.reshape(len(y), -1), weights),)


def _fit_classifier(
    model: LowRankClassifier, X: Any, y: Any, sample_weight: Any, progress: Progress
) -> None:
    settings = model._settings()
    chunks, validator = Chunks(X, y, sample_weight), ChunkValidator.like(model)
    summary = _summarise(model, chunks, validator)
    model.classes_, factors, _, _ = summary.classes(model.class_weight)
    validator = replace(validator, classes=model.classes_)
    if len(factors) < np.count_nonzero(summary.label_totals):  # class_weight has left rows out.
        summary = _summarise(model, chunks, validator)
    few = _fit_map(model, chunks, validator, summary, progress, as_mapped=False)
    progress(_MAP_SHARE)
    signs = Signs(np.searchsorted(model.classes_, summary.y), positive_classes(len(factors)))
    origins, [basis] = few.origins(signs, np.ones(len(summary.y))), send("map", [few.basis])
    examples = RemoteExamples(chunks, ChunkLabeller(validator, factors), basis, origins)
    model._solve(examples, settings, part_of(progress, _MAP_SHARE, 1))


def _summarise(model: Model, chunks: Chunks, validator: ChunkValidator) -> Summary:
    features = model._unfitted_map(1)
    is_ours = isinstance(features, FeatureMap)
    if is_ours and get_tags(features).input_tags.pairwise:
        raise ValueError(
            "A precomputed kernel matrix is too large to draw landmarks from on a cluster. Give "
            "Nystroem the kernel itself, or pass a fitted map in a FrozenEstimator."
        )
    gamma = features.gamma if is_ours and isinstance(features.kernel, str) else None
    summary = summarise(
        chunks, validator, with_stand_in=isinstance(gamma, str) and gamma == "scale"
    )
    check_weights(summary.counts, len(chunks))  # This refuses a fit with no weight at all.
    return summary


def _fit_map(
    model: Model,
    chunks: Chunks,
    validator: ChunkValidator,
    summary: Summary,
    progress: Progress,
    *,
    as_mapped: bool,
) -> DesignMatrix:
    """Fit the map, and return the design matrix of the summary's few rows."""
    few = model._for_map(summary.X, model._check_training(summary.X, form=LAZY_FORMAT))
    rows = RemoteRows.of(chunks, validator, summary, few)
    features = model._unfitted_map(rows.size)
    if isinstance(features, FeatureMap):
        features._check_training(summary.X, form=LAZY_FORMAT)
        features._fit_to(rows, model.n_jobs, part_of(progress, 0, _MAP_SHARE))
    elif isinstance(features, FrozenEstimator):
        features.fit(few, summary.y)  # This only checks that it is fitted.
    else:
        places = rows.draw(_FOREIGN_MAP_ROWS, np.random.RandomState(0))
        sample = rows.fetch(np.sort(places))
        features = features.fit(sample.X, sample.y)
    return model._set_map(features, summary.X, few, as_mapped=as_mapped)
