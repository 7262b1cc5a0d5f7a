"""The saved fields of `TableEncoder`, and of the models that the command fits."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mercer._estimators import fields
from mercer._estimators.fields import Fields, Sizes, State, require
from mercer._tables.auto.base import AutoModel
from mercer._tables.categories import Categories
from mercer._tables.dates import PERIODS, Calendar
from mercer._tables.encoding import CATEGORY, KINDS, LEFT_OUT, Encoding
from mercer._tables.levels import level_values
from mercer._tables.models import (
    SignClassifier,
    TableClassifier,
    TableOutlierDetector,
    TableRegressor,
)
from mercer._tables.names import FileLayout
from mercer._tables.quantities import DATE, TIME
from mercer._tables.scale_names import SCALES
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.string_encoder import StringEncoder
from mercer._tables.table_encoder import TableEncoder
from mercer.io._serializers import EstimatorSerializer


class _Levels(fields.Field):
    def check(self, value: Any, sizes: Sizes) -> None:
        is_text = isinstance(value, list) and all(isinstance(each, str) for each in value)
        require(is_text and len(set(value)) == len(value) > 0, "it is not a list of distinct texts")


class _Encoder(fields.Instance):
    """A fitted encoder. It defines the sizes "raw" and "encoded": its inputs and its outputs."""

    def check(self, value: Any, sizes: Sizes) -> None:
        super().check(value, sizes)
        require(hasattr(value, "n_features_in_"), "it is not fitted")
        sizes["raw"] = value.n_features_in_
        if value._width is not None:
            sizes["encoded"] = value._width


class _Estimator(fields.Part):
    """The estimator of a table's model. It may take the raw table, and hold the encoder itself."""

    def check(self, value: Any, sizes: Sizes) -> None:
        if isinstance(value, AutoModel) and getattr(value, "n_features_in_", 0) == sizes["raw"]:
            return
        super().check(value, sizes)


class _Words(fields.Field):
    """A list or tuple of texts, or one text. Each is among `choices`, if there are any."""

    def __init__(self, *choices: str) -> None:
        self._choices = choices

    def check(self, value: Any, sizes: Sizes) -> None:
        for each in value if isinstance(value, tuple) else [value]:
            is_known = isinstance(each, str) and (each in self._choices or not self._choices)
            require(is_known, f"it holds {each!r:.40}")


class _Flags(fields.Array):
    def _check_values(self, values: Any, sizes: Sizes) -> None:
        require(values.dtype == bool, f"its type is {values.dtype}, not bool")


_CALENDAR: Fields = {
    "zone": fields.TEXT,
    "dayfirst": fields.Maybe(fields.FLAG),
    "cycles": _Words(*PERIODS),
}
_CATEGORIES: Fields = {
    "levels": fields.ListOf(fields.TEXT, "levels"),
    "slots": fields.Integers(lambda sizes: sizes["levels"] + 2, least=-1),
    "has_pool": fields.FLAG,
    "has_gaps": fields.FLAG,
    "nan_is_gap": fields.FLAG,
    "scores": fields.Reals(lambda sizes: sizes["levels"] + 2, "scores"),
}
_ENCODING: Fields = {
    "names": fields.ListOf(fields.TEXT, "features"),
    "kinds": fields.ListOf(_Words(*KINDS), "features"),
    "scale": _Words(*SCALES),
    "takes_gaps": fields.FLAG,
    "is_sparse": fields.FLAG,
    "fills": fields.Reals("features"),
    "offsets": fields.Reals("features"),
    "factors": fields.Reals("features"),
    "has_gaps": _Flags("features"),
    "has_words": _Flags("features"),
    "calendars": fields.ListOf(fields.Maybe(fields.Record(Calendar, _CALENDAR)), "features"),
    "categories": fields.ListOf(fields.Maybe(fields.Record(Categories, _CATEGORIES)), "features"),
}
_TABLE: Fields = {
    **fields.INPUTS,
    "has_labels": fields.FLAG,
    "encoding": fields.Record(Encoding, _ENCODING),
}
_LAYOUT = fields.Record(
    FileLayout,
    {
        "features": fields.ListOf(fields.TEXT, "features"),
        "header": fields.ListOf(fields.TEXT, "columns"),
        "target": fields.Maybe(fields.TEXT),
        "named": fields.FLAG,
    },
)
_SPARSE: Fields = {
    "n_features_in_": fields.Count("features"),
    "offsets_": fields.Maybe(fields.Reals("features")),
    "factors_": fields.Maybe(
        fields.AnyOf(fields.Reals("features"), fields.Reals(1, "features", may_be_sparse=True))
    ),
}
_MODEL: Fields = {
    "encoder_": _Encoder(TableEncoder, SparseEncoder, StringEncoder),
    "estimator_": _Estimator(BaseEstimator, "encoded"),
}
_CLASSIFIER: Fields = {
    **_MODEL,
    "labels_": _Levels(),
    "classes_": fields.Rebuilt(lambda model: level_values(model.labels_)),
}
_SIGNS: Fields = {
    "n_features_in_": fields.INPUTS["n_features_in_"],
    "classes_": fields.Array("classes"),
    "regressor_": fields.Part(BaseEstimator),
}


class _EncoderSerializer(EstimatorSerializer):
    """Also stores the layout of the command's training file, which outlives a fit or a clone."""

    def describe(self, value: Any) -> State:
        return super().describe(value) | {
            "file_layout": value._layout and _LAYOUT.state_of(value._layout)
        }

    def check(self, state: State) -> None:
        super().check(state)
        fields.Maybe(_LAYOUT).check(state["file_layout"], {})

    def rebuild(self, state: State) -> Any:
        encoder, layout = super().rebuild(state), state["file_layout"]
        return encoder._for_file(_LAYOUT.restored(layout)) if layout else encoder


def _check_columns(fitted: State, sizes: Sizes) -> None:
    encoding = fitted["encoding"]
    require(not set(encoding["kinds"]) <= set(LEFT_OUT), "it uses no column")
    for kind, calendar, categories in zip(
        encoding["kinds"], encoding["calendars"], encoding["categories"], strict=True
    ):
        suits = (kind in (DATE, TIME), kind == CATEGORY) == (bool(calendar), bool(categories))
        require(suits, f"a column's fields do not suit its kind, {kind}")
        if categories:
            slots = np.unique(categories["slots"][categories["slots"] >= 0])
            require(len(slots) and slots[-1] == len(slots) - 1, "a one-hot output has no level")
            named = Categories(**categories).outputs()
            is_whole = len(named) == len(slots) + categories["scores"].shape[1]
            require(is_whole, "a column's levels do not match its outputs")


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
    _EncoderSerializer(TableEncoder, _TABLE, _check_columns),
    EstimatorSerializer(SparseEncoder, _SPARSE, _check_scaling),
    EstimatorSerializer(StringEncoder, {"n_features_in_": fields.Count(1)}),
    EstimatorSerializer(TableClassifier, _CLASSIFIER, _check_labels),
    EstimatorSerializer(
        TableRegressor, {**_MODEL, "offset_": fields.NUMBER, "unit_": fields.NUMBER}, _check_unit
    ),
    EstimatorSerializer(TableOutlierDetector, _MODEL),
    EstimatorSerializer(SignClassifier, _SIGNS),
]
