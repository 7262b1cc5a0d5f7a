"""Read a table from a file of any format."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mercer._support.files import PathLike
from mercer._support.warnings import warn
from mercer._support.wording import counted
from mercer.io._reader.arff import is_arff, read_arff
from mercer.io._reader.delimited import read_delimited
from mercer.io._reader.errors import FileError
from mercer.io._reader.header import ends_with_totals
from mercer.io._reader.records import QUOTES, SEPARATOR_WORDS, ReadOptions
from mercer.io._reader.source import Source, read_source
from mercer.io._reader.table import Table
from mercer.io._reader.typed import read_parquet, read_workbook

_NEEDLESS = {
    "text": ("sheet",),
    "workbook": ("separator", "quote"),
    **dict.fromkeys(
        ("Parquet", "ARFF"), ("separator", "quote", "decimal", "header", "footer", "sheet")
    ),
}
_FLAG = re.compile(
    r"--(decimal|encoding|footer|header|quote|separator|sheet)(?: (\d+|LINE)| ([.,]|none|double))?"
)


def format_of(source: Source) -> str:
    return "ARFF" if source.format == "text" and is_arff(source) else source.format


def needless_options(source: Source, options: ReadOptions) -> list[str]:
    return [name for name in _NEEDLESS[format_of(source)] if getattr(options, name) is not None]


def open_table(source: Source, options: ReadOptions) -> Table:
    if (kind := format_of(source)) in ("Parquet", "ARFF"):
        return read_parquet(source) if kind == "Parquet" else read_arff(source)
    table = (read_workbook if kind == "workbook" else read_delimited)(source, options)
    if options.footer is None:
        _refuse_totals(table)
    elif options.footer:
        table.notes.append(f"{counted(options.footer, table.unit)} skipped below")
    return table


def _refuse_totals(table: Table) -> None:
    if ends_with_totals(table.texts.get(0), [*table.typed.values()]):
        problem = "this looks like a row of totals."
        remedy = "Leave it out with --footer 1, or keep it with --footer 0."
        raise FileError(table.name, f"{problem} {remedy}", int(table.lines[-1]), unit=table.unit)


def read_table(
    path: PathLike,
    *,
    text: Sequence[str | int] = (),
    encoding: str | None = None,
    separator: str | None = None,
    quote: Literal["double", "single", "none"] | None = None,
    decimal: Literal[".", ","] | None = None,
    header: int | Literal[False] | None = None,
    footer: int | None = None,
    sheet: str | int | None = None,
) -> Any:
    """Read a table from a file, as the `mercer` command does.

    The file may be CSV, TSV, aligned text, ARFF, Parquet or a workbook, and may be packed with
    gzip, bzip2, xz, zstd or zip. Its content decides, and not its name. An argument that is None
    is detected.

    Parameters
    ----------
    path : str or path
        A local file. It is never a URL or a pattern.
    text : list of str or int, default=()
        Columns to keep as text, whatever they look like. Give names, or numbers from 1.
    encoding : str, optional
        The encoding, if it is neither Unicode nor Windows-1252.
    separator : str, optional
        The character between cells. A space stands for any run of spaces and tabs.
    quote : {"double", "single", "none"}, optional
        The quotes around cells.
    decimal : {".", ","}, optional
        The decimal mark.
    header : int or False, optional
        The line with the columns' names, counting from 1, or False if there is none.
    footer : int, optional
        The number of lines to leave out at the end, such as a row of totals.
    sheet : str or int, optional
        The sheet of a workbook, by name or by number from 1.

    Returns
    -------
    pandas.DataFrame
        Numbers are numeric columns, and a gap is NaN. Text stays text, and so do codes such as
        007 and the dates of a text file. The other formats keep their types. Without a header,
        the columns are named "1", "2" and so on.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous. The message names the line, the column and the
        argument that settles it.
    ImportError
        If the file needs the `parquet` or the `excel` extra, and that is not installed.
    """
    separator = separator and SEPARATOR_WORDS.get(separator, separator)
    checks = {
        "separator must be one ASCII character": separator is None or len(separator.encode()) == 1,
        'quote must be "double", "single" or "none"': quote in (None, *QUOTES),
        'decimal must be "." or ","': decimal in (None, ".", ","),
        "header must be a line's number from 1, or False": header is None
        or header is False
        or (isinstance(header, int | np.integer) and header > 0),
        "footer must be a whole number from 0": footer is None
        or (isinstance(footer, int | np.integer) and footer >= 0),
    }
    if problem := next((problem for problem, is_valid in checks.items() if not is_valid), None):
        raise ValueError(f"{problem}.")
    options = ReadOptions(separator, quote, decimal, header, footer, sheet)
    try:
        source = read_source(os.fspath(path), Path(path).read_bytes, encoding)
        for name in needless_options(source, options):
            warn(f"{name} has no effect on this kind of file.")
        table = open_table(source, options)
        kept = table.choose("text", [str(x) for x in ([text] if np.isscalar(text) else text)])
        return table.frame({*kept}, "Correct it, or list the column in text.")
    except FileError as error:
        name, problem, *place = error.args
        problem = _FLAG.sub(_as_argument, problem.replace("--no-header", "header=False"))
        raise FileError(name, problem, *place) from None


def _as_argument(flag: re.Match[str]) -> str:
    name, number, word = flag.groups()
    return f"{name}={number}" if number else f'{name}="{word}"' if word else name
