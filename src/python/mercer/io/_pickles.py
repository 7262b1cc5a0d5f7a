"""A pickle holds the same versioned state as a model file, and any Python objects beside it.

Whoever opens a pickle trusts it, so its state is not checked. Pickles refer to `restore` by its
module and name: neither may change.
"""

import copyreg
from contextlib import suppress
from typing import Any

from sklearn.base import BaseEstimator

from mercer._estimators.base import RowEstimator
from mercer._estimators.fields import State, attribute_names
from mercer._solvers.regression.moments import Moments
from mercer.io._format import FORMAT, OWN_RECIPES, require_known_format
from mercer.io._migrations import added_fields, migrated, split_moments
from mercer.io._records import Layout

_BY_NAME = {recipe.kind.__name__: recipe for recipe in OWN_RECIPES}


def restore(name: str, version: int, state: State, others: State) -> Any:
    require_known_format(version, f"This pickled {name}")
    recipe = _BY_NAME[name]
    value = recipe.rebuild(migrated(recipe.kind, state, version))
    vars(value).update(others)
    return value


def _reduce(value: Any) -> tuple[Any, ...]:
    name = type(value).__name__
    recipe, others = _BY_NAME[name], {}
    state = recipe.describe(value)
    if isinstance(recipe, Layout):
        described = {*state["params"], *attribute_names(recipe.fields).values()}
        others = {key: item for key, item in vars(value).items() if key not in described}
    return restore, (name, FORMAT, state, others)


def _restore_subclass(estimator: RowEstimator, attributes: State) -> None:
    """A user's subclass is pickled as its attributes, with no version."""
    if any(name.endswith("_") for name in attributes):
        fitted = {name.removeprefix("_"): value for name, value in attributes.items()}
        with suppress(KeyError):  # the attribute is the subclass's own, and it is not fitted
            added = added_fields(type(estimator), fitted, attributes)
            attributes = {f"_{name}": value for name, value in added.items()} | attributes
    BaseEstimator.__setstate__(estimator, attributes)


def _restore_moments(moments: Moments, attributes: State) -> None:
    vars(moments).update(attributes if "cross" in attributes else split_moments(attributes))


def register() -> None:
    RowEstimator.__setstate__ = _restore_subclass
    Moments.__setstate__ = _restore_moments  # type: ignore[attr-defined]
    for recipe in OWN_RECIPES:
        copyreg.pickle(recipe.kind, _reduce)
