"""What a model file holds of a `GPRegressor`."""

import numpy as np

from mercer._estimators.fields import (
    CACHE,
    FLAG,
    INPUTS,
    NUMBER,
    Centres,
    Count,
    Fields,
    FittedKernel,
    Integers,
    Maybe,
    OneOf,
    Reals,
    Record,
    Sizes,
    Sometimes,
    State,
    require,
)
from mercer._estimators.gp.training import TRAINING
from mercer._solvers.gp.conditioning import Conditioning
from mercer._solvers.gp.evidence import ExactPosterior
from mercer._solvers.gp.factor import GrowingFactor
from mercer._solvers.gp.posterior import InducingPosterior
from mercer._solvers.gp.vecchia import RidgePosterior, VecchiaPosterior
from mercer._solvers.gp.weight_space import MonomialPosterior

_COEF, _SQUARE = Reals("rows", "targets"), Maybe(Reals("rows", "rows"))
_FACTOR = Record(
    GrowingFactor,
    {"head": Reals("head", "head"), "tail": Reals(lambda n: n["rows"] - n["head"], "rows")},
)
_LANDMARK_SQUARE = Reals("landmarks", "landmarks")
CONDITIONED: Fields = {
    "conditioning": Record(
        Conditioning,
        {
            "landmarks": Integers("landmarks", below="rows"),
            "root": _LANDMARK_SQUARE,
            "precision": _LANDMARK_SQUARE,
            "diagonal": Reals("rows"),
            "noises": Reals("rows"),
        },
    ),
    "neighbours": Count("neighbours"),
}
_POSTERIOR = OneOf(
    exact=Record(
        ExactPosterior,
        {"coef": _COEF, "factor": _FACTOR, "noises": Reals("rows"), "jitter": NUMBER},
    ),
    ridge=Record(RidgePosterior, {**CONDITIONED, "coef": _COEF, "exponents": Reals(2)}),
    vecchia=Record(
        VecchiaPosterior, {**CONDITIONED, "targets": _COEF, "beta": Reals("landmarks", "targets")}
    ),
    inducing=Record(InducingPosterior, {"coef": _COEF, "factor": _SQUARE, "root": _SQUARE}),
    monomials=Record(
        MonomialPosterior,
        {
            "monomials": Integers("terms", "degree"),
            "weights": Reals("terms", "targets"),
            "factor": Reals("terms", "terms"),
        },
    ),
)

FIELDS: Fields = {
    **INPUTS,
    "kernel_": FittedKernel(),
    "noise_": NUMBER,
    "log_marginal_likelihood_value_": NUMBER,
    "is_likeliest": Sometimes(FLAG),
    "rows": Integers("rows", below="stored rows"),
    "centres": Centres("rows"),
    "posterior": _POSTERIOR,
    "training": Maybe(TRAINING),  # if it is there, the centres are its observations
    "has_own_noises": FLAG,
    "offset": Reals("targets"),
    "scale": Reals("targets"),
    "is_flat": FLAG,
    "packed": CACHE,
    "mean": CACHE,
}


def check_agreement(state: State, sizes: Sizes) -> None:
    [(kind, posterior)], training = state["posterior"].items(), state["training"]
    if kind == "monomials":
        largest = posterior["monomials"].max(initial=0)
        require(largest <= sizes["features"], "a monomial has an unknown feature")
    if kind == "inducing":
        has_variances = posterior["factor"] is not None or posterior["root"] is not None
        require(has_variances, "it has no variances")
        require(training is None, "its inducing rows are not its training rows")
    if kind in ("ridge", "vecchia"):
        require(sizes["neighbours"] <= sizes["rows"], "it has more neighbours than rows")
        require((posterior["conditioning"]["noises"] > 0).all(), "a row has no noise")
        require("stored rows" not in sizes, "its solver needs the rows")
    if training is not None:
        places, weights = training["places"], training["weights"]
        is_whole = len(np.unique(places[places >= 0])) == sizes["rows"] > 0
        require(is_whole, "its targets do not match its rows")
        is_paired = np.array_equal(np.sign(weights), places >= 0)
        is_counted = np.count_nonzero(places < 0) == sizes.get("unweighted rows", 0)
        require(is_paired and is_counted, "its weights do not match its rows")
