"""Choose the task, the target and the role of each column in a training file."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.linalg import norm

from mercer._cli.arguments import STRING_KERNELS
from mercer._cli.data import NO_LABEL, Data, day_order, find_targets, warn_if_given
from mercer._cli.libsvm_text import SparseFile
from mercer._cli.strings import find_strings, read_strings, readings_of
from mercer._estimators.tasks import CLASSIFICATION, OUTLIER_DETECTION, REGRESSION
from mercer._support.warnings import warn
from mercer._support.wording import listed
from mercer._tables.dates import is_date
from mercer._tables.identifiers import are_times
from mercer._tables.levels import ZERO_PADDED, find_levels, places
from mercer._tables.names import FileLayout, name_key
from mercer._tables.sparse_encoder import SparseEncoder, is_mostly_zero
from mercer._tables.string_encoder import StringEncoder
from mercer._tables.table_encoder import TableEncoder
from mercer.io._reader.errors import FileError
from mercer.io._reader.table import Table

_TASKS = {
    **dict.fromkeys(("svc", "nu-svc", "logistic"), CLASSIFICATION),
    **dict.fromkeys(("svr", "nu-svr", "quantile"), REGRESSION),
}
_FEW_VALUES = 20
_FEWEST_BITS = 32


class TrainingSet(NamedTuple):
    encoder: TableEncoder | SparseEncoder | StringEncoder
    X: Any
    task: str
    y: Any = None
    groups: Any = None
    filled: int = 0  # The number of missing values.


class _Roles(NamedTuple):
    """The positions of the columns, by what the flags make of them."""

    features: list[int]
    target: int | None
    group: int | None
    categorical: set[int]
    numeric: set[int]


def read_training_set(data: Data, options: Namespace) -> TrainingSet:
    if len(data) < 2:
        raise FileError(data.name, "it has one row, which is too few to learn from.")
    if isinstance(data, SparseFile) and options.kernel in STRING_KERNELS:
        problem = "it is LIBSVM text, which has no strings. If it is a table, pass --format csv."
        raise FileError(data.name, problem)
    if isinstance(data, SparseFile):
        return _from_libsvm(data, options)
    return _from_table(data, options)


def _given_task(options: Namespace) -> str | None:
    return options.task or _TASKS.get(options.model)


def _scale(options: Namespace, X: Any = None) -> str:
    is_dense = X is None or not is_mostly_zero(X)
    if options.kernel == "chi2" and is_dense and options.scale in (None, "minmax"):
        return "positive"  # This kernel takes no negative values, even from new rows.
    if options.scale:
        return str(options.scale)
    if options.kernel == "tanimoto":
        return "none"  # It compares bits and counts as they are.
    if is_dense:
        # Shorter tails suit a distance. They would bend the lines of a linear model.
        return "robust" if X is None and options.kernel in ("rbf", "laplacian") else "standard"
    # Standardising would make rare features huge. Rows of unit length are scaled already.
    lengths = norm(X, axis=1)
    return "none" if np.allclose(lengths[lengths > 0], 1, atol=0.01) else "minmax"


def _from_libsvm(data: SparseFile, options: Namespace) -> TrainingSet:
    first = data.first_index() if options.first_index is None else options.first_index
    X = data.matrix(first)
    encoder = SparseEncoder(_scale(options, X), first)
    if options.model == "one-class":
        return TrainingSet(encoder, X, OUTLIER_DETECTION)
    labels = data.required_labels()
    values = np.array(labels, np.float64)
    if np.ptp(values) == 0:
        raise FileError(data.name, _constant_target(labels[0]))
    if (task := _given_task(options) or _infer_task(values, labels)) == REGRESSION:
        return TrainingSet(encoder, X, task, values)
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    if _is_nearly_unique(len(firsts), len(data)):
        raise FileError(data.name, _too_many_classes(len(firsts), len(data)))
    return TrainingSet(encoder, X, task, np.array(labels, object)[firsts[codes]])


def _from_table(table: Table, options: Namespace) -> TrainingSet:
    roles = _choose_roles(table, options)
    task, y, groups = OUTLIER_DETECTION, None, None
    if roles.target is not None and options.model != "one-class":
        is_label = roles.target in roles.categorical
        table = _with_targets(table, roles.target, is_label)
        task, y = _read_target(table, roles.target, options, is_label)
    if roles.group is not None:
        cells = table.text(roles.group)
        table.require_complete(roles.group, cells, "Each row needs its --group.")
        groups = places(find_levels(cells), cells)
    target = None if roles.target is None else table.names[roles.target]
    layout = FileLayout(
        [table.names[at] for at in roles.features], table.names, target, table.named
    )

    if options.kernel in STRING_KERNELS:
        [at] = roles.features
        if table.is_blank(at):
            raise table.error("all its strings are empty. Choose another with --text.", at)
        warn_if_given(options, ["numeric", "missing", "dayfirst"], "on a column of strings")
        reader = StringEncoder(table.names[at], table.names, target, table.named)
        return TrainingSet(reader, read_strings(table, at, readings_of(options)), task, y, groups)
    if options.kernel == "tanimoto":
        _require_fingerprints(table, roles.features)
    values = {table.names[at]: _read_feature(table, at, roles) for at in roles.features}
    missing = options.missing or "fill"
    used = [at for at in roles.features if not table.is_blank(at)]
    filled = sum(table.check_missing(at, values[table.names[at]], missing) for at in used)
    encoder = TableEncoder(
        categorical=[table.names[at] for at in roles.features if at in roles.categorical],
        numeric=[table.names[at] for at in roles.features if at in roles.numeric],
        dayfirst=day_order(options),
        missing=missing,
        scale=_scale(options),
    )
    return TrainingSet(encoder._for_file(layout), pd.DataFrame(values), task, y, groups, filled)


def _choose_roles(table: Table, options: Namespace) -> _Roles:
    ignored = table.choose("--ignore", options.ignore or [])
    categorical = table.choose("--categorical", options.categorical or [])
    group = None if options.group is None else table.choose_one("--group", options.group)
    numeric = table.choose("--numeric", options.numeric or [])
    has_strings = options.kernel in STRING_KERNELS
    text = table.choose("--text", [options.text] if has_strings and options.text else [])
    chosen = [*ignored, *categorical, *numeric, *text]
    unused = {*ignored, group, *(at for at in table.unnamed if _is_padding(table, at, chosen))}
    columns = [at for at in range(len(table.names)) if at not in unused]
    target = None
    if options.target is not None:
        target = table.choose_one("--target", options.target)
        if target in ignored:
            raise table.error("it is the --target, so it cannot be in --ignore.", target)
    elif options.model != "one-class":
        target = next((at for at in reversed(columns) if at not in text), None)
    features = [at for at in columns if at != target]
    if not features or (target is None and options.model != "one-class"):
        problem = "it has no column to learn from. If its lines do have several cells, name the"
        raise FileError(table.name, f"{problem} --separator.")
    if has_strings:
        features = [find_strings(table, features, options.text)]
    # This refuses a name that two columns have.
    table.match([table.names[at] for at in (*features, target) if at is not None], table.names)
    return _Roles(features, target, group, {*categorical}, {*numeric})


def _require_fingerprints(table: Table, features: list[int]) -> None:
    """Refuse SMILES and strings of bits, which would pass for categories or numbers."""
    remedy = "--kernel tanimoto needs a column of numbers for each bit of a fingerprint."
    # A table with a column for each bit is wide, and need not be searched.
    for at in features if len(features) < _FEWEST_BITS else ():
        if table.text(at).str.fullmatch(f"[01]{{{_FEWEST_BITS},}}").all():
            raise table.error(f"it holds strings of bits, but {remedy}", at)
        if name_key(table.names[at]).endswith("smiles"):
            raise table.error(f"mercer does not read molecules, and {remedy}", at)


def _is_padding(table: Table, at: int, chosen: list[int]) -> bool:
    """Return whether an unnamed column is empty, or holds the row names that pandas and R write."""
    if table.is_blank(at):
        return True
    is_index = at == 0 and at not in chosen and table.text(at).is_unique
    is_index = is_index and not _is_measured(table, at)
    if is_index:
        warn("Column 1 has no name, and is left out as the rows' names.")
    return bool(is_index)


def _is_measured(table: Table, at: int) -> bool:
    """Return whether a column holds times or measurements, as the index of a time series does."""
    if not table.holds_numbers(at):
        return _holds_dates(table.text(at))
    values = pd.to_numeric(table.text(at).str.replace(",", "."), errors="coerce").dropna()
    return bool((values % 1 > 0).any()) or are_times(values)


def _holds_dates(cells: Any) -> bool:
    return any(map(is_date, cells.iloc[:_FEW_VALUES]))


def _read_feature(table: Table, at: int, roles: _Roles) -> Any:
    """Return a column as numbers, text or its stored type. The encoder decides the rest."""
    if at in roles.categorical:
        return table.text(at)
    if at in roles.numeric:
        return table.numbers(at)
    name = table.names[at]
    if table.holds_numbers(at):
        remedy = f"Correct it, or pass --categorical {name!r} or --ignore {name!r}."
        return table.numbers(at, remedy)
    if table.is_typed(at):
        return table.column(at)
    if not _holds_dates(cells := table.text(at)):
        _warn_of_missing_words(name, cells.unique())
    return cells


def _with_targets(table: Table, at: int, is_label: bool) -> Table:
    """Return the table without the rows that have no target."""
    words = () if is_label else None if table.holds_numbers(at) else NO_LABEL
    rows = find_targets(table, at, words)
    if words and (found := sorted(NO_LABEL & {*table.cells(at).distinct})):
        problem = f"A target of {listed(found)} is read as missing. If it is a label, pass"
        warn(f"{problem} --categorical {table.names[at]!r}.")
    return table if rows.all() else table.take(rows)


def _read_target(table: Table, at: int, options: Namespace, is_label: bool) -> tuple[str, Any]:
    task, cells = _given_task(options), table.text(at)
    if is_label and task == REGRESSION:
        model = "regression" if options.task else options.model
        raise table.error(f"it is --categorical, but {model} predicts numbers.", at)
    if task == REGRESSION or (table.holds_numbers(at) and not is_label):
        remedy = f"Correct it, or pass --categorical {table.names[at]!r} if the target is classes."
        other = "--task classification" if options.task else "--model svc"
        values = table.numbers(at, f"Correct it, or use {other}." if task == REGRESSION else remedy)
        if np.ptp(values) == 0 and len(find_levels(cells)) == 1:
            raise table.error(_constant_target(cells.iloc[0]), at)
        if (task or _infer_task(values, cells.unique())) == REGRESSION:
            return REGRESSION, values
    labels = find_levels(cells)
    if len(labels) == 1:
        raise table.error(_constant_target(labels[0]), at)
    if not is_label and _is_nearly_unique(len(labels), len(table)):
        raise table.error(f"{_too_many_classes(len(labels), len(table))} Is it the --target?", at)
    if not is_label:
        _warn_of_similar_labels(labels)
    return CLASSIFICATION, cells


def _warn_of_missing_words(name: str, levels: Iterable[str]) -> None:
    if odd := [level for level in levels if level in NO_LABEL]:
        warn(
            f"In column {name!r}, {listed(odd)} is read as text, and not as a missing value. Empty "
            f"those cells, or confirm it with --categorical {name!r}."
        )


def _warn_of_similar_labels(labels: list[str]) -> None:
    spellings = Counter(map(name_key, labels))
    if twins := [label for label in labels if len(label) > 1 and spellings[name_key(label)] > 1]:
        warn(f"The labels {listed(twins)} are different classes.")


def _infer_task(values: Any, typed: Any) -> str:
    """Return the task. Whole numbers are classes if they are few, or label similar groups."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return CLASSIFICATION
    if (distinct != np.round(distinct)).any() or 2 * len(distinct) > len(values):
        return REGRESSION
    is_numbering = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    is_even = counts.min() >= max(counts.mean() / 10, 5)
    are_codes = (is_numbering and is_even) or any(map(ZERO_PADDED.match, typed))
    return CLASSIFICATION if len(distinct) <= _FEW_VALUES or are_codes else REGRESSION


def _is_nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > max(0.9 * rows, 4) or distinct > max(rows / 2, _FEW_VALUES)


def _constant_target(label: str) -> str:
    return (
        f"every target is {label!r}, but two classes or values are needed. See --model one-class."
    )


def _too_many_classes(count: int, rows: int) -> str:
    return f"the target has {count:,} values in {rows:,} rows, too many for classes."
