"""`AutoClassifier` and `AutoRegressor`."""

import math
import time
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import assert_all_finite, column_or_1d

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import find_classes
from mercer._estimators.fields import Sizes, State, require
from mercer._estimators.links import Softmax, Targets
from mercer._solvers.learnt.blending import log_loss
from mercer._solvers.learnt.ensemble import PLANS, fit_ensemble
from mercer._solvers.learnt.intervals import Ratios, fit_intervals, with_predictions
from mercer._solvers.learnt.problem import Problem
from mercer._support.arrays import (
    Floats,
    MatrixLike,
    Values,
    check_targets,
    check_weights,
    require_known_targets,
    unboxed,
    without_padding,
)
from mercer._support.memory import require_room
from mercer._support.parameters import check_level
from mercer._support.progress import part_of, progress_bar
from mercer._support.wording import counted
from mercer._tables.auto.base import AutoModel
from mercer._tables.auto.predictor import CODING, PREDICTOR, Predictor

_MAX_CLASSES = 1000

# The share of a regressor's time that goes to its predictions. The rest is for its intervals.
_MEAN_SHARE = 0.88

_PARAMETERS = """
    Parameters
    ----------
    max_time : float, default=None
        The seconds that `fit` may take. A shorter time gives a coarser model. If the time is too
        short for the full model, the result depends on the machine's speed.
    categorical : list of str or int, default=None
        The columns that hold categories although they look like numbers, by name or by position.
    random_state : int, RandomState or None, default=None
        The seed of the batches. The same seed gives the same model on any number of threads.
    n_jobs : int, default=None
        The number of threads. `None` uses every core.
    verbose : bool, default=False
        Whether `fit` shows a progress bar.
    encoder : TableEncoder, default=None
        An encoder with other settings, such as `dayfirst` or `ignore`. A copy of it is fitted.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much the predictions depend on each input column. The values add up to 1, unless the
        model is a constant. They are computed when they are first read.
    encoder_ : TableEncoder
        The fitted encoder.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : ndarray of str of shape (n_features_in_,)
        Their names, if all are strings.
"""


def _one_column(model: AutoModel, y: Any) -> NDArray[Any]:
    if y is None:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        y = np.array(y.tolist(), object)
    elif hasattr(getattr(y, "dtype", None), "numpy_dtype") and y.dtype.kind in "biu":
        y = np.asarray(y, object)  # scikit-learn would turn pandas' nullable types into floats.
    require_known_targets(y := without_padding(y))
    column: NDArray[Any] = column_or_1d(y, warn=True)
    if column.dtype.kind == "O":
        if len({isinstance(each, str) for each in column}) > 1:
            raise ValueError("y mixes text with other values. Convert them all to one type.")
        column = column_or_1d(unboxed(column))
    assert_all_finite(column, input_name="y")
    return column


class AutoClassifier(ClassifierMixin, AutoModel):
    __doc__ = f"""A classifier for raw tables, which needs no preparation and no tuning.

    It encodes the table, learns several kernels from it, fits ridge regression with each, and
    blends them into calibrated probabilities by their leave-one-out predictions.
    {_PARAMETERS}    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of `predict_proba`.
    loss_ : float
        An estimate of the log loss on new rows.
    """

    _saved: ClassVar = {**AutoModel._saved, "classes_": fields.Array("scores")}
    _loss_name = "log loss"

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,)
            The labels, of up to 1,000 classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, relative to the others.

        Returns
        -------
        self : object
            The fitted model.
        """
        deadline = self._deadline()
        self.classes_, _, labels, weights = find_classes(_one_column(self, y), sample_weight, None)
        if (classes := len(self.classes_)) > _MAX_CLASSES:
            raise ValueError(
                f"y has {classes:,} classes, and the limit is {_MAX_CLASSES:,}. If it holds "
                "amounts, use AutoRegressor."
            )
        shape = len(PLANS), len(labels), classes
        require_room(shape, 8, "The coefficients", "Use fewer rows or classes.")
        with progress_bar("AutoClassifier", self.verbose) as progress:
            problem, seed, threads = self._prepare(X, labels, classes, weights)
            ensemble = fit_ensemble(PLANS, problem, seed, deadline, progress, threads)
        self._predictor = Predictor.of(ensemble, problem.X)
        checked = problem.take(slice(len(ensemble.left_out)))
        total, _ = log_loss(checked)(ensemble.left_out)
        self.loss_ = ensemble.optimism * total / float(checked.weights.sum())
        self._constant_loss = float(entr(problem.coding.decode(np.zeros((1, 1)))).sum())
        return self

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The raw table. A frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            A column for each of `classes_`.
        """
        encoded = self._function_rows(X)
        scores = self._predictor(encoded, thread_count(self.n_jobs))
        return self._with_copies(encoded, self._link().predict_proba(scores))

    def _with_copies(self, encoded: Values, chances: Floats) -> Floats:
        if self._copies is not None:
            # Each copy is one vote for its label, and the model has one more.
            rows, places = self._copies.find(encoded)
            votes = self._copies.counts[places, None]
            chances[rows] = (chances[rows] + votes * self._copies.means[places]) / (votes + 1)
        return chances

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the most probable class of each row of the raw table X."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def _link(self) -> Softmax:
        return Softmax(self.classes_)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        AutoModel._check_saved(state, sizes)
        require(sizes["scores"] >= 2, "it has fewer than two classes")


