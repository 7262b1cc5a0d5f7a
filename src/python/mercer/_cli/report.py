"""Describe a model, for the reports of `fit` and `info`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from mercer._estimators.gp.regressor import GPRegressor
from mercer._estimators.tasks import (
    CLASSIFICATION,
    OUTLIER_DETECTION,
    REGRESSION,
    labels_of,
    task_of,
)
from mercer._support.wording import listed, shortened
from mercer._tables.auto.base import AutoModel
from mercer._tables.encoding import IDENTIFIER, LEFT_OUT
from mercer._tables.models import TableModel
from mercer._tables.names import FileLayout
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.string_encoder import StringEncoder
from mercer._tables.summary import describe_columns
from mercer._tables.table_encoder import TableEncoder
from mercer.kernels import Kernel

_PARAMETERS = ("quantile", "C", "nu", "epsilon", "alpha", "class_weight", "probability")
_MOST_LINES, _MOST_IMPORTANT = 50, 10
_INNER = ("best_estimator_", "regressor_")


def print_report(report: Mapping[str, str]) -> None:
    width = max(map(len, report)) + 2
    for name, text in report.items():
        print(f"{name:<{width}}" + text.replace("\n", "\n" + " " * width))


def quantiles_of(model: Any) -> list[float]:
    """Return the quantiles that the model predicts, if it predicts any."""
    return [float(each) for each in getattr(_innermost(model), "quantiles_", [])]


def layout_of(model: Any) -> FileLayout | None:
    """Return the columns of the table on which the command trained the model."""
    return getattr(getattr(model, "encoder_", None), "_layout", None)


def describe_model(model: Any) -> dict[str, str]:
    report = {}
    if task := task_of(model):
        report["task"] = task
    encoder = model.encoder_ if isinstance(model, TableModel) else None
    if (layout := layout_of(model)) and task != OUTLIER_DETECTION:
        report["target"] = f"column {layout.target!r}"
    if task == CLASSIFICATION and hasattr(model, "classes_"):
        report["classes"] = f"{len(model.classes_)}: {listed(labels_of(model))}"
    first = model[0] if isinstance(model, Pipeline) else model
    if isinstance(inner := _innermost(model), AutoModel) and hasattr(inner, "encoder_"):
        return report | _describe_encoder(inner.encoder_) | _describe_auto(inner)
    if encoder is not None:
        report |= _describe_encoder(encoder)
    elif isinstance(first, TableEncoder) and hasattr(first, "n_features_in_"):
        report |= _describe_encoder(first)
    elif hasattr(model, "feature_names_in_"):
        report["features"] = f"{model.n_features_in_:,}: {listed([*model.feature_names_in_])}"
    elif hasattr(model, "n_features_in_"):
        report["features"] = f"{model.n_features_in_:,}"
    if isinstance(model, Pipeline):
        report["steps"] = ", ".join(type(step).__name__ for _, step in model.steps)
    unit = model.unit_ if encoder is not None and task == REGRESSION else 1
    return report | _describe_estimator(inner, unit)


def _describe_encoder(encoder: TableEncoder | SparseEncoder | StringEncoder) -> dict[str, str]:
    if isinstance(encoder, StringEncoder):
        others = [name for name in encoder.header if name not in (encoder.name, encoder.target)]
        return {"strings": f"column {encoder.name!r}"} | (
            {"ignored": listed(others)} if others else {}
        )
    count = encoder.n_features_in_
    if isinstance(encoder, SparseEncoder):
        storage = ", kept sparse" if encoder.offsets_ is None else ""
        features = f"{count:,}, counted from {encoder.first_index}"
        return {"features": features, "scaling": encoder.scale + storage}
    encoding, layout = encoder._encoding, encoder._layout
    used = [encoding.names[at] for at in encoding.used]
    report = {"features": f"{len(used):,}: {listed(used)}"}
    groups: dict[str, list[str]] = {"encoded": [], "left out": []}
    for (kind, action), names in describe_columns(encoding).items():
        line = f"{listed(names)}: {action.removeprefix('left out, ')}"
        if kind == IDENTIFIER:
            line += " (see --numeric and --categorical)"
        groups["left out" if kind in LEFT_OUT else "encoded"].append(line)
    for title, lines in groups.items():
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = ["and more, which the encoder's summary() lists"]
        report |= {title: "\n".join(lines)} if lines else {}
    known = {*encoding.names, layout and layout.target}
    if layout and (ignored := [name for name in layout.header if name not in known]):
        report["ignored"] = listed(ignored)
    return report | {"scaling": encoding.scale}


def _describe_auto(model: AutoModel) -> dict[str, str]:
    report = {
        "model": type(model).__name__,
        "kernels": "\n".join(each.describe() for each in model._predictor.members)
        or "none predicts better than a constant",
        "expected": f"{model._loss_name} {model.loss_:.4g} on new rows, "
        f"against {model._constant_loss:.4g} for a constant",
    }
    shares, names = model.feature_importances_, model.encoder_._encoding.names
    order = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANT]
    lines = [f"{shares[at]:6.1%}  {shortened(names[at])}" for at in order if shares[at] > 0]
    return report | ({"importance": "\n".join(lines)} if lines else {})


def _innermost(model: Any) -> Any:
    if isinstance(model, Pipeline):
        return _innermost(model[-1])
    if isinstance(model, TableModel):
        return _innermost(model.estimator_)
    inner = [getattr(model, name) for name in _INNER if hasattr(model, name)]
    return _innermost(inner[0]) if inner else model


def _describe_estimator(estimator: Any, unit: float) -> dict[str, str]:
    if isinstance(estimator, Kernel):
        return {"kernel": _kernel_text(estimator)}
    values = {name: getattr(estimator, name, None) for name in _PARAMETERS}
    # A Gaussian process's alpha is no penalty, and has a value for each row.
    is_process = isinstance(estimator, GPRegressor)
    values["alpha"] = None if is_process else getattr(estimator, "alpha_", values["alpha"])
    if values["epsilon"] is not None:
        values["epsilon"] *= unit
    # Leave out the parameters that the class lacks, or that are switched off.
    shown = {name: x for name, x in values.items() if x is not None and x is not False}
    report = {"model": _call_text(type(estimator).__name__, shown)}
    features = getattr(estimator, "features_", estimator)
    if isinstance(kernel := getattr(features, "kernel_", getattr(features, "_kernel", 0)), Kernel):
        report["kernel"] = _kernel_text(kernel)
    if hasattr(estimator, "n_centres_"):
        report["centres"] = f"{estimator.n_centres_:,}"
        report["error"] = f"{estimator.error_:.2g} from the original, on held-out rows"
    elif hasattr(estimator, "support_"):
        report["support vectors"] = f"{len(estimator.support_):,}"
    elif hasattr(features, "components_"):
        report["landmarks"] = f"{features.components_.shape[0]:,}"
    elif hasattr(estimator, "X_fit_"):
        report["support vectors"] = f"{len(estimator.dual_coef_):,} (every row)"
    return report


def _kernel_text(kernel: Kernel) -> str:
    values = {name: x for name, x in kernel.get_params(deep=False).items() if x is not None}
    is_simple = all(isinstance(value, int | float) for value in values.values())
    return _call_text(type(kernel).__name__, values) if is_simple else repr(kernel)


def _call_text(name: str, values: Mapping[str, Any]) -> str:
    texts = [
        f"{key}={x:.6g}" if isinstance(x, float) else f"{key}={x}" for key, x in values.items()
    ]
    return f"{name}({', '.join(texts)})"
