"""What a model file holds of scikit-learn's classes: their parameters, and what they learnt."""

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

from mercer._estimators.fields import (
    FLAG,
    INPUTS,
    NUMBER,
    TEXT,
    AnyOf,
    Array,
    Fields,
    Figures,
    Instance,
    Integers,
    Maybe,
    Reals,
    Sizes,
    Sometimes,
    State,
    check_fields,
    require,
)
from mercer.io import _stand_ins as stand_ins
from mercer.io._records import Recipe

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


@dataclass(frozen=True)
class _Unlearnt:
    """A class whose parameters are all its state."""

    kind: Any

    def describe(self, value: Any) -> State:
        given = vars(value) | vars(value).get("cvargs", {})
        params = {name: given[name] for name in self._parameters()}
        return {"params": {name: each for name, each in params.items() if not _is_retired(each)}}

    def check(self, state: State) -> None:
        """scikit-learn checks parameters when it uses them."""

    def rebuild(self, state: State) -> Any:
        """Leaves out any parameter that this version of scikit-learn does not have."""
        params = state["params"]
        return self.kind(**{name: params[name] for name in self._parameters() if name in params})

    def _parameters(self) -> list[str]:
        # A pipeline's `memory` is a folder of pickles on one machine.
        return [name for name in inspect.signature(self.kind).parameters if name != "memory"]


class _Chain(_Unlearnt):
    def check(self, state: State) -> None:
        steps = state["params"]["steps"]
        require(steps and all(len(step) == 2 for step in steps), "its steps are not named pairs")


def _is_retired(parameter: object) -> bool:
    return isinstance(parameter, str) and parameter == "deprecated"


@dataclass(frozen=True)
class _Step(_Unlearnt):
    """Fields that end in an underscore are its documented attributes. `learnt` gives the others."""

    fields: Fields
    learnt: Callable[[Any], State] = lambda step: {}
    refit: Callable[[Any, State], None] = lambda step, learnt: None

    def describe(self, value: Any) -> State:
        fitted = {name: vars(value)[name] for name in self._attributes() if name in vars(value)}
        if any(name.endswith("_") for name in vars(value)):
            fitted |= self.learnt(value)
        return super().describe(value) | {"fitted": fitted}

    def check(self, state: State) -> None:
        if state["fitted"]:
            check_fields(self.fields, state["fitted"], {})

    def rebuild(self, state: State) -> Any:
        step, fitted = super().rebuild(state), state["fitted"]
        if fitted:
            with config_context(transform_output="default"):
                self.refit(step, fitted)
            vars(step).update({name: fitted[name] for name in self._attributes() if name in fitted})
        return step

    def _attributes(self) -> list[str]:
        return [name for name in self.fields if name.endswith("_")]


class _ForEachFeature(Instance):
    def check(self, value: Any, sizes: Sizes) -> None:
        require(
            isinstance(value, list) and len(value) == sizes["features"], "it has a wrong length"
        )
        for each in value:
            Array("values").check(each, {})


def _scaler(kind: type, *names: str) -> _Step:
    statistics = dict.fromkeys(names, Maybe(Figures("features")))
    counts = {"n_samples_seen_": AnyOf(Array("features"), NUMBER)}
    return _Step(kind, {**INPUTS, **statistics, **counts})


def _require_softmax(step: LogisticRegression) -> State:
    """Older versions could fit each class against the rest, which newer ones would misread."""
    is_ovr = getattr(step, "multi_class", "") == "ovr" or step.solver == "liblinear"
    if is_ovr and len(step.classes_) > 2:
        raise TypeError("A model file cannot hold a one-against-rest LogisticRegression.")
    return {}


class _Coefficients(Reals):
    def check(self, value: Any, sizes: Sizes) -> None:
        Reals("features", "targets?", may_be_sparse=True).check(getattr(value, "T", None), sizes)


class _Classes(Array):
    def check(self, value: Any, sizes: Sizes) -> None:
        Array(max(sizes["targets"], 2)).check(value, sizes)


_LINEAR: Fields = {
    **INPUTS,
    "coef_": _Coefficients(),
    "intercept_": AnyOf(Reals("targets"), NUMBER),
    "n_iter_": Maybe(Array("runs")),
}
_IMPUTER: Fields = {
    **INPUTS,
    "fill_values": Array("features"),
    "type": TEXT,
    "indicated": Integers("indicators", below="features"),
}
_ENCODER: Fields = {
    **INPUTS,
    "categories": _ForEachFeature(),
    "infrequent": Maybe(_ForEachFeature()),
    "dropped": Maybe(Instance(list)),
}
_COLUMNS: Fields = {**INPUTS, "parts": Instance(dict), "is_sparse": FLAG}
_TARGET: Fields = {
    "feature_names_in_": Sometimes(Array("features")),
    "regressor": Instance(BaseEstimator),
    "transformer": Maybe(Instance(BaseEstimator)),
    "is_flat": FLAG,
}

STEPS: list[Recipe] = [
    _Chain(Pipeline),
    *map(_Unlearnt, (FrozenEstimator, make_column_selector)),
    *(_Unlearnt(getattr(model_selection, name)) for name in _SPLITTERS),
    *(_Unlearnt(getattr(kernels, name)) for name in _KERNELS),
    _scaler(StandardScaler, "mean_", "var_", "scale_"),
    _scaler(MinMaxScaler, "min_", "scale_", "data_min_", "data_max_", "data_range_"),
    _scaler(MaxAbsScaler, "scale_", "max_abs_"),
    _Step(Ridge, {**_LINEAR, "solver_": TEXT}),
    _Step(LogisticRegression, {**_LINEAR, "classes_": _Classes()}, _require_softmax),
    _Step(SimpleImputer, _IMPUTER, stand_ins.describe_imputer, stand_ins.refit_imputer),
    _Step(OneHotEncoder, _ENCODER, stand_ins.describe_encoder, stand_ins.refit_encoder),
    _Step(ColumnTransformer, _COLUMNS, stand_ins.describe_columns, stand_ins.refit_columns),
    _Step(TransformedTargetRegressor, _TARGET, stand_ins.describe_target, stand_ins.refit_target),
]
