"""Read a data file, which is either a table or LIBSVM text."""

import sys
from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer._cli.libsvm_text import SparseFile, is_libsvm, read_libsvm
from mercer._support.warnings import warn
from mercer._support.wording import counted
from mercer._tables.levels import NAN_WORDS
from mercer.io._reader.errors import FileError
from mercer.io._reader.formats import format_of, needless_options, open_table
from mercer.io._reader.records import ReadOptions
from mercer.io._reader.source import read_source
from mercer.io._reader.table import Table

Data: TypeAlias = Table | SparseFile

# These words are seldom a category or a label, and usually mean that there is none.
NO_LABEL = NAN_WORDS - {"None"} | {"?"}

_LAYOUT_FLAGS = ("separator", "quote", "decimal", "header", "footer", "sheet")
_COLUMN_FLAGS = ("target", "ignore", "categorical", "missing", "group", "keep", "dayfirst")


def warn_if_given(options: Namespace, names: Iterable[str], reason: str) -> None:
    for name in names:
        if getattr(options, name, None) is not None:
            warn(f"--{name.replace('_', '-')} has no effect {reason}.")


def read_data(
    options: Namespace,
    names: Collection[str],
    *,
    expects_libsvm: bool = False,
    least_columns: int = 1,
    keeps_apostrophes: bool = False,
    has_strings: bool = False,
) -> Data:
    """Read the file that the options name. `names` are column names that a header may hold."""
    if options.data == "-":
        source = read_source("standard input", sys.stdin.buffer.read, options.encoding)
    else:
        source = read_source(options.data, Path(options.data).read_bytes, options.encoding)
    if (kind := format_of(source)) != "text":
        if options.format == "libsvm":
            raise FileError(source.name, f"--format is libsvm, but its format is {kind}.")
    elif options.format == "libsvm" or (
        options.format is None and is_libsvm(source, is_expected=expects_libsvm)
    ):
        warn_if_given(options, (*_LAYOUT_FLAGS, *_COLUMN_FLAGS), "on a LIBSVM file")
        return read_libsvm(source)
    flags = {name: getattr(options, name) for name in _LAYOUT_FLAGS}
    layout = ReadOptions(
        **flags,
        names=names,
        least_columns=least_columns,
        keeps_apostrophes=keeps_apostrophes,
        has_strings=has_strings,
    )
    warn_if_given(options, ["first_index"], "on a table")
    warn_if_given(options, needless_options(source, layout), "on this kind of file")
    return open_table(source, layout)


def day_order(options: Namespace) -> bool | None:
    """Return whether the day comes first in a date, if a flag says so."""
    return {"true": True, "false": False}.get(options.dayfirst)


def find_targets(table: Table, at: int, words: Collection[str] | None) -> NDArray[np.bool_]:
    """Return which rows have a target, and count the others in the table's description.

    The `words` mean a missing label. Pass None for a target of numbers.
    """
    if (gaps := table.gaps(at, words)).all():
        raise table.error("it is the target, but it has no values. See --target.", at)
    if gaps.any():
        table.notes.append(f"{counted(gaps.sum(), 'row')} with no target left out")
    return ~gaps


def describe_data(data: Data) -> str:
    size = f"{data.name}: {counted(len(data), 'row')}"
    return (
        f"{size} of LIBSVM text" if isinstance(data, SparseFile) else ", ".join([size, *data.notes])
    )
