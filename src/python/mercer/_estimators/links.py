"""Links, which turn the values of a fitted function into a model's answers.

A link is plain data. It has the prediction methods of its estimator, under the same names, but they
take the function's values, with a column for each output. `svm/one_vs_one.py` has one more link.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer._solvers.newton.losses import log_probabilities
from mercer._support.arrays import Floats, Indices
from mercer._support.parameters import Message, check_level


@dataclass
class Link:
    def predict(self, values: Floats) -> NDArray[Any]:
        raise NotImplementedError


@dataclass
class Targets(Link):
    """Each output predicts a target, as scale · value + offset, but not below the floor."""

    is_flat: bool = True  # whether there is one target, and no axis for it
    scale: float = 1.0
    offset: float = 0.0
    floor: float = -np.inf

    def predict(self, values: Floats) -> Floats:
        targets = self.columns(values)
        return targets[:, 0] if self.is_flat else targets

    def columns(self, values: Floats) -> Floats:
        if (self.scale, self.offset) != (1, 0):
            values = (values + self.offset / self.scale) * self.scale  # No term overflows alone.
        return values if self.floor == -np.inf else np.maximum(values, self.floor)


@dataclass(kw_only=True)
class Quantiles(Targets):
    """Each output predicts a quantile. A row's values are sorted, so that they never cross."""

    quantiles: Floats

    @property
    def ranks(self) -> Indices:
        """Each quantile's place among a row's sorted values."""
        return self.quantiles.argsort().argsort()

    def columns(self, values: Floats) -> Floats:
        if np.shape(self.quantiles) != values.shape[1:]:
            raise ValueError(f"quantiles_ does not match the model's {values.shape[1]} functions.")
        return super().columns(np.sort(values, axis=1)[:, self.ranks])

    def predict_interval(self, values: Floats, level: float = 0.9) -> Floats:
        return self.columns(values)[:, self.ends(level)]

    def ends(self, level: float) -> Indices:
        """Return the two columns that are the ends of the central interval at this level."""
        ends = 0.5 + check_level("level", level) * np.array([-0.5, 0.5])
        distances = np.abs(self.quantiles[:, None] - ends)
        if distances.min(axis=0).max() > 1e-9:
            fitted = ", ".join(f"{each:g}" for each in self.quantiles)
            problem = (
                f"An interval of {level:g} needs the quantiles {ends[0]:g} and {ends[1]:g}, but "
                f"the model has {fitted}."
            )
            raise ValueError(Message(problem, quantile="fit it with both in {}"))
        return np.asarray(distances.argmin(axis=0))


@dataclass
class Inliers(Link):
    """The one output is negative for an outlier."""

    offset: float

    def decision_function(self, values: Floats) -> Floats:
        return values[:, 0]

    def score_samples(self, values: Floats) -> Floats:
        return values[:, 0] + self.offset

    def predict(self, values: Floats) -> Indices:
        return np.where(values[:, 0] < 0, -1, 1)


@dataclass
class Labels(Link):
    """The base of the classifiers' links."""

    classes: NDArray[Any]

    def predict(self, values: Floats) -> NDArray[Any]:
        return np.asarray(self.classes[self.places(values)])

    def places(self, values: Floats) -> Indices:
        """Return each row's predicted class, as an index into `classes`."""
        raise NotImplementedError


@dataclass
class Highest(Labels):
    """Each output scores a class. A single output is positive for the second of two classes."""

    def decision_function(self, values: Floats) -> Floats:
        return values[:, 0] if values.shape[1] == 1 else values

    def places(self, values: Floats) -> Indices:
        if values.shape[1] == 1:
            return (values[:, 0] > 0).astype(np.int64)
        return np.asarray(values.argmax(axis=1))


@dataclass
class Softmax(Highest):
    """The scores are logits, so a single output is the log odds of the second class."""

    def predict_proba(self, values: Floats) -> Floats:
        return np.exp(log_probabilities(values))

    def predict_log_proba(self, values: Floats) -> Floats:
        return log_probabilities(values)
