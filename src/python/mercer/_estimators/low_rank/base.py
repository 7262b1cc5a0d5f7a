"""What the models on a feature map share: fitting the map, and streaming predictions through it."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import RowEstimator
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.fields import (
    CACHE,
    FLAG,
    INPUTS,
    Count,
    Fields,
    Instance,
    Integers,
    Maybe,
    OneOf,
    Part,
    Reals,
    Record,
    Sizes,
)
from mercer._estimators.low_rank.bases import (
    LandmarkBasis,
    MonomialBasis,
    TransformerBasis,
    basis_of,
)
from mercer._solvers.regression.design_matrix import DesignMatrix, require_room_for_sums
from mercer._solvers.regression.statistics import LinearModel
from mercer._support.arrays import LAZY_FORMAT, Floats, MatrixLike, Rows, is_frame, read_only

DEFAULT_LANDMARKS = 1000


def unfrozen(features: Any) -> Any:
    return features.estimator if isinstance(features, FrozenEstimator) else features


class _LandmarkMap(Part):
    def check(self, value: Any, sizes: Sizes) -> None:
        super().check(value, sizes)
        sizes["landmarks"] = value._n_features_out


_BASIS = OneOf(
    outputs=Record(
        TransformerBasis,
        {"transformer": Instance(BaseEstimator).at("_transformer"), "width": Count("width")},
    ),
    landmarks=Record(
        LandmarkBasis,
        {
            "transformer": _LandmarkMap(Nystroem).at("_transformer"),
            "width": Count("width"),
            "kept": Integers("width", below="landmarks").at("_kept"),
            "mix": Maybe(Reals("width", "width")).at("_mix"),
            "is_triangular": FLAG.at("_is_triangular"),
            "penalises_by_kernel": FLAG.at("_penalises_by_kernel"),
            "packed": CACHE.at("_packed"),
            "packed_coef": CACHE.at("_packed_coef"),
        },
    ),
    monomials=Record(
        MonomialBasis,
        {
            "transformer": _LandmarkMap(Nystroem).at("_transformer"),
            "width": Count("width"),
            "offset": Reals("features").at("_offset"),
            "span": Maybe(Reals("monomials", "width")).at("_span"),
            "packed": CACHE.at("_packed"),
        },
    ),
)


LINEAR = Record(LinearModel, {"coef": Reals("width", "targets"), "intercept": Reals("targets")})


class LowRankModel(RowEstimator):
    features: Any
    fit_intercept: bool
    verbose: bool | int
    n_jobs: int | None

    _basis: TransformerBasis
    _is_flat: bool  # whether predictions have no axis for the targets

    _saved: ClassVar[Fields] = {**INPUTS, "features_": Instance(BaseEstimator), "basis": _BASIS}

    @property
    def coef_(self) -> Floats:
        """The weight of each output of `features_`, with a row for each function."""
        check_is_fitted(self)
        with limit_blas(self.n_jobs):
            coef = self._basis.map_coef(self._model().coef, self._threads()).T
        weights: Floats = read_only(coef[0] if self._is_flat else coef)
        return weights

    @property
    def intercept_(self) -> Floats | float:
        check_is_fitted(self)
        intercept: Floats = read_only(self._model().intercept)
        return float(intercept[0]) if self._is_flat else intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        features = unfrozen(self.features)
        tags.input_tags.sparse = True
        is_frozen = features is not self.features
        tags.input_tags.pairwise = (
            isinstance(features, FeatureMap)
            and features._has_kernel("precomputed")
            and not is_frozen
        )
        return tags

    def _model(self) -> LinearModel:
        raise NotImplementedError

    def _threads(self) -> int:
        """The model's own `n_jobs` comes first, and then that of its map."""
        own = unfrozen(self.features)
        is_inherited = self.n_jobs is None and isinstance(own, FeatureMap)
        return thread_count(own.n_jobs if is_inherited else self.n_jobs)

    def _takes_objects(self) -> bool:
        features = unfrozen(self.features)
        return isinstance(features, FeatureMap) and features._takes_objects()

    def _keeps_frames(self) -> bool:
        """Another library's transformer may ask for the columns of a data frame by name."""
        return not (self.features is None or isinstance(unfrozen(self.features), FeatureMap))

    def _for_map(self, given: MatrixLike, X: Rows) -> Rows:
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
                require_room_for_sums(min(int(asked), most))  # before the map takes its time
        return clone(features)

    def _fit_map(
        self, given: MatrixLike, X: Rows, y: Any, weights: Floats, *, as_mapped: bool = False
    ) -> DesignMatrix:
        """X is the checked form of the rows that were `given`."""
        features, X = self._unfitted_map(int(np.count_nonzero(weights))), self._for_map(given, X)
        fitted = (
            features._fit(given, weights, self.n_jobs)
            if isinstance(features, FeatureMap)
            else features.fit(X, y)
        )
        return self._adopt_map(fitted, given, X, as_mapped=as_mapped)

    def _adopt_map(
        self, fitted: Any, given: MatrixLike, X: Rows, *, as_mapped: bool
    ) -> DesignMatrix:
        """Sets `features_`, and returns the features of these rows."""
        self.features_, transformer = fitted, unfrozen(fitted)
        if isinstance(transformer, FeatureMap):
            transformer._check_queries(given, LAZY_FORMAT)
        threads = self._threads()
        self._basis = basis_of(transformer, X, threads, as_mapped=as_mapped)
        return DesignMatrix(self._basis, X, threads)

    def _values(self, X: MatrixLike) -> Floats:
        """With a column for each function."""
        X = self._for_map(X, self._check_queries(X, LAZY_FORMAT))
        with limit_blas(self.n_jobs):
            coef, intercept = self._model()
            values = DesignMatrix(self._basis, X, self._threads()).times(coef)
        values += intercept
        return values
