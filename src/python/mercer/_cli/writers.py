"""Write columns as CSV, Parquet or a workbook, so that text stays text."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mercer._support.files import is_stream, replacing
from mercer._support.wording import listed
from mercer._tables.levels import ZERO_PADDED
from mercer._tables.numbers import looks_numeric
from mercer.io._reader.errors import FileError, import_extra, quoted
from mercer.io._reader.source import import_zstd

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: import_zstd().compress(content),
}
# The module that writes each typed format, and the extra that installs it.
_WRITERS = {".parquet": ("pyarrow.parquet", "parquet"), ".xlsx": ("xlsxwriter", "excel")}
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = 1_048_576, 16_384, 32_767
_LARGEST_SHEET_INTEGER, _FIRST_SHEET_DATE = 10**15 - 1, datetime(1900, 3, 1)
_FORMULA = re.compile(r"[=@]|[+-].*[^+-]", re.DOTALL)
# A spreadsheet converts dates, times, padded codes, exponents, and numbers of over 15 digits.
CONVERTED = re.compile(
    rf"\d+([-/:]\d+)+|{ZERO_PADDED.pattern}\d*|\d+e\d+|\d{{16,}}"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[- ]?\d+",
    re.IGNORECASE,
)


class Column(NamedTuple):
    name: str
    values: Any  # A typed format holds these.
    texts: Any = None  # CSV holds these, unless the values are numbers that a model computed.


def format_of(path: str) -> str:
    """Return the suffix of the format in which a file of this name is written."""
    file = Path(path.lower())
    suffix = Path(file.stem).suffix if file.suffix in (*_COMPRESSORS, ".zip") else file.suffix
    return suffix if suffix in _WRITERS else ".tsv" if ".tsv" in file.suffixes else ".csv"


def is_typed(path: str) -> bool:
    return format_of(path) in _WRITERS


def require_capacity(path: str, rows: int, columns: int) -> None:
    """Check that the format can be written, and can hold a table of this size."""
    if is_typed(path):
        _import_writer(path)
    if format_of(path) == ".xlsx" and (rows >= _SHEET_ROWS or columns > _SHEET_COLUMNS):
        problem = (
            f"a sheet holds {_SHEET_ROWS - 1:,} rows below its header, and {_SHEET_COLUMNS:,} "
            f"columns, but there are {rows:,} and {columns:,}. Write .csv or .parquet."
        )
        raise FileError(path, problem)


def write_columns(columns: list[Column], path: str, escape: str) -> None:
    if is_typed(path):
        content = (_as_workbook if format_of(path) == ".xlsx" else _as_parquet)(columns, path)
    else:
        text = _as_csv(columns, "\t" if format_of(path) == ".tsv" else ",", escape)
        if path == "-":
            if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
                # Windows would otherwise change the line breaks within cells.
                sys.stdout.reconfigure(encoding="utf-8", newline="\n")
            sys.stdout.write(text)
            return
        # Without the byte-order mark, Excel reads the file in the local code page.
        content = text.encode("utf-8" if text.isascii() or is_stream(path) else "utf-8-sig")
    with replacing(path) as stream:
        if (suffix := Path(path).suffix.lower()) == ".zip":
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(Path(path).stem, content)
        else:
            stream.write(_COMPRESSORS.get(suffix, bytes)(content))


def _import_writer(path: str) -> Any:
    return import_extra(*_WRITERS[format_of(path)], path)


def _as_csv(columns: list[Column], separator: str, escape: str) -> str:
    fields = [
        [
            _field(name, escape),
            *(map(repr, values.tolist()) if texts is None else _texts(texts.tolist(), escape)),
        ]
        for name, values, texts in columns
    ]
    return "".join(f"{separator.join(row)}\n" for row in zip(*fields, strict=True))


def _texts(cells: list[str], escape: str) -> list[str]:
    fields = {cell: _field(cell, escape) for cell in set(cells)}
    return [fields[cell] for cell in cells]


def _field(cell: str, escape: str) -> str:
    """Return the cell as CSV. The csv module cannot force quotes on chosen cells only."""
    is_convertible = bool(CONVERTED.fullmatch(cell))
    if escape != "none" and _FORMULA.match(cell) and not looks_numeric(cell):
        cell = f"'{cell}"
    elif escape == "all" and (is_convertible or cell.startswith("+")):
        cell = '="{}"'.format(cell.replace('"', '""'))
    if re.search(r'[",;\t\r\n]', cell) or (is_convertible and not looks_numeric(cell)):
        return '"{}"'.format(cell.replace('"', '""'))
    return cell


def _as_parquet(columns: list[Column], path: str) -> bytes:
    if twice := [name for name, count in Counter(x.name for x in columns).items() if count > 1]:
        raise FileError(path, f"two columns would be named {listed(twice)}. Change --keep.")
    frame = pd.DataFrame({column.name: column.values for column in columns})
    return bytes(frame.to_parquet(engine="pyarrow", index=False))


def _as_workbook(columns: list[Column], path: str) -> bytes:
    content = io.BytesIO()
    book = _import_writer(path).Workbook(content, {"in_memory": True, "nan_inf_to_errors": True})
    sheet = book.add_worksheet("predictions")
    # With the format "@", a cell stays text even after someone edits it.
    text, day, moment = (
        book.add_format({"num_format": x}) for x in ("@", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
    )
    for at, column in enumerate(columns):
        values = pd.Series(column.values)
        if values.dtype.kind == "M":
            sheet.set_column(at, at, 20)  # A date that does not fit shows as ####.
        for row, value in enumerate(
            [column.name, *values.astype(object).where(values.notna(), None)]
        ):
            if isinstance(value, bool | float) or (
                isinstance(value, int) and abs(value) <= _LARGEST_SHEET_INTEGER
            ):
                sheet.write(row, at, value)
            elif isinstance(value, pd.Timestamp) and not value.tz and value >= _FIRST_SHEET_DATE:
                sheet.write_datetime(row, at, value, day if value == value.normalize() else moment)
            elif value is not None:
                _write_text(sheet, row, at, str(value), text, path)
    book.close()
    return content.getvalue()


def _write_text(sheet: Any, row: int, at: int, cell: str, style: Any, path: str) -> None:
    if len(cell) > _SHEET_CHARACTERS:
        problem = f"{quoted(cell)} is longer than the {_SHEET_CHARACTERS:,} characters of a cell."
        raise FileError(path, f"{problem} Write .csv or .parquet.", row + 1, str(at + 1), "row")
    if cell.startswith("<r>"):  # XlsxWriter would take this for its own markup.
        sheet.write_rich_string(row, at, cell[0], cell[1], cell[2:], style)
    else:
        sheet.write_string(row, at, cell, style)
