"""Save and restore those steps of scikit-learn that have private fitted state.

A file holds only what such a step learnt. Loading fits a new one on a few synthetic rows, so that
the step builds its own private state, and then gives it the stored values.
"""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from mercer._estimators.fields import State, require
from mercer._support.memory import require_room

_BYTES_PER_COLUMN = 200  # A ColumnTransformer keeps Python lists and sets of its columns.


def _fit_with(step: Any, X: Any, y: Any = None, **params: Any) -> None:
    """Fit the step with these parameters, and then restore its own."""
    own = {name: getattr(step, name) for name in params}
    vars(step).update(params)
    step.fit(X, y)
    vars(step).update(own)


def _zeros(width: int) -> NDArray[Any]:
    require_room((width,), _BYTES_PER_COLUMN, "The list of columns", "Use fewer.")
    return np.zeros((1, width))


def describe_imputer(step: SimpleImputer) -> State:
    # The fill values are rounded to the type of the training data, which has no public attribute.
    dtype = getattr(step, "_fit_dtype", step.statistics_.dtype)
    indicated = step.indicator_.features_ if step.indicator_ else np.empty(0, np.int64)
    return {"fill_values": step.statistics_, "type": dtype.type.__name__, "indicated": indicated}


def refit_imputer(step: SimpleImputer, learnt: State) -> None:
    missing, dtype = step.missing_values, np.dtype(learnt["type"].removesuffix("_"))
    X = np.full((2, len(learnt["fill_values"])), 2 if str(missing) in ("1", "1.0") else 1, dtype)
    if len(learnt["indicated"]):
        X[0, learnt["indicated"]] = np.nan if str(missing) == "<NA>" else missing
    step.fit(X)
    step.statistics_ = learnt["fill_values"]


def describe_encoder(step: OneHotEncoder) -> State:
    def keys(categories: Any) -> list[str]:  # Text lets NaN match NaN.
        return [] if categories is None else list(map(repr, categories.tolist()))

    rare = None
    if hasattr(step, "infrequent_categories_"):
        both = zip(step.categories_, step.infrequent_categories_, strict=True)
        rare = [np.isin(keys(every), keys(infrequent)) for every, infrequent in both]
    return {"categories": step.categories_, "infrequent": rare, "dropped": _dropped(step)}


def _dropped(step: OneHotEncoder) -> list[int | None] | None:
    return None if step.drop_idx_ is None else list(step.drop_idx_.tolist())


def refit_encoder(step: OneHotEncoder, learnt: State) -> None:
    """Fit on rows that lack the infrequent categories, which marks them as infrequent."""
    categories, rare = learnt["categories"], learnt["infrequent"]
    shape = (max(map(len, categories)), len(categories))
    require_room(shape, 8, "The table of categories", "Encode fewer columns in one step.")
    X = np.full(shape, object())
    for column, values in enumerate(categories):
        common = values if rare is None else values[~rare[column]]
        X[: len(common), column] = common.astype(object)
    _fit_with(
        step,
        X,
        categories=[values.astype(object) for values in categories],
        handle_unknown="ignore",
        min_frequency=None if rare is None else 1,
        max_categories=None,
    )
    require(_dropped(step) == learnt["dropped"], "it was fitted with another drop")
    step.categories_ = categories


def _is_identity(part: Any) -> bool:
    """Return whether a fit put this part in the place of "passthrough", or of no transformer."""
    return type(part) is FunctionTransformer and part.func is None


def describe_columns(step: ColumnTransformer) -> State:
    parts = {
        name: {
            "step": "passthrough" if _is_identity(part) else part,
            "columns": None if name == "remainder" else columns,
            "outputs": step.output_indices_[name].stop - step.output_indices_[name].start,
        }
        for name, part, columns in step.transformers_
    }
    return {"parts": parts, "is_sparse": step.sparse_output_}


def refit_columns(step: ColumnTransformer, learnt: State) -> None:
    def placeholder(part: State) -> Any:
        if isinstance(part["step"], str):
            return part["step"]
        return FunctionTransformer(lambda X: _zeros(part["outputs"]))

    parts, X = learnt["parts"], _zeros(learnt["n_features_in_"])
    if "feature_names_in_" in learnt:
        X = import_module("pandas").DataFrame(X, columns=learnt["feature_names_in_"])
    listed = [(name, placeholder(part), part["columns"]) for name, part in parts.items()]
    remainder = listed.pop()[1] if "remainder" in parts else "drop"
    _fit_with(step, X, transformers=listed, remainder=remainder, n_jobs=None, verbose=False)
    step.transformers_ = [
        (name, fitted if isinstance(parts[name]["step"], str) else parts[name]["step"], columns)
        for name, fitted, columns in step.transformers_
    ]
    step.sparse_output_ = learnt["is_sparse"]


def describe_target(step: TransformedTargetRegressor) -> State:
    return {
        "regressor": step.regressor_,
        "transformer": None if _is_identity(step.transformer_) else step.transformer_,
        "is_flat": getattr(step, "_training_dim", 1) == 1,  # It has no public attribute.
    }


def refit_target(step: TransformedTargetRegressor, learnt: State) -> None:
    y = np.zeros(2 if learnt["is_flat"] else (2, 1))
    _fit_with(step, np.zeros((2, 1)), y, regressor=DummyRegressor(), transformer=None)
    step.regressor_ = learnt["regressor"]
    if learnt["transformer"] is not None:
        step.transformer_ = learnt["transformer"]
