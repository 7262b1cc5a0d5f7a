"""Convert what older releases wrote to the present format. The predictions stay the same.

A file, or a pickle of one of mercer's own classes, holds a versioned state: `migrated` converts it.

The release of format 1 pickled a user's subclass differently, as its raw attributes and with no
version. Such a pickle names private classes. Placeholders let those names resolve, and
`split_old_attributes` turns the attributes into a state of format 1.
"""

import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from mercer._estimators.fields import State
from mercer._support.pickling import Placeholder

_OLD_POSTERIOR = ("coef", "factor", "root", "monomials")


def migrated(kind: type, state: State, version: int) -> State:
    """Return an object's state in the present format."""
    if version < 3 and _is_a(kind, "TableEncoder"):
        return _public_encoder(state["params"], state["fitted"])
    for later, table in ((2, _FORMAT_2), (4, _FORMAT_4)):
        for classes, changes in table.items():
            if version < later and state.get("fitted") and _is_a(kind, *classes):
                fitted = state["fitted"] | changes(state["fitted"], state["params"])
                gone = dropped_keys(kind) if later == 4 else ()
                state = state | {"fitted": {k: v for k, v in fitted.items() if k not in gone}}
    return state


def _is_a(kind: type, *names: str) -> bool:
    """Return whether the class derives from one of these of mercer's, without importing them."""
    return any(x.__name__ in names and x.__module__.startswith("mercer.") for x in kind.__mro__)


def dropped_keys(kind: type) -> tuple[str, ...]:
    """Return the keys of the fitted state that only older formats have."""
    return _OLD_POSTERIOR if _is_a(kind, "GPRegressor") else ()


def _public_encoder(params: State, fitted: State) -> State:
    """Convert the command's private encoder, which had the same name before format 3."""
    features, categorical = list(params["features"]), set(params["categorical"])
    layout = {"features": features, "header": list(params["header"])}
    state = {
        "params": {
            "categorical": list(params["categorical"]),
            "numeric": [name for name in features if name not in categorical],
            **{name: params[name] for name in ("scale", "missing")},
        },
        "file_layout": layout | {name: params[name] for name in ("target", "named")},
        "fitted": {},
    }
    if not fitted:
        return state
    columns = list(zip(fitted["categories_"], fitted["fills_"], strict=True))
    count, width = len(columns), sum(len(levels or [0]) for levels, _ in columns)
    encoding = {
        "names": fitted["feature_names_in_"].tolist(),
        "kinds": ["category" if levels else "number" for levels, _ in columns],
        "scale": params["scale"],
        "takes_gaps": all(fill is not None for _, fill in columns),
        "is_sparse": count < 0.1 * width,
        "fills": np.array([0 if levels else fill or 0 for levels, fill in columns], np.float64),
        "offsets": fitted["offsets_"],
        "factors": fitted["factors_"],
        "has_gaps": np.zeros(count, bool),
        "has_words": np.zeros(count, bool),
        "calendars": [None] * count,
        "categories": [levels and _one_hot(levels, fill) for levels, fill in columns],
    }
    inputs = {name: fitted[name] for name in ("n_features_in_", "feature_names_in_")}
    return state | {"fitted": inputs | {"has_labels": True, "encoding": encoding}}


def _one_hot(levels: list[str], fill: str | None) -> State:
    return {
        "levels": levels,
        "slots": np.array([*range(len(levels)), -1 if fill is None else levels.index(fill), -1]),
        **dict.fromkeys(("has_pool", "has_gaps", "nan_is_gap"), False),
        "scores": np.empty((len(levels) + 2, 0)),
    }


def _split_sums(fitted: State, params: State) -> State:
    """Split format 1's one upper triangle of sums over the features, targets and a constant."""
    if "sums" not in fitted["state"]:
        return {}
    old = fitted["state"]["sums"]["moments"]
    width, upper = old["width"], np.triu(old["sums"])
    sums, kept = upper + np.triu(upper, 1).T, [*range(len(upper))[:width], len(upper) - 1]
    moments = {
        "feature_origin": old["origin"][:width],
        "target_origin": old["origin"][width:],
        "limit": 0.0,
        "sums": np.ascontiguousarray(np.tril(sums[np.ix_(kept, kept)])),
        "cross": np.ascontiguousarray(sums[kept, width:-1]),
        "squares": sums.diagonal()[width:-1].copy(),
        "far": np.empty((0, len(sums))),
    }
    return {"state": {"sums": fitted["state"]["sums"] | {"moments": moments}}}


