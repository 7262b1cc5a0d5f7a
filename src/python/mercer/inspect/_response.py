"""The output of a model that is explained, as a function of the rows that its kernel reads."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from mercer._estimators.gp.latent import LatentClassifier
from mercer._estimators.links import Labels, Link, Quantiles, Targets
from mercer._estimators.svm.imported import widened
from mercer._estimators.svm.one_vs_one import Votes
from mercer._model import TransformedTargets, model_of, steps_of
from mercer._solvers.gp.chances import log_chances
from mercer._support.arrays import Floats, MatrixLike, Rows, check_rows
from mercer._support.parameters import check_choice
from mercer._tables.auto.base import AutoModel, narrowed_rows
from mercer._tables.auto.models import AutoClassifier

PREDICTION, DECISION, PROBABILITY = "prediction", "decision", "probability"
_METHODS = {PREDICTION: "predict", DECISION: "decision_function", PROBABILITY: "predict_proba"}
_WITHOUT_COLUMNS = "influential_rows explains its predictions by the training rows."


class Moments(NamedTuple):
    """The function behind a `GPClassifier`'s probabilities: its means, and then its variances."""

    process: LatentClassifier

    def __call__(self, X: Rows, threads: int) -> Floats:
        return np.hstack(self.process._moments(X, None))


class Response:
    """One output of a model: `link(function(rows))`, with a column for each of its `targets`."""

    def __init__(self, model: Any, output: str, **tables: MatrixLike) -> None:
        """The caller's `tables` must have columns, since those are what is explained."""
        self.parts = parts = model_of(model, any_targets=True)
        self.steps = steps_of(model)[:-1]  # They include an Auto model's own encoder.
        self.estimator, self.threads = parts.estimator, parts.threads
        self.output = _choose_output(model, parts.link, output)
        self.function: Any = parts.function
        if self.output == PROBABILITY and isinstance(self.estimator, LatentClassifier):
            self.function = Moments(self.estimator)
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError(
                f"A model with a precomputed kernel has no input columns. {_WITHOUT_COLUMNS}"
            )
        widths = [_width(X, name) for name, X in tables.items()]
        # A model from a LIBSVM file takes rows of any width, and pads them and itself with zeros.
        self._is_padded = getattr(self.estimator, "_takes_any_width", False) and not parts.steps
        if self._is_padded:
            centres = widened(self.estimator.support_vectors_, max(widths))
            self.function = self.estimator._function_on(centres)

    def checked(self, prepared: MatrixLike) -> Rows:
        """Return the function's rows for the result of the last of `steps`."""
        if isinstance(self.estimator, AutoModel):
            return narrowed_rows(prepared)
        if self._is_padded:
            return widened(check_rows(prepared, "X"), self.function.centres.shape[1])
        return self.estimator._function_rows(prepared)

    def __call__(self, rows: Rows) -> Floats:
        values = self.function(rows, self.threads)
        if isinstance(model := self.estimator, AutoClassifier) and self.output == PROBABILITY:
            return model._with_copies(rows, self.link(values))
        if isinstance(model, AutoModel) and self.output == PREDICTION and model._copies:
            copies, places = model._copies.find(rows)
            values[copies] = model._coding.encode(model._copies.means[places, 0])
        return self.link(values)

    def link(self, values: Floats) -> Floats:
        return self._answer(values).reshape(len(values), -1)

    def _answer(self, values: Floats) -> Floats:
        if isinstance(self.function, Moments):
            means, variances = np.hsplit(values, 2)
            return np.exp(log_chances(means, variances, self.estimator.temperature_))
        return np.asarray(getattr(self.parts.link, _METHODS[self.output])(values))

    @property
    def scale(self) -> float | None:
        """The factor on the function, if the link only scales and shifts each of its outputs."""
        link = self.parts.link
        if isinstance(link, TransformedTargets):
            return None
        if isinstance(link, Targets):
            is_sorted = isinstance(link, Quantiles) and len(link.quantiles) > 1
            return None if is_sorted or link.floor > -np.inf else link.scale
        has_votes = isinstance(link, Votes) and len(link.classes) != 2 and not link.is_by_pair
        return None if has_votes or self.output == PROBABILITY else 1.0

    def targets(self, count: int) -> Sequence[Any] | None:
        """Return what each of the output's columns stands for, or None if it has no such axis."""
        link = self.parts.link
        if isinstance(link, Targets):
            names = link.quantiles.tolist() if isinstance(link, Quantiles) else [*range(count)]
            return None if link.is_flat else names
        if count == 1 or not isinstance(link, Labels):
            return None
        classes = link.classes.tolist()
        if isinstance(link, Votes) and link.is_by_pair and self.output == DECISION:
            return [(a, b) for at, a in enumerate(classes) for b in classes[at + 1 :]]
        return list(classes)


def _choose_output(model: Any, link: Link, output: str) -> str:
    if isinstance(link, Targets):
        known = [PREDICTION]
    elif not hasattr(model, "predict_proba"):
        known = [DECISION]
    else:
        has_decisions = hasattr(model, "decision_function")
        known = [DECISION, PROBABILITY] if has_decisions else [PROBABILITY, DECISION]
    if check_choice("output", output, ("auto", *_METHODS)) == "auto":
        return known[0]
    if output not in known:
        reason = "A label is not a number" if output == PREDICTION else f"It has no {output}"
        choices = " or ".join(f'"{each}"' for each in known)
        raise ValueError(
            f"The {output} of this {type(model).__name__} cannot be explained. {reason}. Set "
            f"output to {choices}."
        )
    return output


def _width(X: MatrixLike, name: str) -> int:
    shape = np.shape(X) if hasattr(X, "shape") else np.array(X, object).shape
    if len(shape) == 2:
        return int(shape[1])
    if not shape:
        raise TypeError(f"{name} must be an array or a data frame; got {X!r:.80}.")
    problem = f"{name} must have rows and columns, but its shape is {shape}."
    if all(isinstance(x, str | bytes) or np.ndim(x) for x in islice(X, 100)):
        raise ValueError(f"{problem} For whole strings or series, {_WITHOUT_COLUMNS}")
    raise ValueError(f"{problem} Pass one row as a table with one row, such as X[:1].")
