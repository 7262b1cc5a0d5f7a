"""Every public estimator, found automatically, with settings that are quick on a few rows."""

import mercer
from saved_models import ESTIMATORS, TARGETS, target_name

_SMALL = {"random_state": 0, "n_components": 6, "n_clusters": 3, "Cs": [1, 10]}


def with_settings(model, settings):
    """Set those of the parameters that the model has."""
    return model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})


def small(kind):
    return with_settings(kind(), _SMALL)


# These feature maps are formulas for particular kernels.
_FORMULAS = {"RandomFourierFeatures", "ExplicitFeatures"}
WITH_ANY_KERNEL = [
    kind
    for kind in ESTIMATORS
    if kind.__name__ not in _FORMULAS
    and kind().get_params().keys() & {"kernel", "kernels", "features"}
]


def with_kernel(kind, kernel):
    model = small(kind)
    parameters = model.get_params(deep=False)
    if "features" in parameters:
        return model.set_params(features=small(mercer.Nystroem).set_params(kernel=kernel))
    return model.set_params(
        **{"kernels": [kernel]} if "kernels" in parameters else {"kernel": kernel}
    )


def target_for(model):
    """Return a target for the rows `saved_models.X`."""
    return TARGETS[target_name(model)]
