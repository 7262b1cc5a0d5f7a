"""The saved fields of the encoders and models that the command fits."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mercer._estimators import fields
from mercer._estimators.fields import Fields, Sizes, State, require
from mercer._tables.encoders import SparseEncoder, TableEncoder
from mercer._tables.levels import level_values
from mercer._tables.models import (
    SignClassifier,
    TableClassifier,
    TableOutlierDetector,
    TableRegressor,
)
from mercer.io._serializers import EstimatorSerializer


class _Levels(fields.Field):
    def check(self, value: Any, sizes: Sizes) -> None:
        is_text = isinstance(value, list) and all(isinstance(each, str) for each in value)
        require(is_text and len(set(value)) == len(value) > 0, "it is not a list of distinct texts")


class _Encoder(fields.Instance):
    """A fitted encoder. It defines the size "encoded", which is the width of its output."""

    def check(self, value: Any, sizes: Sizes) -> None:
        super().check(value, sizes)
        require(hasattr(value, "n_features_in_"), "it is not fitted")
        sizes["encoded"] = value.width


_TABLE: Fields = {
    "n_features_in_": fields.Count("features"),
    "feature_names_in_": fields.Array("features"),
    "categories_": fields.ListOf(fields.Maybe(_Levels()), "features"),
    "fills_": fields.ListOf(fields.Maybe(fields.Instance(float, str)), "features"),
    "offsets_": fields.Reals("features"),
    "factors_": fields.Reals("features"),
}
_SPARSE: Fields = {
    "n_features_in_": fields.Count("features"),
    "offsets_": fields.Maybe(fields.Reals("features")),
    "factors_": fields.Maybe(
        fields.AnyOf(fields.Reals("features"), fields.Reals(1, "features", may_be_sparse=True))
    ),
}
_MODEL: Fields = {
    "encoder_": _Encoder(TableEncoder, SparseEncoder),
    "estimator_": fields.Part(BaseEstimator, "encoded"),
}
_CLASSIFIER: Fields = {
    **_MODEL,
    "labels_": _Levels(),
    "classes_": fields.Rebuilt(lambda model: level_values(model.labels_)),
}
_SIGNS: Fields = {
    "n_features_in_": fields.Count("features"),
    "classes_": fields.Array("classes"),
    "regressor_": fields.Part(BaseEstimator),
}


def _check_fills(fitted: State, sizes: Sizes) -> None:
    _Levels().check(fitted["feature_names_in_"].tolist(), sizes)
    for levels, fill in zip(fitted["categories_"], fitted["fills_"], strict=True):
        suits = fill in levels if levels else isinstance(fill, float) and math.isfinite(fill)
        require(fill is None or suits, f"the fill {fill!r} does not suit its column")


def _check_scaling(fitted: State, sizes: Sizes) -> None:
    has_factors = isinstance(fitted["factors_"], np.ndarray)
    require(fitted["offsets_"] is None or has_factors, "offsets_ needs dense factors_")


def _check_labels(fitted: State, sizes: Sizes) -> None:
    classes = getattr(fitted["estimator_"], "classes_", [])
    is_numbered = np.array_equal(classes, np.arange(len(fitted["labels_"])))
    require(is_numbered, "labels_ does not match the estimator's classes")


def _check_unit(fitted: State, sizes: Sizes) -> None:
    is_sound = math.isfinite(fitted["offset_"]) and 0 < fitted["unit_"] < math.inf
    require(is_sound, "the target's offset or unit is unsound")


TABLE_MODELS: list[EstimatorSerializer] = [
    EstimatorSerializer(TableEncoder, _TABLE, _check_fills),
    EstimatorSerializer(SparseEncoder, _SPARSE, _check_scaling),
    EstimatorSerializer(TableClassifier, _CLASSIFIER, _check_labels),
    EstimatorSerializer(
        TableRegressor, {**_MODEL, "offset_": fields.NUMBER, "unit_": fields.NUMBER}, _check_unit
    ),
    EstimatorSerializer(TableOutlierDetector, _MODEL),
    EstimatorSerializer(SignClassifier, _SIGNS),
]
