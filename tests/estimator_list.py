"""Every public estimator, found automatically, with settings that are quick on a few rows."""

from sklearn.base import BaseEstimator, is_classifier, is_regressor

import mercer
from saved_models import TARGETS

ESTIMATORS = [
    kind
    for kind in map(vars(mercer).get, mercer.__all__)
    if isinstance(kind, type) and issubclass(kind, BaseEstimator)
]

_SMALL = {"random_state": 0, "n_components": 6, "n_clusters": 3, "Cs": [1, 10]}


def small(kind):
    parameters = kind().get_params()
    return kind(**{name: value for name, value in _SMALL.items() if name in parameters})


# The other feature maps are formulas for particular kernels.
_FORMULAS = {"RandomFourierFeatures", "RBFSampler", "ExplicitFeatures", "PolynomialCountSketch"}
WITH_ANY_KERNEL = [kind for kind in ESTIMATORS if kind.__name__ not in _FORMULAS]


def with_kernel(kind, kernel):
    model = small(kind)
    parameters = model.get_params(deep=False)
    if "features" in parameters:
        return model.set_params(features=small(mercer.Nystroem).set_params(kernel=kernel))
    return model.set_params(
        **{"kernels": [kernel]} if "kernels" in parameters else {"kernel": kernel}
    )


def target_for(model):
    """It goes with the rows `saved_models.X`."""
    return TARGETS[
        "labels" if is_classifier(model) else "values" if is_regressor(model) else "none"
    ]
