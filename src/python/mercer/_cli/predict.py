"""`mercer predict` writes a model's prediction for each row, as CSV."""

import bz2
import gzip
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mercer._cli.data import describe_data
from mercer._cli.model_input import open_predictor, read_input
from mercer._cli.numbers import looks_numeric
from mercer._cli.output import require_writable
from mercer._cli.report import labels_of, print_report, task_of
from mercer._cli.source import FileError
from mercer._cli.table import Table
from mercer._cli.training_set import CLASSIFICATION
from mercer._support.files import replacing
from mercer._tables.levels import ZERO_PADDED
from mercer._tables.names import counted, listed

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.compress, ".bz2": bz2.compress}
_FORMULA = re.compile(r"[=@]|[+-].*[^+-]", re.DOTALL)
# A spreadsheet converts dates, times, padded codes, exponents, and numbers of over 15 digits.
_CONVERTED = re.compile(
    rf"\d+([-/:]\d+)+|{ZERO_PADDED.pattern}\d*|\d+e\d+|\d{{16,}}"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[- ]?\d+",
    re.IGNORECASE,
)


def run(options: Namespace) -> None:
    if options.output != "-":
        require_writable(options.output, options.data, options.model)
    model = open_predictor(options)
    if options.proba and not hasattr(model, "predict_proba"):
        raise FileError(options.model, "--proba needs a classifier fitted with --probability.")
    inputs = read_input(model, options)
    data, columns = inputs.data, []
    if isinstance(data, Table):
        for at in data.choose("--keep", options.keep or []):
            columns.append(_texts([data.names[at], *data.text(at)], options.escape))

    predictions = inputs.predictions()
    if task_of(model) == CLASSIFICATION:
        labels = np.array(_texts(labels_of(model), options.escape), dtype=object)
        columns.append(["prediction", *labels[predictions]])
        _warn_of_conversions(labels_of(model), options)
    elif predictions.ndim == 1:
        columns.append(_numbers("prediction", predictions))
    else:
        columns += [_numbers(f"prediction_{at}", each) for at, each in enumerate(predictions.T, 1)]
    if options.proba:
        names = _texts([f"probability_{label}" for label in labels_of(model)], options.escape)
        columns += map(_numbers, names, model.predict_proba(inputs.X).T)

    _write(columns, options.output)
    if options.output != "-":
        written = f"{options.output}: {counted(len(data), 'prediction')}"
        print_report({"read": describe_data(data), "wrote": written})


def _numbers(name: str, values: Any) -> list[str]:
    return [name, *map(repr, values.tolist())]


def _texts(cells: list[str], escape: str) -> list[str]:
    fields = {cell: _field(cell, escape) for cell in set(cells)}
    return [fields[cell] for cell in cells]


def _field(cell: str, escape: str) -> str:
    """Return the cell as CSV. The csv module cannot force quotes on chosen cells only."""
    is_convertible = bool(_CONVERTED.fullmatch(cell))
    if escape != "none" and _FORMULA.match(cell) and not looks_numeric(cell):
        cell = f"'{cell}"
    elif escape == "all" and (is_convertible or cell.startswith("+")):
        cell = '="{}"'.format(cell.replace('"', '""'))
    if re.search(r'[",;\t\n]', cell) or (is_convertible and not looks_numeric(cell)):
        return '"{}"'.format(cell.replace('"', '""'))
    return cell


def _warn_of_conversions(labels: list[str], options: Namespace) -> None:
    convertible = [label for label in labels if _CONVERTED.fullmatch(label)]
    if convertible and options.escape == "formulas" and options.output != "-":
        warnings.warn(
            f"A spreadsheet may turn {listed(convertible)} into numbers or dates. --escape all "
            "keeps them as text there.",
            stacklevel=2,
        )


def _write(columns: list[list[str]], path: str) -> None:
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    separator = "\t" if ".tsv" in suffixes else ","
    text = "".join(f"{separator.join(row)}\n" for row in zip(*columns, strict=True))
    if path == "-":
        if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")
        sys.stdout.write(text)
        return
    # Without the byte-order mark, Excel reads the file in the local code page.
    content = text.encode("utf-8" if text.isascii() else "utf-8-sig")
    with replacing(path) as stream:
        stream.write(_COMPRESSORS.get(Path(path).suffix.lower(), bytes)(content))
