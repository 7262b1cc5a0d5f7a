"""`mercer score` compares a model's predictions with a file's targets."""

import json
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss

from mercer._cli.data import NO_LABEL, describe_data, find_targets
from mercer._cli.libsvm_text import SparseFile
from mercer._cli.model_input import ModelInput, open_predictor, read_input
from mercer._cli.report import layout_of, print_report, quantiles_of
from mercer._cli.scorers import Answers, class_answers, named_score, rank_scores, scorer_names
from mercer._estimators.tasks import (
    CLASSIFICATION,
    OUTLIER_DETECTION,
    REGRESSION,
    labels_of,
    task_of,
)
from mercer._support.arrays import Floats, Indices
from mercer._support.warnings import warn
from mercer._support.wording import counted, listed
from mercer._tables.levels import UNSEEN, find_levels, places
from mercer._tables.names import find_name
from mercer._tables.numbers import looks_numeric
from mercer.io._reader.errors import FileError
from mercer.io._reader.table import Table

_LARGEST_PRINTED_MATRIX, _PRINTED_CONFUSIONS = 30, 10
_LARGEST_SQUARE_MATRIX = 1000
_TITLES = {"roc_auc": "AUC", "log_loss": "log loss", "pinball_loss": "pinball loss"}
_OUTLIER_LABELS = ["-1", "1"]


def run(options: Namespace) -> None:
    scorers = scorer_names(options.scoring or [])
    model = open_predictor(options)
    if (task := task_of(model)) is None:
        raise FileError(options.model, f"it holds a {type(model).__name__}, which has no score.")
    inputs = read_input(model, options)
    actual, rows = _read_targets(inputs, options.target, task)
    predicted = inputs.predictions()[rows]
    if quantiles := quantiles_of(model):
        scores = _score_quantiles(actual, predicted.reshape(len(actual), -1), quantiles)
        answers: Any = Answers(predicted)
    elif task == REGRESSION:
        if predicted.size != len(actual):
            raise FileError(options.model, "it predicts several targets, but score takes one.")
        scores = _score_numbers(actual, predicted := predicted.ravel())
        answers = Answers(predicted)
    else:
        scores, labels = {}, _OUTLIER_LABELS
        if task == CLASSIFICATION:
            labels = labels_of(model)
        else:
            scores, actual = {"outliers": float(np.mean(predicted < 0))}, _outlier_labels(actual)
            predicted = (predicted > 0).astype(np.int64)
        answers = class_answers(model, inputs.X, rows, predicted, len(labels))
        if actual is not None:
            actual, labels = _code_labels(labels, actual)
            scores |= _score_classes(labels, actual, predicted, len(answers.classes_))
            scores |= rank_scores(answers, actual)
    scores |= {name: named_score(name, answers, actual, task) for name in scorers}
    if options.json:
        counts = {"rows": len(predicted)}
        if len(predicted) < len(inputs.data):
            counts["rows_without_target"] = len(inputs.data) - len(predicted)
        print(json.dumps(counts | scores))
    else:
        _print_scores(describe_data(inputs.data), scores)


def _read_targets(inputs: ModelInput, given: str | None, task: str) -> tuple[Any, Any]:
    """Return the targets, and an index of the rows that have one."""
    data, every = inputs.data, slice(None)
    if isinstance(data, SparseFile):
        if task == OUTLIER_DETECTION and data.labels is None:
            return None, every
        return np.array(data.required_labels(), np.float64 if task == REGRESSION else object), every
    if (at := _find_target(inputs, data, given)) is None:
        if task == OUTLIER_DETECTION:
            return None, every
        name = getattr(layout_of(inputs.model), "target", None)
        problem = "it is unclear which column is" if name is None else f"there is no {name!r},"
        raise FileError(data.name, f"{problem} the target. Name its column with --target.")
    if task == REGRESSION:
        rows = find_targets(data, at, None)
        return data.numbers(at)[rows], rows
    labels = labels_of(inputs.model) if task == CLASSIFICATION else _OUTLIER_LABELS
    are_numbers = all(map(looks_numeric, labels))
    rows = find_targets(data, at, None if are_numbers else NO_LABEL - {*labels})
    return np.asarray(data.text(at))[rows], rows


