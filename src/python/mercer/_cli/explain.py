"""`mercer explain` writes each column's part of each row's prediction."""

from argparse import Namespace
from typing import Any

import numpy as np

from mercer._cli.data import describe_data, warn_if_given
from mercer._cli.model_input import ModelInput, is_libsvm_model, read_input
from mercer._cli.predict import kept_columns, open_for_table, write_table
from mercer._cli.report import print_report, quantiles_of
from mercer._cli.writers import Column, require_capacity
from mercer._estimators.tasks import CLASSIFICATION, labels_of, task_of
from mercer._model import model_of
from mercer._support.arrays import Floats, column_names, take_rows
from mercer._support.progress import has_terminal
from mercer._support.warnings import warn
from mercer._support.wording import counted, shortened
from mercer.inspect import Attributions, attributions, gradients
from mercer.io._reader.errors import FileError
from mercer.io._reader.table import Table

_BACKGROUND_ROWS, _MOST_IMPORTANT = 100, 10
_METHODS = {
    "exact-product": "exact, from the kernel's product form",
    "exact-enumeration": "exact, from all coalitions of the columns",
    "permutation": "sampled permutations",
}


def run(options: Namespace) -> None:
    model = open_for_table(options, options.background or "-")
    inputs = read_input(model, options)
    if len(inputs.X.shape) != 2:
        raise FileError(
            options.model,
            "it reads each row as one string, so there are no columns to explain. In Python, "
            "mercer.inspect.influential_rows shows the training rows behind a prediction.",
        )
    output, kept = "probability" if options.proba else "auto", kept_columns(inputs.data, options)
    report = {"read": describe_data(inputs.data)}
    try:
        if options.gradients:
            unused = ["background", "background_rows", "permutations", "seed"]
            warn_if_given(options, unused, "with --gradients")
            values, columns = gradients(model, inputs.X, output=output), []
        else:
            found = _attributions(inputs, output, options, report)
            values, bases = found.values, np.broadcast_to(found.base_value, found.predictions.shape)
            columns = [
                Column(found.output, found.predictions.ravel()),
                Column("base", bases.ravel()),
            ]
    except TypeError as error:
        raise FileError(options.model, str(error)) from None

    names, parts = _names(inputs, values.shape[1], options), np.atleast_3d(values)
    # Most features of a LIBSVM file are in none of its rows.
    is_shown = parts.any(axis=(0, 2)) | isinstance(inputs.data, Table)
    prefix = "gradient" if options.gradients else "part"
    columns += [
        Column(f"{prefix}_{names[x]}", parts[:, x].ravel()) for x in np.flatnonzero(is_shown)
    ]
    before: list[Column] = []
    if values.ndim == 3:
        row, *kept, target = _line_for_each_target(model, output, kept, len(parts), parts.shape[2])
        before, columns = [row], [target, *columns]
    columns = [*_renamed(before, kept), *kept, *_renamed(columns, kept)]
    require_capacity(options.output, parts[:, 0].size, len(columns))
    write_table(columns, options)
    if options.output != "-":
        if not options.gradients:
            report["importance"] = _ranking(names, found.importances)
        print_report(report | {"wrote": f"{options.output}: {counted(parts[:, 0].size, 'line')}"})


def _attributions(
    inputs: ModelInput, output: str, options: Namespace, report: dict[str, str]
) -> Attributions:
    source, seed = inputs, options.seed or 0
    if options.background is not None:
        source = read_input(inputs.model, Namespace(**vars(options) | {"data": options.background}))
    elif len(inputs.data) == 1:
        problem = "it has one row, so there is nothing to compare it with. Pass --background."
        raise FileError(inputs.data.name, problem)
    count = min(options.background_rows or _BACKGROUND_ROWS, len(source.data))
    rows = np.sort(np.random.default_rng(seed).choice(len(source.data), count, replace=False))
    sampling = {} if options.permutations is None else {"n_permutations": options.permutations}
    found = attributions(
        inputs.model,
        inputs.X,
        take_rows(source.X, rows),
        output=output,
        random_state=seed,
        verbose=has_terminal(),
        **sampling,
    )
    report["background"] = f"{counted(count, 'row')} of {source.data.name}"
    report["method"] = _METHODS[found.method]
    if found.is_exact:
        warn_if_given(options, ["permutations"], "on exact values")
    else:
        report["method"] += f", with standard errors of up to {found.standard_errors.max():.2g}"
        if options.output == "-":  # There is no report then.
            warn(f"The parts are estimates from {report['method']}.")
    return found


def _names(inputs: ModelInput, count: int, options: Namespace) -> list[str]:
    """Return the name of each of the model's columns, or its index in a LIBSVM file."""
    if isinstance(inputs.data, Table):
        return column_names(inputs.X) or [inputs.names[at] for at in inputs.used]
    first = options.first_index
    if first is None:
        usual = 0 if is_libsvm_model(options.model) else inputs.data.first_index()
        first = getattr(getattr(inputs.model, "encoder_", None), "first_index", usual)
    return [str(first + at) for at in range(count)]


def _line_for_each_target(
    model: Any, output: str, kept: list[Column], rows: int, count: int
) -> list[Column]:
    """Return the columns that say which row and which target each line is about."""
    lines, places = np.divmod(np.arange(rows * count), count)
    columns = [Column("row", lines + 1)]
    for name, *forms in kept:
        values, texts = (None if each is None else each.take(lines) for each in forms)
        columns.append(Column(name, getattr(values, "array", values), texts))
    if task_of(model) != CLASSIFICATION:
        quantiles = np.array(quantiles_of(model))
        last = (
            Column("quantile", quantiles[places])
            if len(quantiles)
            else Column("target", places + 1)
        )
        return [*columns, last]
    labels = labels_of(model)
    if output != "probability" and getattr(model_of(model).link, "is_by_pair", False):
        labels = [f"{a} against {b}" for at, a in enumerate(labels) for b in labels[at + 1 :]]
    classes = np.array(labels, object)[places]
    return [*columns, Column("class", classes, classes)]


def _renamed(columns: list[Column], kept: list[Column]) -> list[Column]:
    """The data's own target is often named "class" or "target", as a column here may be."""
    taken = {each.name for each in kept}
    return [x._replace(name=f"explained_{x.name}") if x.name in taken else x for x in columns]


def _ranking(names: list[str], sizes: Floats) -> str:
    order = np.argsort(-sizes, kind="stable")[:_MOST_IMPORTANT]
    return "\n".join(f"{sizes[at]:<9.3g} {shortened(names[at])}" for at in order if sizes[at])
