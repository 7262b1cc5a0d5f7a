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


def target_for(model):
    """It goes with the rows `saved_models.X`."""
    return TARGETS[
        "labels" if is_classifier(model) else "values" if is_regressor(model) else "none"
    ]
