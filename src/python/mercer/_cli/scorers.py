"""Apply scikit-learn's metrics to the answers that a model has already given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from mercer._support.arrays import Floats, Indices
from mercer._support.wording import listed

_USUAL_SCORERS = ["f1_macro", "neg_mean_absolute_error"]


@dataclass(eq=False, repr=False)
class Answers(BaseEstimator):
    """It stands in for the model, and answers for the rows that have a target."""

    predicted: Any

    def predict(self, X: None) -> Any:
        return self.predicted


@dataclass(eq=False, repr=False)
class ClassAnswers(ClassifierMixin, Answers):
    """Its classes are numbered from 0, so that a label's spelling makes no difference."""

    classes_: Indices
    values: Floats | None
    probabilities: Floats | None

    @available_if(lambda self: self.values is not None)
    def decision_function(self, X: None) -> Any:
        return self.values

    @available_if(lambda self: self.probabilities is not None)
    def predict_proba(self, X: None) -> Any:
        return self.probabilities


def class_answers(model: Any, X: Any, rows: Any, predicted: Indices, count: int) -> ClassAnswers:
    probabilities = model.predict_proba(X)[rows] if hasattr(model, "predict_proba") else None
    shapes = [x for key, x in model.get_params().items() if key.endswith("decision_function_shape")]
    has_values = hasattr(model, "decision_function") and (count == 2 or "ovo" not in shapes)
    values = model.decision_function(X)[rows] if has_values else None
    return ClassAnswers(predicted, np.arange(count), values, probabilities)


def rank_scores(answers: ClassAnswers, actual: Indices) -> dict[str, float]:
    """Return the AUC and the log loss, where they apply. An unknown label has neither."""
    count, present, scores = len(answers.classes_), np.unique(actual), {}
    if present[-1] >= count:
        return {}
    # scikit-learn's roc_auc prefers the decision function, and its roc_auc_ovr the probabilities.
    values = answers.values
    if values is None or (count > 2 and answers.probabilities is not None):
        values = answers.probabilities
    if len(present) > 1 and values is not None:
        columns = {1: values} if values.ndim == 1 else {code: values[:, code] for code in present}
        areas = [metrics.roc_auc_score(actual == code, each) for code, each in columns.items()]
        scores["roc_auc"] = float(np.mean(areas))
    if answers.probabilities is not None and count > 1:
        loss = metrics.log_loss(actual, answers.probabilities, labels=answers.classes_)
        scores["log_loss"] = float(loss)
    return scores


def scorer_names(given: Sequence[str]) -> list[str]:
    names = [name.strip() for each in given for name in each.split(",")]
    known = metrics.get_scorer_names()
    for name in names:
        if name not in known:
            close = get_close_matches(name, known, cutoff=0.5) or _USUAL_SCORERS
            raise ValueError(
                f"--scoring {name!r} is not a scorer of scikit-learn. Try {listed(close)}."
            )
    return names


def named_score(name: str, answers: Answers, actual: Any, task: str) -> float | None:
    if actual is None:
        raise ValueError("--scoring needs a --target with 1 for an inlier and -1 for an outlier.")
    if isinstance(answers, ClassAnswers) and re.search("r2|variance|error|deviance", name):
        raise ValueError(f"--scoring {name} does not suit this {task}: it compares numbers.")
    try:
        score = float(metrics.get_scorer(name)(answers, None, actual))
    except (AttributeError, ValueError) as error:
        reason = str(error).partition(". ")[0].rstrip(".")
        if isinstance(error, AttributeError):
            reason = "it needs a classifier fitted with --probability"
        raise ValueError(f"--scoring {name} does not suit this {task}: {reason}.") from None
    return score if np.isfinite(score) else None