def _posterior(fitted: State, params: State) -> State:
    """Gather a Gaussian process's arrays. An exact one has the form of one on inducing rows."""
    coef, factor, root, monomials = (fitted[key] for key in _OLD_POSTERIOR)
    if monomials is None:
        posterior = {"inducing": {"coef": coef, "factor": factor, "root": root}}
    else:
        posterior = {"monomials": {"monomials": monomials, "weights": coef, "factor": factor}}
    return {"posterior": posterior, "training": None, "has_own_noises": False}


# The entries that a format adds or replaces, made from the fitted state and the parameters.
_Changes: TypeAlias = dict[tuple[str, ...], Callable[[State, State], State]]
_FORMAT_2: _Changes = {
    ("KernelNeighborsClassifier", "KernelNeighborsRegressor"): lambda fitted, params: {
        "weights": np.ones(len(fitted["diagonal"]))
    },
    ("KernelPerceptron",): lambda fitted, params: {
        "bias": float(params["fit_intercept"]),
        "origin": None,
    },
    ("KernelPCA",): lambda fitted, params: {
        "weights": np.ones(len(fitted["means"])),
        "coef": None,
        "offsets": None,
    },
    ("ExplicitFeatures",): lambda fitted, params: {"origin": 0.0},
    ("SVC", "NuSVC"): lambda fitted, params: {"always_votes": len(fitted["probA_"]) > 0},
    ("GPRegressor",): lambda fitted, params: {"factor": None, "monomials": None},
    ("LowRankRidge",): _split_sums,
}
_FORMAT_4: _Changes = {("GPRegressor",): _posterior}

_OLD_MODULES = {"mercer._base": ["Derived"], "mercer._solvers.moments": ["Moments", "LinearModel"]}
_OLD_CLASSES = ("Moments", "LinearModel", "MapBasis", "LandmarkBasis", "_Unsolved")
_TUPLE_KEYS = {
    "LinearModel": ("coef", "intercept"),
    "_Unsolved": ("moments", "alphas", "intercept", "standardize"),
}
# Where an attribute has one of several classes, the state holds it under a name for its class.
_CHOICES = {
    "_basis": {"MapBasis": "outputs", "LandmarkBasis": "landmarks"},
    "_state": {"LinearModel": "model", "_Unsolved": "sums"},
}


def define_old_modules() -> None:
    """Give a module of placeholders to each old private module that no longer exists."""
    for name, classes in _OLD_MODULES.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({kind: type(kind, (Placeholder,), {}) for kind in classes})


def _old_state(name: str, value: Any) -> Any:
    """Return what format 1 holds for this attribute. It calls none of the object's methods."""
    kind = type(value).__name__
    if kind == "Derived":  # A cache was always pickled empty.
        return None
    if kind not in _OLD_CLASSES:
        return value
    parts = dict(zip(_TUPLE_KEYS[kind], value, strict=True)) if kind in _TUPLE_KEYS else vars(value)
    state = {
        key.removeprefix("_"): _old_state(key, part)
        for key, part in parts.items()
        if not key.startswith("_packed")
    }
    return {_CHOICES[name][kind]: state} if name in _CHOICES else state


def split_old_attributes(attributes: State, keys: Collection[str]) -> tuple[State, State]:
    """Return the fitted state of format 1 that has these keys, and the other attributes."""
    others = {name: value for name, value in attributes.items() if name != "_packed"}
    if "_primal_coef" in others:
        # Ridge's primal weights were valid only until the user replaced the dual ones.
        rows, coef = others.pop("_fitted", (None, None))
        if rows is not others["X_fit_"] or coef is not others["dual_coef_"]:
            others["_primal_coef"] = None
    names = {key: key if key.endswith("_") else f"_{key}" for key in keys}
    fitted = {key: _old_state(n, others.pop(n)) for key, n in names.items() if n in others}
    return fitted, others