def _find_target(inputs: ModelInput, table: Table, given: str | None) -> int | None:
    if given is not None:
        return table.choose_one("--target", given)
    if (layout := layout_of(inputs.model)) is None:
        found = [*{*range(len(table.names))} - {*inputs.used}]
    else:
        found = [] if layout.target is None else find_name(layout.target, inputs.names)
    return found[0] if len(found) == 1 else None


def _score_numbers(actual: Floats, predicted: Floats) -> dict[str, Any]:
    errors = predicted - actual
    # Unlike a sum of squares, `hypot` neither overflows nor underflows.
    error, spread = np.hypot.reduce([errors, actual - actual.mean()], axis=1, initial=0).tolist()
    r2 = 1 - (error / spread) * (error / spread) if np.ptp(actual) > 0 else None
    return {"rmse": error / len(actual) ** 0.5, "mae": float(np.abs(errors).mean()), "r2": r2}


def _score_quantiles(actual: Floats, predicted: Floats, quantiles: list[float]) -> dict[str, Any]:
    """Return the mean pinball loss, and the share of targets below each quantile."""
    columns = dict(zip(quantiles, predicted.T, strict=True))
    losses = [mean_pinball_loss(actual, values, alpha=each) for each, values in columns.items()]
    shares = {f"below_{each}": float(np.mean(actual <= values)) for each, values in columns.items()}
    return {"pinball_loss": float(np.mean(losses)), **shares}


def _code_labels(labels: list[str], cells: Any) -> tuple[Indices, list[str]]:
    """Return each cell's position among the labels, and the labels with any new ones after them."""
    actual = places(labels, cells)
    if (unseen := actual == UNSEEN).any():
        new = find_levels(cells[unseen])
        warn(
            f"The model does not know the label of {counted(unseen.sum(), 'row')}, and so gets it "
            f"wrong: {listed(new)}. It knows {listed(labels)}."
        )
        actual[unseen], labels = len(labels) + places(new, cells[unseen]), [*labels, *new]
    return actual, labels


def _score_classes(
    labels: list[str], actual: Indices, predicted: Indices, known: int
) -> dict[str, Any]:
    # An unknown label is never predicted, so its column is all zeros. Many would be a huge table.
    width = len(labels) if len(labels) <= _LARGEST_SQUARE_MATRIX else known
    matrix = np.zeros((len(labels), width), np.int64)
    np.add.at(matrix, (actual, predicted), 1)
    totals = matrix.sum(axis=1)
    right = np.bincount(actual[actual == predicted], minlength=len(labels))
    return {
        "accuracy": float(right.sum() / len(actual)),
        "balanced_accuracy": float(np.mean(right[totals > 0] / totals[totals > 0])),
        "labels": labels,
        "confusion_matrix": matrix.tolist(),
    }


def _outlier_labels(cells: Any) -> Any:
    if cells is not None and (places(_OUTLIER_LABELS, cells) < 0).any():
        warn("An accuracy needs labels of 1 (inlier) and -1 (outlier).")
        return None
    return cells


def _print_scores(read: str, scores: dict[str, Any]) -> None:
    report = {"read": read}
    for name, score in scores.items():
        if name in ("outliers", "accuracy", "balanced_accuracy") or name.startswith("below_"):
            report[name.replace("_", " ")] = f"{score:.2%}"
        elif not isinstance(score, list):
            report[_TITLES.get(name, name)] = "undefined" if score is None else f"{score:.6g}"
    print_report(report)
    if "labels" not in scores:
        return
    labels = scores["labels"]
    matrix = np.array(scores["confusion_matrix"])
    if len(labels) <= _LARGEST_PRINTED_MATRIX:
        table = pd.DataFrame(matrix, labels, labels).to_string()
        print(f"\nconfusion matrix (actual down, predicted across)\n{table}")
        return
    print("\nlargest confusions (--json has the whole confusion matrix)")
    mistakes = Counter({(i, j): matrix[i, j] for i, j in np.argwhere(matrix) if i != j})
    for (actual, predicted), count in mistakes.most_common(_PRINTED_CONFUSIONS):
        print(f"{count:>7,}  {labels[actual]} predicted as {labels[predicted]}")
