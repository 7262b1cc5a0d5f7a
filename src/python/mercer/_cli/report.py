"""Describe a model, for the reports of `fit` and `info`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mercer._estimators.summary import describe_model
from mercer._model import inner_estimator
from mercer._support.summary import Summary
from mercer._support.wording import shortened
from mercer._tables.auto.base import AutoModel
from mercer._tables.names import FileLayout

_MOST_IMPORTANT = 10


def print_report(report: Mapping[str, str]) -> None:
    print(Summary._of(report.items()))


def quantiles_of(model: Any) -> list[float]:
    """Return the quantiles that the model predicts, if it predicts any."""
    return [float(each) for each in getattr(_innermost(model), "quantiles_", [])]


def layout_of(model: Any) -> FileLayout | None:
    """Return the columns of the table on which the command trained the model."""
    return getattr(getattr(model, "encoder_", None), "_layout", None)


def model_report(model: Any) -> dict[str, str]:
    """Return the facts of the model's summary, and an Auto model's most important columns."""
    report, auto = describe_model(model), _innermost(model)
    if isinstance(auto, AutoModel) and hasattr(auto, "encoder_"):
        shares, names = auto.feature_importances_, auto.encoder_._encoding.names
        order = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANT]
        lines = [f"{shares[at]:6.1%}  {shortened(names[at])}" for at in order if shares[at] > 0]
        report |= {"importance": "\n".join(lines)} if lines else {}
    return report


def _innermost(model: Any) -> Any:
    while parts := inner_estimator(model):
        model = parts[1]
    return model
