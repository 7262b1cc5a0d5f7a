"""Open a model, and read a file in the form that the model takes, for `predict` and `score`."""

from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mercer._cli.data import Data, day_order, read_data
from mercer._cli.libsvm_text import SparseFile
from mercer._cli.report import layout_of
from mercer._cli.strings import read_strings
from mercer._cli.threads import set_threads
from mercer._estimators.base import RowEstimator
from mercer._estimators.tasks import CLASSIFICATION, task_of
from mercer._model import inner_estimator
from mercer._support.readings import Reading, reads_whole_sequences
from mercer._support.warnings import warn
from mercer._support.wording import counted
from mercer._tables.dates import has_order, parse_date
from mercer._tables.encoding import LEFT_OUT, Encoding
from mercer._tables.levels import NAN_WORDS
from mercer._tables.names import FileLayout
from mercer._tables.quantities import NUMBER, find_order
from mercer._tables.sparse_encoder import SparseEncoder, is_mostly_zero, with_width
from mercer._tables.string_encoder import StringEncoder
from mercer._tables.table_encoder import TableEncoder
from mercer.io import read_libsvm_model
from mercer.io._model_files import load
from mercer.io._reader.errors import FileError
from mercer.io._reader.table import Table


class ModelInput(NamedTuple):
    model: Any
    data: Data
    X: Any
    names: list[str]  # The names of a table's columns, as the model knows them.
    used: list[int]  # The positions of the columns that the model reads.

    def predictions(self) -> Any:
        """Return the predictions. A class is given as its position in `classes_`."""
        predicted = self.model.predict(self.X)
        if task_of(self.model) != CLASSIFICATION:
            return predicted
        return pd.Index(self.model.classes_, dtype=object).get_indexer(predicted.astype(object))


def _first_bytes(path: str) -> bytes:
    with Path(path).open("rb") as stream:
        return stream.read(64)


def is_libsvm_model(path: str) -> bool:
    return b"svm_type" in _first_bytes(path)[:16]


def open_model(path: str) -> Any:
    return read_libsvm_model(path) if is_libsvm_model(path) else load(path)


def _read_as_svm_predict(path: str, with_probabilities: bool) -> Any:
    """Read a LIBSVM model so that it predicts as `svm-predict` does.

    Its column j is the file's index j. Unless probabilities are wanted, the vote decides the label.
    """
    is_precomputed = b"precomputed" in _first_bytes(path)
    model = read_libsvm_model(path, zero_based="auto" if is_precomputed else True)
    if hasattr(model, "probability") and not with_probabilities:
        model.probability = False
    return model


def open_predictor(options: Namespace, *, with_probabilities: bool = False) -> Any:
    path = options.model
    model = _read_as_svm_predict(path, with_probabilities) if is_libsvm_model(path) else load(path)
    if not hasattr(model, "predict"):
        raise FileError(options.model, f"it holds a {type(model).__name__}, which cannot predict.")
    if options.threads:
        set_threads(model, options.threads)
    return model


def read_input(model: Any, options: Namespace) -> ModelInput:
    encoder = getattr(model, "encoder_", None)
    names, readings = [*getattr(model, "feature_names_in_", [])], _readings_of(model)
    data = read_data(
        options,
        names if getattr(layout_of(model), "named", True) else [],
        expects_libsvm=isinstance(encoder, SparseEncoder) or is_libsvm_model(options.model),
        least_columns=getattr(model, "n_features_in_", 1),
        keeps_apostrophes=_knows_quoted_text(model),
        has_strings=any(each.kind == "strings" for each in readings),
    )
    if isinstance(data, SparseFile):
        if names or any(each.kind == "strings" for each in readings):
            problem = "it is LIBSVM text, but the model takes a table's columns."
            raise FileError(data.name, f"{problem} If it is a table, pass --format csv.")
        return ModelInput(model, data, _sparse_rows(model, data, options), [], [])
    if is_libsvm_model(options.model):
        raise FileError(data.name, "it is a table, but a LIBSVM model takes LIBSVM text.")
    if isinstance(encoder, StringEncoder):
        names = _names_in(encoder._layout, data)
        [at] = data.match([encoder.name], names)
        return ModelInput(model, data, read_strings(data, at, readings), names, [at])
    encoder = model[0] if isinstance(model, Pipeline) else encoder
    if isinstance(encoder, TableEncoder) and (encoder._layout or (names and data.named)):
        layout = encoder._layout or FileLayout(names, names)
        return _with_encoder(model, encoder._encoding, layout, data, day_order(options))
    return _without_encoder(model, names, data, options, readings)


