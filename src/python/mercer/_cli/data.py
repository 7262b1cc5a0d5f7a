"""Read a data file, which is either a table or LIBSVM text."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Iterable
from typing import TypeAlias

from mercer._cli.libsvm_text import SparseFile, is_libsvm, read_libsvm
from mercer._cli.outline import SEPARATORS, find_outline
from mercer._cli.source import read_source
from mercer._cli.table import Table
from mercer._tables.names import counted

Data: TypeAlias = Table | SparseFile

_TABLE_FLAGS = (
    *("separator", "decimal", "header", "target"),
    *("ignore", "categorical", "missing", "group", "keep"),
)


def warn_if_given(options: Namespace, names: Iterable[str], reason: str) -> None:
    for name in names:
        if getattr(options, name, None) is not None:
            warnings.warn(f"--{name.replace('_', '-')} has no effect {reason}.", stacklevel=2)


def read_data(options: Namespace, names: Collection[str], *, expects_libsvm: bool = False) -> Data:
    """Read the file that the options name. `names` are column names that a header may hold."""
    source = read_source(options.data, options.encoding)
    is_detected = options.format is None and is_libsvm(source, is_expected=expects_libsvm)
    if is_detected or options.format == "libsvm":
        warn_if_given(options, _TABLE_FLAGS, "on a LIBSVM file")
        return read_libsvm(source)
    warn_if_given(options, ["first_index"], "on a table")
    outline = find_outline(source, options.separator, options.header, names)
    return Table(source, outline, options.decimal)


def describe_data(data: Data) -> str:
    size = f"{data.name}: {counted(len(data), 'row')}"
    if isinstance(data, SparseFile):
        return f"{size} of LIBSVM text"
    outline = data.outline
    separator = SEPARATORS.get(outline.separator, repr(outline.separator))
    notes = [f"{counted(len(data.names), 'column')} between {separator}"]
    notes.append(f"header on line {outline.header.line}" if outline.header else "no header")
    if outline.titles:
        notes.append(f"{counted(outline.titles, 'line')} of text skipped above")
    if not data.encoding.startswith("utf-8"):
        notes.append(data.encoding)
    return ", ".join([size, *notes])
