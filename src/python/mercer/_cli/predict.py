"""`mercer predict` writes a model's prediction for each row."""

from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from mercer._cli.data import Data, describe_data, warn_if_given
from mercer._cli.model_input import open_predictor, read_input
from mercer._cli.output import require_writable
from mercer._cli.report import print_report, quantiles_of
from mercer._cli.writers import CONVERTED, Column, is_typed, require_capacity, write_columns
from mercer._estimators.tasks import CLASSIFICATION, labels_of, task_of
from mercer._support.warnings import warn
from mercer._support.wording import counted, listed
from mercer.io._reader.errors import FileError
from mercer.io._reader.table import Table


def run(options: Namespace) -> None:
    model = open_for_table(options)
    if options.interval and not hasattr(_last_step(model), "predict_interval"):
        problem = "--interval needs a regressor fitted with --model auto, gp or quantile."
        if hasattr(model, "n_centres_"):
            problem += " Of those, only quantile keeps its intervals when it is compressed."
        raise FileError(options.model, problem)
    inputs = read_input(model, options)
    data, columns = inputs.data, kept_columns(inputs.data, options)
    names = [f"probability_{label}" for label in labels_of(model)] if options.proba else []
    width = len(columns) + 1 + len(names) + 2 * bool(options.interval)
    require_capacity(options.output, len(data), width)

    predictions = inputs.predictions()
    if task_of(model) == CLASSIFICATION:
        labels = np.array(labels_of(model), object)
        columns.append(
            Column("prediction", _typed(model, labels)[predictions], labels[predictions])
        )
        _warn_of_conversions(labels_of(model), options)
    elif predictions.ndim == 1:
        columns.append(Column("prediction", predictions))
    elif quantiles := quantiles_of(model):
        columns += map(Column, (f"quantile_{each}" for each in quantiles), predictions.T)
    else:
        columns += [Column(f"prediction_{at}", each) for at, each in enumerate(predictions.T, 1)]
    if options.proba:
        columns += map(Column, names, model.predict_proba(inputs.X).T)
    if options.interval:
        columns += _interval_columns(model, inputs.X, options.interval)

    write_table(columns, options)
    if options.output != "-":
        written = f"{options.output}: {counted(len(data), 'prediction')}"
        print_report({"read": describe_data(data), "wrote": written})


def open_for_table(options: Namespace, *other_inputs: str) -> Any:
    """Check that a table can be written to -o, and then return the model."""
    if options.output != "-":
        require_writable(options.output, options.data, options.model, *other_inputs)
    require_capacity(options.output, 1, 1)
    model = open_predictor(options, with_probabilities=bool(options.proba))
    if options.proba and not hasattr(model, "predict_proba"):
        raise FileError(options.model, "--proba needs a classifier fitted with --probability.")
    return model


def write_table(columns: list[Column], options: Namespace) -> None:
    if is_typed(options.output):
        warn_if_given(options, ["escape"], "on a format that keeps text as text")
    write_columns(columns, options.output, options.escape or "formulas")


def kept_columns(data: Data, options: Namespace) -> list[Column]:
    if not isinstance(data, Table):
        return []
    is_exact = is_typed(options.output)
    return [
        Column(data.names[at], data.exact_column(at) if is_exact else None, data.text(at))
        for at in data.choose("--keep", options.keep or [])
    ]


def _last_step(model: Any) -> Any:
    return _last_step(model[-1]) if isinstance(model, Pipeline) else model


def _interval_columns(model: Any, X: Any, level: float) -> list[Column]:
    """Return the two ends for each target. A pipeline does not pass on `predict_interval`."""
    if isinstance(model, Pipeline):
        return _interval_columns(model[-1], model[:-1].transform(X) if len(model) > 1 else X, level)
    ends = model.predict_interval(X, level)
    suffixes = [""] if ends.ndim == 2 else [f"_{at + 1}" for at in range(ends.shape[1])]
    names = [end + suffix for suffix in suffixes for end in ("lower", "upper")]
    return [*map(Column, names, ends.reshape(len(ends), -1).T)]


def _typed(model: Any, labels: Any) -> Any:
    """Return the classes as numbers or flags if that keeps their spelling, and else as text."""
    classes = np.asarray(model.classes_)
    spellings = ({str(x).lower(), f"{x}.0", str(x).removesuffix(".0")} for x in classes.tolist())
    is_kept = all(label.lower() in each for label, each in zip(labels, spellings, strict=True))
    return classes if is_kept and classes.dtype.kind in "biuf" else labels


def _warn_of_conversions(labels: list[str], options: Namespace) -> None:
    convertible = [label for label in labels if CONVERTED.fullmatch(label)]
    is_text_file = options.output != "-" and not is_typed(options.output)
    if convertible and is_text_file and options.escape in (None, "formulas"):
        warn(
            f"A spreadsheet may turn {listed(convertible)} into numbers or dates. --escape all "
            "keeps them as text there."
        )
