"""The saved state of scikit-learn's classes: their parameters, and what they learnt."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import kernels
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler

from mercer._estimators import fields
from mercer._estimators.compressed import CompressedPipeline
from mercer._estimators.fields import Fields, Sizes, State, require
from mercer.io import _sklearn_refits as refits
from mercer.io._serializers import Serializer

_SPLITTERS = [
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold", "PredefinedSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
]
_KERNELS = [
    *("RBF", "Matern", "RationalQuadratic", "ExpSineSquared", "DotProduct", "PairwiseKernel"),
    *("ConstantKernel", "WhiteKernel", "Sum", "Product", "Exponentiation"),
]


class _ParametersOnly(Serializer):
    """Stores an object that has no state but its parameters. scikit-learn checks those itself."""

    def describe(self, value: Any) -> State:
        given = vars(value) | vars(value).get("cvargs", {})
        params = {name: given[name] for name in self._parameters()}
        return {"params": {name: each for name, each in params.items() if not _is_deprecated(each)}}

    def rebuild(self, state: State) -> Any:
        """Return the object, without any parameter that this version of scikit-learn lacks."""
        params = state["params"]
        return self.kind(**{name: params[name] for name in self._parameters() if name in params})

    def _parameters(self) -> list[str]:
        # A pipeline's `memory` is a folder of pickles on one machine.
        return [name for name in inspect.signature(self.kind).parameters if name != "memory"]


class _Pipeline(_ParametersOnly):
    def check(self, state: State) -> None:
        steps = state["params"]["steps"]
        require(steps and all(len(step) == 2 for step in steps), "its steps are not named pairs")
        for _, step in steps:
            _require_step(step)


class _Parts(fields.Instance):
    """The fitted parts of a `ColumnTransformer`, by name."""

    def check(self, value: Any, sizes: Sizes) -> None:
        super().check(value, sizes)
        for part in value.values():
            _require_step(part["step"])


def _require_step(step: object) -> None:
    is_step = isinstance(step, BaseEstimator) or step in (None, "passthrough", "drop")
    require(is_step, f"{step!r:.40} is not a step")


def _is_deprecated(parameter: object) -> bool:
    return isinstance(parameter, str) and parameter == "deprecated"


@dataclass(frozen=True)
class _Step(_ParametersOnly):
    """Stores a step that is fitted.

    A key that ends in an underscore is a documented attribute. `learnt` returns the other entries,
    and `refit` turns them into the step's private state again.
    """

    saved: Fields
    learnt: Callable[[Any], State] = lambda step: {}
    refit: Callable[[Any, State], None] = lambda step, learnt: None

    def describe(self, value: Any) -> State:
        fitted = {name: vars(value)[name] for name in self._attributes() if name in vars(value)}
        if any(name.endswith("_") for name in vars(value)):
            fitted |= self.learnt(value)
        return super().describe(value) | {"fitted": fitted}

    def check(self, state: State) -> None:
        if state["fitted"]:
            fields.check_fields(self.saved, state["fitted"], {})

    def rebuild(self, state: State) -> Any:
        step, fitted = super().rebuild(state), state["fitted"]
        if fitted:
            with config_context(transform_output="default"):
                self.refit(step, fitted)
            vars(step).update({name: fitted[name] for name in self._attributes() if name in fitted})
        return step

    def _attributes(self) -> list[str]:
        return [name for name in self.saved if name.endswith("_")]


def _scaler(kind: type, *names: str) -> _Step:
    statistics = dict.fromkeys(names, fields.Maybe(fields.Figures("features")))
    counts = {"n_samples_seen_": fields.AnyOf(fields.Array("features"), fields.NUMBER)}
    return _Step(kind, {**fields.INPUTS, **statistics, **counts})


def _require_softmax(step: LogisticRegression) -> State:
    """Refuse a one-against-rest fit, which a newer scikit-learn would read as a softmax."""
    is_ovr = getattr(step, "multi_class", "") == "ovr" or step.solver == "liblinear"
    if is_ovr and len(step.classes_) > 2:
        raise TypeError("A model file cannot hold a one-against-rest LogisticRegression.")
    return {}


class _Coefficients(fields.Reals):
    def check(self, value: Any, sizes: Sizes) -> None:
        fields.Reals("features", "targets?", may_be_sparse=True).check(
            getattr(value, "T", None), sizes
        )


class _Classes(fields.Array):
    def check(self, value: Any, sizes: Sizes) -> None:
        fields.Array(max(sizes["targets"], 2)).check(value, sizes)


_LINEAR: Fields = {
    **fields.INPUTS,
    "coef_": _Coefficients(),
    "intercept_": fields.AnyOf(fields.Reals("targets"), fields.NUMBER),
    "n_iter_": fields.Maybe(fields.Array("runs")),
}
_IMPUTER: Fields = {
    **fields.INPUTS,
    "fill_values": fields.Array("features"),
    "type": fields.TEXT,
    "indicated": fields.Integers("indicators", below="features"),
}
_ENCODER: Fields = {
    **fields.INPUTS,
    "categories": fields.ListOf(fields.Array("values"), "features"),
    "infrequent": fields.Maybe(fields.ListOf(fields.Array("values"), "features")),
    "dropped": fields.Maybe(fields.ListOf(fields.Maybe(fields.NUMBER), "features")),
}
_COLUMNS: Fields = {**fields.INPUTS, "parts": _Parts(dict), "is_sparse": fields.FLAG}
_TARGET: Fields = {
    "feature_names_in_": fields.Sometimes(fields.Names("features")),
    "regressor": fields.Instance(BaseEstimator),
    "transformer": fields.Maybe(fields.Instance(BaseEstimator)),
    "is_flat": fields.FLAG,
}

STEPS: list[Serializer] = [
    *map(_Pipeline, (Pipeline, CompressedPipeline)),
    *map(_ParametersOnly, (FrozenEstimator, make_column_selector)),
    *(_ParametersOnly(getattr(model_selection, name)) for name in _SPLITTERS),
    *(_ParametersOnly(getattr(kernels, name)) for name in _KERNELS),
    _scaler(StandardScaler, "mean_", "var_", "scale_"),
    _scaler(MinMaxScaler, "min_", "scale_", "data_min_", "data_max_", "data_range_"),
    _scaler(MaxAbsScaler, "scale_", "max_abs_"),
    _Step(Ridge, {**_LINEAR, "solver_": fields.TEXT}),
    _Step(LogisticRegression, {**_LINEAR, "classes_": _Classes()}, _require_softmax),
    _Step(SimpleImputer, _IMPUTER, refits.describe_imputer, refits.refit_imputer),
    _Step(OneHotEncoder, _ENCODER, refits.describe_encoder, refits.refit_encoder),
    _Step(ColumnTransformer, _COLUMNS, refits.describe_columns, refits.refit_columns),
    _Step(TransformedTargetRegressor, _TARGET, refits.describe_target, refits.refit_target),
]
