"""The model that is compressed: its kernel, the centres to start from, and its checked rows."""

import copy
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from mercer._compress.held_out import MAX_HELD_ROWS, Part, distinct
from mercer._compress.outputs import Answers, deviations, outputs_of
from mercer._compress.wrappers import within_table_model
from mercer._estimators.centring import kernel_around
from mercer._estimators.compressed import (
    CompressedClassifier,
    CompressedModel,
    CompressedOutlierDetector,
    CompressedRegressor,
)
from mercer._estimators.dual_model import DualModel
from mercer._estimators.expansion import Expansion, Function
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.gp.arguments import ProcessEstimator
from mercer._estimators.gp.latent import LatentClassifier
from mercer._estimators.links import Labels, Targets
from mercer._estimators.low_rank.base import LowRankModel, unfrozen
from mercer._model import Model, model_of
from mercer._solvers.compression.imitation import Imitation
from mercer._solvers.compression.positions import can_move
from mercer._solvers.compression.problem import Centres, Examples, Fit
from mercer._solvers.compression.synthetic import synthetic_rows
from mercer._support.arrays import Floats, MatrixLike, Rows, as_dense, is_frame, take_rows
from mercer._tables.auto.base import AutoModel
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample
from mercer.kernels._named import named_kernel

_MAX_ROWS = 200_000
_TARGET_TOLERANCE, _LABEL_TOLERANCE = 0.05, 0.02
# By default, the labels that change are at most this share of those that are not the commonest.
_SHARE_OF_RARER_LABELS = 0.1


class Original:
    """A fitted model and some rows. `size` is its number of centres, landmarks or features."""

    def __init__(self, model: Any, X: MatrixLike) -> None:
        parts = model_of(model)
        self.estimator, self.threads = parts.estimator, parts.threads
        self.rows = parts.rows(X)
        if (count := self.rows.shape[0]) > _MAX_ROWS:
            sample = np.random.default_rng(0).permutation(count)[:_MAX_ROWS]
            self.rows = take_rows(self.rows, sample)
        parts = model_of(within_table_model(model))
        if isinstance(self.estimator, LowRankModel):
            if self.estimator._keeps_frames() and hasattr(self.estimator, "feature_names_in_"):
                parts = parts._replace(function=_on_frames(parts, self.rows))
            self.rows = self.estimator._as_rows(self.rows)
        self._outputs = outputs_of(parts)
        self._centres, self.size, self._origin = _centres_of(self.estimator, self.rows)

    def default_tolerance(self) -> float:
        """Return a tolerance so low that the small model cannot ignore a rare class."""
        if isinstance(link := self._outputs.link, Targets):
            return _TARGET_TOLERANCE
        counts = np.unique(link.predict(self._values), return_counts=True)[1]
        rarer = 1 - counts.max() / counts.sum()
        return float(min(_LABEL_TOLERANCE, _SHARE_OF_RARER_LABELS * rarer or 1))

    def imitation(self, used: Part) -> Imitation:
        """Return the solver for these of the rows. It sees values of about unit size."""
        (offset, unit), origin = self._scaling, self._origin
        values = (self._values[used.rows] - offset) / unit
        focus = self._outputs.focus(self._values[used.rows])
        focus = focus._replace(width=focus.width / float(unit[0]))
        weights = focus.weights(values) * used.counts / used.counts.mean()
        return Imitation(
            lambda X: (self._outputs.function(X) - offset) / unit,
            self._centres._replace(kernel=kernel_around(self._centres.kernel, origin)),
            Examples(take_rows(self.rows, used.rows), values, weights),
            focus,
            row_cost=self._row_cost(),
            may_move=origin is None,
            threads=self.threads,
        )

    def answers(self, held: Part) -> Answers:
        return self._outputs.answers(take_rows(self.rows, held.rows), held.counts)

    def answers_near(self, held: Part) -> Answers | None:
        """Return the answers on made-up rows, if the held-out ones are too few to rely on."""
        kernel, count = self._centres.kernel, MAX_HELD_ROWS
        if len(held.rows) >= count or not can_move(kernel, self.rows):
            return None
        rows, counts = distinct(self.rows, self.threads)
        # Half lie around the other rows, since a few held-out rows miss whole regions.
        own = np.bincount(held.rows, held.counts, self.rows.shape[0])[rows]
        chances = counts * held.counts.sum() / counts.sum() + own
        X, random = as_dense(take_rows(self.rows, rows)), np.random.default_rng(1)
        made = synthetic_rows(
            kernel, X.astype(np.float64), chances, count, len(X), random, self.threads
        )
        return self._outputs.answers(made, np.ones(count))

    def distance(self, fit: Fit, wanted: Answers) -> tuple[float, float]:
        return self._outputs.distance(self._in_units(fit)(wanted.X, self.threads), wanted)

    def compressed(self, fit: Fit, error: float) -> CompressedModel:
        link = copy.deepcopy(self._outputs.link)
        kind: type[CompressedModel]
        if isinstance(link, Labels):
            kind = CompressedClassifier
        else:
            kind = CompressedRegressor if isinstance(link, Targets) else CompressedOutlierDetector
        model: CompressedModel = kind(n_jobs=self.estimator.n_jobs)
        if isinstance(self.estimator, AutoModel):
            model.n_features_in_ = self.rows.shape[1]
        else:
            model._with_input_of(self.estimator)
        kernel = (fit.centres if self._origin is None else self._centres).kernel
        return model._keep(self._in_units(fit), kernel, self._origin, link, error)

    def _row_cost(self) -> float:
        """Estimate the work of labelling one row, in kernel values."""
        if isinstance(self.estimator, LatentClassifier):  # Each variance is a triangular solve.
            return float(self._values.shape[1] * min(self.size, 4000) ** 2 / 50 + self.size)
        if isinstance(self.estimator, ProcessEstimator) and self.estimator.solver_ == "vecchia":
            is_exact = isinstance(self.estimator._function(), Expansion)
            return self.size + (not is_exact) * min(self.size, 500) ** 3 / 30
        return self.size

    @cached_property
    def _values(self) -> Floats:
        return self._outputs.function(self.rows)

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats]:
        """Each output's offset and unit. A classifier's scores share a unit, and keep their 0."""
        values, link = self._values, self._outputs.link
        if isinstance(link, Targets):
            return np.median(values, axis=0), deviations(values)
        unit = 1.0 if self._outputs.focus(values).are_logits else deviations(values).mean()
        return np.zeros(values.shape[1]), np.full(values.shape[1], unit)

    def _in_units(self, fit: Fit) -> Fit:
        offset, unit = self._scaling
        return fit._replace(coef=fit.coef * unit, intercept=fit.intercept * unit + offset)


