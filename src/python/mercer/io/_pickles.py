"""A pickle holds the same versioned state as a model file, and any Python objects beside it.

Whoever opens a pickle trusts it, so its state is not checked. Pickles refer to `restore` by its
module and name: neither may change.
"""

import copyreg
from typing import Any

from mercer.io._fields import State
from mercer.io._format import FORMAT, OWN_RECIPES, require_known_format
from mercer.io._records import Layout

_BY_NAME = {recipe.kind.__name__: recipe for recipe in OWN_RECIPES}


def restore(name: str, version: int, state: State, others: State) -> Any:
    require_known_format(version, f"This pickled {name}")
    value = _BY_NAME[name].rebuild(state)
    vars(value).update(others)
    return value


def _reduce(value: Any) -> tuple[Any, ...]:
    name = type(value).__name__
    recipe, others = _BY_NAME[name], {}
    state = recipe.describe(value)
    if isinstance(recipe, Layout):
        described = {*state["params"], *recipe.fields}
        others = {key: item for key, item in vars(value).items() if key not in described}
    return restore, (name, FORMAT, state, others)


def register() -> None:
    for recipe in OWN_RECIPES:
        copyreg.pickle(recipe.kind, _reduce)