def _readings_of(model: Any) -> list[Reading]:
    """Return what the kernels expect in the file's columns, if they get those as they are."""
    if isinstance(model, Pipeline):
        return _readings_of(model[0])
    if (parts := inner_estimator(model)) is not None:
        is_plain = all(isinstance(step, StringEncoder) for step in parts[0])
        return _readings_of(parts[1]) if is_plain else []
    kernels = model._readers() if isinstance(model, RowEstimator) else []
    return [each for kernel in kernels for each in model._by_position(kernel)._readings()]


def _knows_quoted_text(model: Any) -> bool:
    """Return whether the model was fitted on cells such as 'red', with the quotes left on them."""
    encoding = getattr(getattr(model, "encoder_", None), "_encoding", None)
    levels = (x.levels for x in getattr(encoding, "categories", []) if x)
    texts = chain(getattr(model, "feature_names_in_", []), getattr(model, "labels_", []), *levels)
    return any(isinstance(text, str) and text[:1] == text[-1:] == "'" for text in texts)


def _sparse_rows(model: Any, data: SparseFile, options: Namespace) -> Any:
    first, encoder = options.first_index, getattr(model, "encoder_", None)
    if isinstance(encoder, SparseEncoder):
        return data.matrix(encoder.first_index if first is None else first)
    if get_tags(model).input_tags.pairwise:
        return _kernel_values(model, data, first)
    if is_libsvm_model(options.model):
        return data.matrix(first or 0)
    X = data.matrix(data.first_index() if first is None else first)
    X = with_width(X, getattr(model, "n_features_in_", X.shape[1]))
    # A scaler that centres refuses sparse rows.
    is_small = X.shape[0] * X.shape[1] < 1e8
    return X.toarray() if isinstance(model, Pipeline) and (is_small or not is_mostly_zero(X)) else X


def _kernel_values(model: Any, data: SparseFile, first_index: int | None) -> Any:
    """Return precomputed values. Index j refers to training row j; index 0 is a serial number."""
    X, width = data.indexed, model.n_features_in_
    takes_any_width = getattr(model, "_takes_any_width", False)
    if first_index is None:
        first_index = 1 if takes_any_width or X.shape[1] != width else data.first_index()
    count = X.shape[1] - first_index
    if count < width or (count > width and not takes_any_width):
        problem = (
            f"its rows have {counted(count, 'kernel value')}, but the model's precomputed kernel "
            f"needs one for each training row: {'at least ' * takes_any_width}{width:,}."
        )
        raise FileError(data.name, problem)
    return X[:, first_index : first_index + width]


def _names_in(layout: FileLayout, table: Table) -> list[str]:
    """Return the names that the table's columns had in the training file."""
    try:
        names = [*layout.names_for(table.names if table.named else None, len(table.names))]
    except ValueError as error:
        raise FileError(table.name, str(error), int(table.lines[0])) from None
    if layout.named and not table.named:
        warn(f"{table.name} has no header, so its columns go by position.")
    return names


def _with_encoder(
    model: Any, encoding: Encoding, layout: FileLayout, table: Table, dayfirst: bool | None
) -> ModelInput:
    names = _names_in(layout, table)
    used = table.match([encoding.names[at] for at in encoding.used], names)
    values: dict[str, Any] = dict.fromkeys(encoding.names, np.nan)
    unexpected = 0
    for at, source in zip(used, encoding.used, strict=True):
        categories = encoding.categories[source]
        if encoding.kinds[source] == NUMBER and not encoding.has_words[source]:
            cells = table.numbers(at)
        elif table.is_typed(at) and not categories:
            cells = table.column(at)
        else:
            words = NAN_WORDS - {*categories.levels} if categories else NAN_WORDS
            cells = table.text(at).mask(table.text(at).isin(words), "")
            if (calendar := encoding.calendars[source]) and calendar.dayfirst is None:
                cells = _with_year_first(cells, dayfirst)
        values[encoding.names[source]] = cells
        gaps = table.check_missing(at, cells, "fill" if encoding.takes_gaps else "error")
        unexpected += gaps * (
            not (categories.has_gaps if categories else encoding.has_gaps[source])
        )
    if unexpected:
        warn(f"Filled {counted(unexpected, 'missing value')}.")
    # A column that the encoder leaves out is still not the target.
    left_out = {
        x for x, kind in zip(encoding.names, encoding.kinds, strict=True) if kind in LEFT_OUT
    }
    used += [at for at, name in enumerate(names) if name in left_out]
    return ModelInput(model, table, pd.DataFrame(values), names, used)


