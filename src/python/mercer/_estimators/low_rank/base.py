"""What the models on a feature map share: they fit the map, and predict through it in blocks."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators import fields
from mercer._estimators.base import RowEstimator
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.features.polynomial import ExplicitFeatures
from mercer._estimators.low_rank import bases
from mercer._estimators.summary import Facts, fit_facts
from mercer._solvers.regression.design_matrix import (
    BasisExpansion,
    DesignMatrix,
    require_room_for_sums,
)
from mercer._solvers.regression.outliers import LinearModel
from mercer._support.arrays import LAZY_FORMAT, Floats, MatrixLike, Rows, is_frame, read_only
from mercer.kernels import Kernel

DEFAULT_LANDMARKS = 1000


def unfrozen(features: Any) -> Any:
    return features.estimator if isinstance(features, FrozenEstimator) else features


class _LandmarkMap(fields.Part):
    """A fitted `Nystroem`. It defines the size "landmarks"."""

    def check(self, value: Any, sizes: fields.Sizes) -> None:
        super().check(value, sizes)
        sizes["landmarks"] = value._n_features_out


def _basis(kind: type, transformer: fields.Field, **others: fields.Field) -> fields.Record:
    """Return the saved form of a basis. Its keys other than "width" are private attributes."""
    private = {key: each.at(each.attribute or f"_{key}") for key, each in others.items()}
    shared = {"transformer": transformer.at("_transformer"), "width": fields.Count("width")}
    return fields.Record(kind, shared | private)


_BASIS = fields.OneOf(
    outputs=_basis(bases.TransformerBasis, fields.Instance(BaseEstimator)),
    landmarks=_basis(
        bases.LandmarkBasis,
        _LandmarkMap(Nystroem),
        kept=fields.Integers("width", below="landmarks"),
        mix=fields.Maybe(fields.Reals("width", "width")).at("_whitening"),
        is_triangular=fields.FLAG,
        penalises_by_kernel=fields.FLAG,
        packed=fields.CACHE,
        packed_coef=fields.CACHE,
    ),
    monomials=_basis(
        bases.MonomialBasis,
        fields.AnyOf(fields.Part(Nystroem), fields.Part(ExplicitFeatures)),
        offset=fields.Reals("features"),
        span=fields.Maybe(fields.Reals("monomials", "width")),
        packed=fields.CACHE,
    ),
)
LINEAR = fields.Record(
    LinearModel, {"coef": fields.Reals("width", "targets"), "intercept": fields.Reals("targets")}
)


class LowRankModel(RowEstimator):
    """A linear model on the basis functions that stand for its feature map."""

    features: Any
    fit_intercept: bool
    verbose: bool | int
    n_jobs: int | None

    _basis: bases.TransformerBasis
    _linear: LinearModel  # on the basis
    _is_flat: bool  # whether predictions have no axis for the targets

    _saved: ClassVar[fields.Fields] = {
        **fields.INPUTS,
        "features_": fields.Instance(BaseEstimator),
        "basis": _BASIS,
    }

    @property
    def coef_(self) -> Floats:
        """The weight of each output of `features_`, with a row for each function."""
        check_is_fitted(self)
        coef = self._basis.map_coef(self._model().coef, self._threads()).T
        weights: Floats = read_only(coef[0] if self._is_flat else coef)
        return weights

    @property
    def intercept_(self) -> Floats | float:
        """The constant term of each function."""
        check_is_fitted(self)
        intercept: Floats = read_only(self._model().intercept)
        return float(intercept[0]) if self._is_flat else intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if isinstance(self.features, FeatureMap):
            tags.input_tags.pairwise = get_tags(self.features).input_tags.pairwise
        return tags

    def _fit_facts(self, unit: float) -> Facts:
        facts, features = super()._fit_facts(unit), fit_facts(self.features_, unit)
        names = {"model": facts.pop("model"), "feature map": features.pop("model")}
        return names | features | facts

    def _model(self) -> LinearModel:
        return self._linear

    def _function(self) -> BasisExpansion:
        """Return the fitted function."""
        return BasisExpansion(self._basis, self._model())

    def _threads(self) -> int:
        """Return the threads for the model's own `n_jobs`, or else for that of its map."""
        own = unfrozen(self.features)
        is_inherited = self.n_jobs is None and isinstance(own, FeatureMap)
        return thread_count(own.n_jobs if is_inherited else self.n_jobs)

    def _readers(self) -> list[Kernel]:
        features = unfrozen(self.features)
        return features._readers() if isinstance(features, FeatureMap) else []

    def _keeps_frames(self) -> bool:
        """Return whether the map is another library's, which may ask for columns by name."""
        return not (self.features is None or isinstance(unfrozen(self.features), FeatureMap))

    def _for_map(self, given: MatrixLike, X: Rows) -> Rows:
        """Return the rows as the map takes them. X is the checked form of those `given`."""
        return given if is_frame(given) and self._keeps_frames() else X

    def _unfitted_map(self, row_count: int) -> Any:
        features = self.features
        if features is None:
            count = min(DEFAULT_LANDMARKS, row_count)
            return Nystroem(gamma="scale", n_components=count, random_state=0, n_jobs=self.n_jobs)
        if not (hasattr(features, "fit") and hasattr(features, "transform")):
            raise ValueError(f"features must be a feature map, such as Nystroem; got {features!r}.")
        if isinstance(features, FeatureMap):
            asked = getattr(features, "n_components", None)
            if isinstance(asked, Integral) and isinstance(getattr(features, "landmarks", ""), str):
                most = row_count if isinstance(features, Nystroem) else int(asked)
                require_room_for_sums(min(int(asked), most))  # Refuse before the slow fit.
        return clone(features)

    def _fit_map(
        self, given: MatrixLike, X: Rows, y: Any, weights: Floats, *, as_mapped: bool = False
    ) -> DesignMatrix:
        """Fit the map, and return the design matrix. X is the checked form of the rows `given`."""
        features, X = self._unfitted_map(int(np.count_nonzero(weights))), self._for_map(given, X)
        if isinstance(features, FeatureMap):
            # Only a search for landmarks takes long enough to need a bar of its own.
            method = getattr(features, "landmarks", None)
            searches = isinstance(method, str) and method != "uniform"
            verbose = features.verbose or (searches and self.verbose)
            fitted = features._fit(given, weights, self.n_jobs, verbose=verbose)
        else:
            fitted = features.fit(X, y)
        return self._set_map(fitted, given, X, as_mapped=as_mapped)

    def _set_map(self, fitted: Any, given: MatrixLike, X: Rows, *, as_mapped: bool) -> DesignMatrix:
        """Set `features_` and the basis, and return the design matrix of these rows."""
        self.features_, transformer = fitted, unfrozen(fitted)
        if isinstance(transformer, FeatureMap):
            transformer._check_queries(given, LAZY_FORMAT)
        threads = self._threads()
        self._basis = bases.basis_of(transformer, X, threads, as_mapped=as_mapped)
        return DesignMatrix(self._basis, X, threads)

    def _function_rows(self, X: MatrixLike) -> Rows:
        return self._for_map(X, self._check_queries(X, LAZY_FORMAT))

    def _values(self, X: MatrixLike) -> Floats:
        """Return a column for each function."""
        X = self._function_rows(X)
        with limit_blas(self.n_jobs):  # Another library's transformer may call BLAS.
            return self._function()(X, self._threads())
