"""Models whose targets went through a curve, such as a logarithm, which the link must undo."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor

from mercer._estimators.links import Targets
from mercer._model import Model, inner_estimator, model_of
from mercer._support.arrays import Floats


@dataclass(kw_only=True)
class BentTargets(Targets):
    """The targets of `inner`, after the transformer's `inverse_transform`."""

    inner: Targets
    transformer: Any

    def columns(self, values: Floats) -> Floats:
        targets = self.transformer.inverse_transform(self.inner.columns(values))
        return np.asarray(targets, np.float64).reshape(values.shape)


def parts_of(model: Any) -> Model:
    """Do as `model_of` does, but take any transformer of the targets."""
    try:
        return model_of(model)
    except TypeError:
        if not hasattr(model, "fit") or (wrapped := inner_estimator(model)) is None:
            raise
    parts = parts_of(wrapped[1])
    link = parts.link
    if isinstance(model, TransformedTargetRegressor) and isinstance(link, Targets):
        link = BentTargets(model._training_dim == 1, inner=link, transformer=model.transformer_)
    return parts._replace(steps=[*wrapped[0], *parts.steps], link=link)