def _on_frames(model: Model, given: Rows) -> Function:
    """Return the function of arrays, for another library's map that was fitted on a frame."""
    if not is_frame(given):
        return model.function
    names, library = list(model.estimator.feature_names_in_), nw.get_native_namespace(given)
    return lambda X, threads: model.function(
        nw.from_numpy(X, names, backend=library).to_native(), threads
    )


def _centres_of(estimator: Any, X: Rows) -> tuple[Centres, int, Rows | None]:
    """Return the candidates for centres, the model's size, and the row its kernel is centred on."""

    def among(kernel: Kernel, rows: Rows) -> Centres:
        return Centres(kernel, rows, np.arange(rows.shape[0]))

    if isinstance(estimator, AutoModel):
        members, rows = estimator._predictor.members, estimator._predictor.X
        if not members:
            return among(Kernel(), rows), 0, None
        return among(max(members, key=lambda each: each.weight).model.kernel, rows), len(rows), None
    if isinstance(estimator, LowRankModel):
        features, size = unfrozen(estimator.features_), estimator._basis.width
        if isinstance(features, Nystroem):
            size, indices = features._n_features_out, np.asarray(features.component_indices_)
            if not features._kernel._rows_are_features:
                return Centres(features._kernel, features.components_, indices), size, None
            return among(features._kernel, features.components_), size, None
        # Random features have no centres. Their kernel is only a start, since its width is learnt.
        sample = Sample.unweighted(X)
        if isinstance(features, FeatureMap):
            return among(features._resolve_kernel(sample), X), size, None
        kernel = named_kernel("rbf", sample, gamma="scale", degree=None, coef0=None)
        return among(kernel, X), size, None
    if isinstance(estimator, ProcessEstimator):
        indices = estimator._rows
        return Centres(estimator.kernel_, estimator._centres, indices), len(indices), None
    if isinstance(estimator, DualModel):  # Its own function may be in the primal form.
        indices = np.arange(len(estimator.dual_coef_))
        return Centres(estimator._kernel, estimator.X_fit_, indices), len(indices), None
    svm = getattr(estimator, "estimator_", estimator)  # Multiple kernel learning holds one.
    function: Expansion = svm._function()
    centres = Centres(svm._kernel, function.centres, np.asarray(function.indices, np.int64))
    return centres, len(function.coef), svm._origin