def _with_year_first(cells: Any, dayfirst: bool | None) -> Any:
    """Rewrite dates such as 31/01/2024 for a model that has not learnt their order."""
    texts = cells.unique().tolist()
    if (dayfirst := find_order(texts, dayfirst)) is None:
        return cells
    dates = {text: parse_date(text, dayfirst) if has_order(text) else None for text in texts}
    return cells.map({text: str(date or text) for text, date in dates.items()})


def _without_encoder(
    model: Any, names: list[str], table: Table, options: Namespace, readings: list[Reading]
) -> ModelInput:
    """Return the input for a model that does not say which columns hold numbers."""
    target = getattr(options, "target", None)
    if names and table.named:
        used = table.match(names, table.names)
    else:
        excluded = None if target is None else table.choose_one("--target", target)
        used = [at for at in range(len(table.names)) if at != excluded]
        width = getattr(model, "n_features_in_", len(used))
        if reads_whole_sequences(readings):
            width = _sequence_width(table, used, readings[0], options)
        if not width <= len(used) <= width + (target is None):
            problem = f"the model takes {width:,} columns by position, with any target after them"
            raise FileError(table.name, f"{problem}, but there are {len(table.names):,}.")
        used = used[:width]
    if any(each.kind == "strings" or each.columns for each in readings):
        cells = {at: _as_kernels_read(table, used, at, readings) for at in used}
        frame = pd.DataFrame(cells)
    elif isinstance(model, Pipeline) or isinstance(getattr(model, "regressor_", None), Pipeline):
        frame = pd.DataFrame({at: _as_pandas_reads(table, at) for at in used})
    else:
        frame = pd.DataFrame({at: table.numbers(at) for at in used})
        for at in used:
            table.require_complete(at, frame[at].to_numpy(), "Fill it in.")
    X = frame.set_axis(names, axis=1) if names else frame.to_numpy()
    return ModelInput(model, table, X, table.names, used)


def _sequence_width(table: Table, used: list[int], reading: Reading, options: Namespace) -> int:
    """Return how many of these columns hold a row's string or series. Warn if that is in doubt."""
    names = [table.names[at] for at in used]
    if reading.kind == "series" and options.command == "score":
        return max(len(used) - (options.target is None), 1)
    if reading.kind == "series":
        problem = f"A series may have any length, so every column up to {names[-1]!r} is a point."
        warn(f"{problem} Remove any that is not, such as a target.")
        return len(used)
    if len(used) == 2 and options.command != "score" and not table.holds_numbers(used[1]):
        first, second = (table.text(at).str.len().sum() for at in used)
        if second > first:
            problem = f"The model has no column names, so it reads the strings in {names[0]!r}."
            warn(f"{problem} If they are in {names[1]!r}, put it first.")
    return 1


def _as_kernels_read(table: Table, used: list[int], at: int, readings: list[Reading]) -> Any:
    """Return one of the `used` columns as strings, as numbers, or as zeros if it is not read."""
    own = [x for x in readings if x.columns is None or at in (used[each] for each in x.columns)]
    if any(each.kind == "strings" for each in own):
        return read_strings(table, at, own)
    numbers = table.numbers(at) if own else np.zeros(len(table))
    table.require_complete(at, numbers, "Fill it in.")
    return numbers


def _as_pandas_reads(table: Table, at: int) -> Any:
    """Return a column as pandas would read it, since a pipeline may handle text and NaN itself."""
    if table.holds_numbers(at):
        return table.numbers(at)
    if table.is_typed(at):
        return table.column(at)
    cells = table.text(at).astype(object)
    if cells.str.lower().isin(["true", "false"]).all():
        return cells.str.lower() == "true"
    return cells.mask(cells.isin({"", *NAN_WORDS}), np.nan).infer_objects()
