"""`mercer score` compares a model's predictions with a file's targets."""

import json
import warnings
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from mercer._cli.data import describe_data
from mercer._cli.libsvm_text import SparseFile
from mercer._cli.model_input import ModelInput, open_predictor, read_input
from mercer._cli.report import labels_of, layout_of, print_report, task_of
from mercer._cli.source import FileError
from mercer._cli.table import Table
from mercer._cli.training_set import CLASSIFICATION, OUTLIER_DETECTION, REGRESSION
from mercer._support.arrays import Floats, Indices
from mercer._tables.levels import UNSEEN, find_levels, places
from mercer._tables.names import counted, find_name, listed

_LARGEST_PRINTED_MATRIX, _PRINTED_CONFUSIONS = 30, 10
_LARGEST_SQUARE_MATRIX = 1000
_OUTLIER_LABELS = ["-1", "1"]
_NO_TARGET = "Complete or remove the row."


def run(options: Namespace) -> None:
    model = open_predictor(options)
    if (task := task_of(model)) is None:
        raise FileError(options.model, f"it holds a {type(model).__name__}, which has no score.")
    inputs = read_input(model, options)
    actual = _read_targets(inputs, options.target, task)
    predicted = inputs.predictions()
    if task == REGRESSION:
        if predicted.size != len(actual):
            raise FileError(options.model, "it predicts several targets, but score takes one.")
        scores = _score_numbers(actual, predicted.ravel())
    elif task == CLASSIFICATION:
        scores = _score_classes(labels_of(model), actual, predicted)
    else:
        scores = _score_outliers(actual, predicted)
    if options.json:
        print(json.dumps({"rows": len(predicted), **scores}))
    else:
        _print_scores(describe_data(inputs.data), scores)


def _read_targets(inputs: ModelInput, given: str | None, task: str) -> Any:
    data = inputs.data
    if isinstance(data, SparseFile):
        if task == OUTLIER_DETECTION and data.labels is None:
            return None
        return np.array(data.required_labels(), np.float64 if task == REGRESSION else object)
    if (at := _find_target(inputs, data, given)) is None:
        if task == OUTLIER_DETECTION:
            return None
        name = getattr(layout_of(inputs.model), "target", None)
        problem = "it is unclear which column is" if name is None else f"there is no {name!r},"
        raise FileError(data.name, f"{problem} the target. Name its column with --target.")
    values = data.numbers(at) if task == REGRESSION else data.text(at)
    data.require_complete(at, values, _NO_TARGET)
    return np.asarray(values)


def _find_target(inputs: ModelInput, table: Table, given: str | None) -> int | None:
    if given is not None:
        return table.choose_one("--target", given)
    if (layout := layout_of(inputs.model)) is None:
        found = [at for at in range(len(table.names)) if at not in inputs.used]
    else:
        found = [] if layout.target is None else find_name(layout.target, inputs.names)
    return found[0] if len(found) == 1 else None


def _score_numbers(actual: Floats, predicted: Floats) -> dict[str, Any]:
    errors = predicted - actual
    squared = float(np.mean(errors**2))
    r2 = float(1 - squared / actual.var()) if np.ptp(actual) > 0 else None
    return {"rmse": squared**0.5, "mae": float(np.abs(errors).mean()), "r2": r2}


def _score_classes(labels: list[str], cells: Any, predicted: Indices) -> dict[str, Any]:
    actual, known = places(labels, cells), len(labels)
    if (unseen := actual == UNSEEN).any():
        new = find_levels(cells[unseen])
        warnings.warn(
            f"The model does not know the label of {counted(unseen.sum(), 'row')}, and so gets it "
            f"wrong: {listed(new)}. It knows {listed(labels)}.",
            stacklevel=2,
        )
        actual[unseen], labels = len(labels) + places(new, cells[unseen]), [*labels, *new]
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


def _score_outliers(cells: Any, predicted: Indices) -> dict[str, Any]:
    scores = {"outliers": float(np.mean(predicted < 0))}
    if cells is None:
        return scores
    if (places(_OUTLIER_LABELS, cells) < 0).any():
        warnings.warn("An accuracy needs labels of 1 (inlier) and -1 (outlier).", stacklevel=2)
        return scores
    return scores | _score_classes(_OUTLIER_LABELS, cells, (predicted > 0).astype(np.int64))


def _print_scores(read: str, scores: dict[str, Any]) -> None:
    report = {"read": read}
    for name in ("outliers", "accuracy", "balanced_accuracy"):
        if name in scores:
            report[name.replace("_", " ")] = f"{scores[name]:.2%}"
    for name in ("rmse", "mae", "r2"):
        if name in scores:
            report[name] = "undefined" if scores[name] is None else f"{scores[name]:.6g}"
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