_RATIOS: fields.Fields = {
    "ordered": fields.Reals("ratios"),
    "levels": fields.Reals("ratios"),
    "least_root": fields.NUMBER,
    "edges": fields.Reals("edges"),
}


class AutoRegressor(RegressorMixin, AutoModel):
    __doc__ = f"""A regressor for raw tables, which needs no preparation and no tuning.

    It encodes the table, learns several kernels from it, fits ridge regression with each, and
    blends them by their leave-one-out predictions. It also learns where its errors are large.
    {_PARAMETERS}    loss_ : float
        An estimate of the root mean squared error on new rows.
    """

    _saved: ClassVar = {
        **AutoModel._saved,
        "coding": CODING,
        "is_never_negative": fields.FLAG,
        "error_roots": fields.Apart(PREDICTOR, features="widened", scores="scores"),
        "ratios": fields.Record(Ratios, _RATIOS),
    }
    _loss_name = "RMSE"

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, relative to the others.

        Returns
        -------
        self : object
            The fitted model.
        """
        deadline = self._deadline()
        targets = check_targets(_one_column(self, y))
        weights = check_weights(sample_weight, len(targets))
        if (count := int(np.count_nonzero(weights))) < 2:
            given_rows = counted(count, "sample")
            raise ValueError(f"AutoRegressor needs at least 2 rows, but it got {given_rows}.")
        with progress_bar("AutoRegressor", self.verbose) as progress:
            given, seed, threads = self._prepare(X, targets, 0, weights)
            self._coding, self._is_never_negative = given.coding, bool(given.y.min() >= 0)
            problem = Problem.of(given.X, given.targets()[:, 0], 0, given.weights, given.sources)
            sooner = time.monotonic() * (1 - _MEAN_SHARE) + deadline * _MEAN_SHARE
            first, last = part_of(progress, 0, _MEAN_SHARE), part_of(progress, _MEAN_SHARE, 1)
            mean = fit_ensemble(PLANS, problem, seed, sooner, first, threads)
            rows, roots, self._ratios = fit_intervals(problem, mean, seed, deadline, last, threads)
        self._predictor, self._error_roots = (
            Predictor.of(mean, problem.X),
            Predictor.of(roots, rows),
        )
        checked = problem.take(slice(len(mean.left_out)))
        square = np.average((checked.y - mean.left_out[:, 0]) ** 2, weights=checked.weights)
        self.loss_ = math.sqrt(mean.optimism * square) * given.coding.scale
        self._constant_loss = given.coding.scale if problem.y.any() else 0.0
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """Return the expected target of each row of the raw table X."""
        encoded = self._function_rows(X)
        values = self._link().predict(self._predictor(encoded, thread_count(self.n_jobs)))
        return self._with_copies(encoded, values)

    def predict_interval(self, X: MatrixLike, level: float = 0.9) -> Floats:
        """Return an interval that holds a new row's target with this probability.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The raw table. A frame's columns are matched by name.
        level : float, default=0.9
            The probability, between 0 and 1. The target is as likely to be above as below.

        Returns
        -------
        ndarray of shape (n_queries, 2)
            The lower and the upper end. The interval always holds the result of `predict`.
        """
        check_level("level", level)
        encoded, threads = self._function_rows(X), thread_count(self.n_jobs)
        scores = self._predictor(encoded, threads)
        rows = with_predictions(encoded, scores, self._ratios.edges)
        sizes = self._ratios.sizes(self._error_roots(rows, threads))
        low, high = self._link().columns(scores + sizes * self._ratios.ends(level)).T
        middle = self._with_copies(encoded, self._link().predict(scores))
        return np.column_stack([np.minimum(low, middle), np.maximum(high, middle)])

    def _link(self) -> Targets:
        floor = 0.0 if self._is_never_negative else -math.inf
        return Targets(scale=self._coding.scale, offset=float(self._coding.mean[0]), floor=floor)

    def _with_copies(self, encoded: Values, values: Floats) -> Floats:
        if self._copies is not None:
            rows, places = self._copies.find(encoded)
            values[rows] = self._copies.means[places, 0]
        return values

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        AutoModel._check_saved(state, sizes)
        coding = state["coding"]
        has_one_output = (sizes["scores"], sizes["outputs"], coding["classes"]) == (1, 1, 0)
        require(has_one_output and coding["scale"] > 0, "it does not predict one number")
        require(sizes["widened"] == sizes["encoded"] + 1, "its two models do not match")
        require(sizes["ratios"] > 0, "it has no errors to draw intervals from")
