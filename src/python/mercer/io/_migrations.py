"""From the fitted state of format 1 to that of format 2, with the same predictions."""

from collections.abc import Callable

import numpy as np

from mercer._estimators.features.polynomial import ExplicitFeatures
from mercer._estimators.fields import State
from mercer._estimators.gp.regressor import GPRegressor
from mercer._estimators.low_rank.ridge import LowRankRidge
from mercer._estimators.neighbors import KernelNeighborsClassifier, KernelNeighborsRegressor
from mercer._estimators.pca import KernelPCA
from mercer._estimators.perceptron import KernelPerceptron
from mercer._estimators.svm.one_vs_one import OneVsOne


def _equal_weights(fitted: State, params: State) -> State:
    return {"weights": np.ones(len(fitted["diagonal"]))}


# The private attributes that format 2 adds, from the fitted state and the parameters.
_ADDED: dict[type, Callable[[State, State], State]] = {
    KernelNeighborsClassifier: _equal_weights,
    KernelNeighborsRegressor: _equal_weights,
    KernelPerceptron: lambda fitted, params: {
        "bias": float(params["fit_intercept"]),
        "origin": None,
    },
    KernelPCA: lambda fitted, params: {
        "weights": np.ones(len(fitted["means"])),
        "coef": None,
        "offsets": None,
    },
    ExplicitFeatures: lambda fitted, params: {"origin": 0.0},
    OneVsOne: lambda fitted, params: {"always_votes": len(fitted["probA_"]) > 0},
    GPRegressor: lambda fitted, params: {"factor": None, "monomials": None},
}


def added_fields(kind: type, fitted: State, params: State) -> State:
    """Return what a fitted estimator of this class, or of a subclass, lacks in format 1."""
    additions = (_ADDED[base] for base in kind.__mro__ if base in _ADDED)
    return next((add(fitted, params) for add in additions), {})


def split_moments(old: State) -> State:
    """Format 1 has one upper triangle of sums, over the features, the targets and a constant."""
    width, upper = old["width"], np.triu(old["sums"])
    sums, kept = upper + np.triu(upper, 1).T, [*range(len(upper))[:width], len(upper) - 1]
    return {
        "feature_origin": old["origin"][:width],
        "target_origin": old["origin"][width:],
        "limit": 0.0,
        "sums": np.ascontiguousarray(np.tril(sums[np.ix_(kept, kept)])),
        "cross": np.ascontiguousarray(sums[kept, width:-1]),
        "squares": sums.diagonal()[width:-1].copy(),
        "far": np.empty((0, len(sums))),
    }


def migrated(kind: type, state: State, version: int) -> State:
    """Return an object's state in the present format."""
    if version > 1 or not state.get("fitted"):
        return state
    fitted = state["fitted"] | added_fields(kind, state["fitted"], state["params"])
    if kind is LowRankRidge and (sums := fitted["state"].get("sums")):
        fitted["state"] = {"sums": sums | {"moments": split_moments(sums["moments"])}}
    return state | {"fitted": fitted}
