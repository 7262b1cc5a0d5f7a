"""The models that `compress` returns: a function of few centres, and the original's link."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import RowEstimator
from mercer._estimators.centring import kernel_around
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import Sizes, State, require
from mercer._estimators.links import Highest, Inliers, Link, Quantiles, Softmax, Targets
from mercer._estimators.summary import Summarised
from mercer._estimators.svm.one_vs_one import OneVsOne, Votes
from mercer._solvers.compression.problem import Fit
from mercer._support.arrays import Floats, MatrixLike, Rows, read_only
from mercer._support.derived import Derived
from mercer.kernels import Kernel

_NO_UNCERTAINTY = (
    "This compressed model has no deviations or intervals, because they need the training rows. "
    "Use the original model, or compress a KernelQuantileRegressor."
)


@dataclass(kw_only=True, eq=False, repr=False)
class CompressedModel(RowEstimator):
    """What the compressed models share. `compress` describes their attributes."""

    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "n_centres_": fields.Count("centres"),
        "indices": fields.Integers("centres", below="stored rows"),
        "centres_": fields.Centres("centres"),
        "dual_coef_": fields.Reals("centres", "outputs"),
        "intercept_": fields.Reals("outputs"),
        "origin": fields.ORIGIN,
        "error_": fields.NUMBER,
    }

    def fit(self, X: MatrixLike, y: Any = None, **params: Any) -> NoReturn:
        """Refuse, because only `compress` can make such a model."""
        raise TypeError("A compressed model cannot be fitted. Fit the original, and compress that.")

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the prediction for each row of X, in the form that the original gives it."""
        return self._answer("predict", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = any(not each._rows_are_features for each in self._readers())
        return tags

    def _keep(
        self, fit: Fit, kernel: Kernel, origin: Rows | None, link: Link, error: float
    ) -> Self:
        """Set the attributes. The fit's own kernel is `kernel`, taken around `origin`."""
        self._kernel, self._origin, self._indices = kernel, origin, fit.centres.indices
        self.centres_ = read_only(kernel._without_unread(fit.centres.rows))
        self.n_centres_ = len(fit.coef)
        self.dual_coef_, self.intercept_ = read_only(fit.coef), read_only(fit.intercept)
        self._saved_link, self.error_ = link, error
        self._packed: Derived[Expansion] = Derived()
        return self

    def _readers(self) -> list[Kernel]:
        return [self._kernel] if "_kernel" in vars(self) else []

    def _link(self) -> Any:
        return self._saved_link

    def _function(self) -> Expansion:
        def make() -> Expansion:
            kernel = kernel_around(self._kernel, self._origin)
            return Expansion(kernel, self.centres_, self._indices, self.dual_coef_, self.intercept_)

        return self._packed.get((self.centres_, self.dual_coef_, self.intercept_), make)

    def _answer(self, method: str, X: MatrixLike, *arguments: Any) -> NDArray[Any]:
        X, link = self._check_queries(X), getattr(self._link(), method)
        convert = (lambda values: link(values, *arguments)) if arguments else link
        return self._function()(X, thread_count(self.n_jobs), 0, convert)


def _with_link(**records: fields.Record) -> fields.Fields:
    return {**CompressedModel._saved, "link": fields.OneOf(**records).at("_saved_link")}


_LABELS: fields.Fields = {"classes": fields.Array("classes")}
_PAIRS: fields.Fields = {
    "class_count": fields.Count("classes"),
    "slopes": fields.Reals("sigmoids"),
    "offsets": fields.Reals("sigmoids"),
    "break_ties": fields.FLAG,
    "n_jobs": fields.Rebuilt(lambda _: None),
}
_VOTES: fields.Fields = {
    **_LABELS,
    "pairs": fields.Record(OneVsOne, _PAIRS),
    "is_by_pair": fields.FLAG,
    "is_by_probability": fields.FLAG,
}


def has_probabilities(link: object) -> bool:
    return isinstance(link, Softmax) or (isinstance(link, Votes) and len(link.pairs.slopes) > 0)


class CompressedClassifier(ClassifierMixin, CompressedModel):
    """A classifier that `compress` made."""

    _saved: ClassVar = _with_link(
        highest=fields.Record(Highest, _LABELS),
        softmax=fields.Record(Softmax, _LABELS),
        votes=fields.Record(Votes, _VOTES),
    )

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels."""
        return np.asarray(self._link().classes)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of the rows of X."""
        return self._answer("decision_function", X)

    @available_if(lambda self: has_probabilities(self._saved_link))
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class."""
        return self._answer("predict_proba", X)

    @available_if(lambda self: has_probabilities(self._saved_link))
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return self._answer("predict_log_proba", X)

    def _link(self) -> Any:
        link = self._saved_link
        if isinstance(link, Votes) and link.pairs.n_jobs != self.n_jobs:
            link = self._saved_link = replace(link, pairs=replace(link.pairs, n_jobs=self.n_jobs))
        return link

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        classes, votes = sizes["classes"], state["link"].get("votes")
        outputs = math.comb(classes, 2) if votes or classes == 2 else classes
        require(
            classes >= 2 and sizes["outputs"] == outputs, "its outputs do not match its classes"
        )
        if votes:
            allowed = (outputs,) if votes["is_by_probability"] else (0, outputs)
            require(sizes["sigmoids"] in allowed, "its sigmoids do not match its pairs of classes")


_TARGETS: fields.Fields = {
    "is_flat": fields.FLAG,
    **dict.fromkeys(("scale", "offset", "floor"), fields.NUMBER),
}


class CompressedRegressor(RegressorMixin, CompressedModel):
    """A regressor that `compress` made."""

    _saved: ClassVar = _with_link(
        targets=fields.Record(Targets, _TARGETS),
        quantiles=fields.Record(Quantiles, {**_TARGETS, "quantiles": fields.Reals("outputs")}),
    )

    @property
    def quantiles_(self) -> Floats:
        """The quantiles that it predicts, if the original was a quantile regressor."""
        return np.asarray(self._link().quantiles)

    def predict(self, X: MatrixLike, return_std: bool = False, return_cov: bool = False) -> Floats:
        """Return the prediction for each row of X. Unlike a Gaussian process, it has no spread."""
        if return_std or return_cov:
            raise TypeError(_NO_UNCERTAINTY)
        return super().predict(X)

    @property
    def predict_interval(self) -> Callable[..., Floats]:
        """The method of a quantile regressor. Unlike `available_if`, this says why it is absent."""
        if not isinstance(self._saved_link, Quantiles):
            raise AttributeError(_NO_UNCERTAINTY)
        return self._predict_interval

    def _predict_interval(self, X: MatrixLike, level: float = 0.9) -> Floats:
        """Return the two quantiles that are the ends of the central interval at this level."""
        return self._answer("predict_interval", X, level)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        [link] = state["link"].values()
        require(sizes["outputs"] == 1 or not link["is_flat"], "its outputs do not match its link")
        is_sound = math.isfinite(link["offset"]) and 0 < abs(link["scale"]) < math.inf
        require(is_sound and link["floor"] < math.inf, "its link is unsound")


class CompressedOutlierDetector(OutlierMixin, CompressedModel):
    """An outlier detector that `compress` made."""

    _saved: ClassVar = _with_link(inliers=fields.Record(Inliers, {"offset": fields.NUMBER}))

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a value for each row of X, which is negative for an outlier."""
        return self._answer("decision_function", X)

    def score_samples(self, X: MatrixLike) -> Floats:
        """Return `decision_function` before its shift."""
        return self._answer("score_samples", X)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        require(sizes["outputs"] == 1, "it has more than one output")


class CompressedPipeline(Summarised, Pipeline):
    """A pipeline that ends in a compressed model. Pickles name this class, so it must not move."""

    @property
    def n_centres_(self) -> int:
        return int(self[-1].n_centres_)

    @property
    def error_(self) -> float:
        return float(self[-1].error_)

    @property
    def predict_interval(self) -> NoReturn:
        """Say why this method is absent, because a compressed `AutoRegressor` is a pipeline."""
        if hasattr(self[-1], "predict_interval"):
            raise AttributeError("A pipeline does not pass on predict_interval. Use its last step.")
        raise AttributeError(_NO_UNCERTAINTY)

    def fit(self, X: MatrixLike, y: Any = None, **params: Any) -> Any:
        """Refuse before the transformers are fitted again, which would spoil the model."""
        if hasattr(self, "n_centres_"):
            return self[-1].fit(X, y, **params)
        return super().fit(X, y, **params)


COMPRESSED_MODELS = (CompressedClassifier, CompressedRegressor, CompressedOutlierDetector)
