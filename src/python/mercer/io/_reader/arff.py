"""Read Weka's ARFF files.

SciPy's reader takes no accents, text attributes or sparse rows, and drops a row's extra cells.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mercer._support.wording import counted
from mercer.io._reader.cells import Cells
from mercer.io._reader.errors import FileError, quoted
from mercer.io._reader.records import Record
from mercer.io._reader.source import Source, reporting_damage, require_modest
from mercer.io._reader.table import Table

_START = re.compile(rb"(?:\s*+%[^\n]*+)*+\s*+@relation\b", re.IGNORECASE)
_WORD = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = ("numeric", "real", "integer")
# The fields of Java's date patterns, as strptime writes them.
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"},
    **{"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "a": "%p", "mm": "%M"},
    **{"ss": "%S", "SSS": "%f", "z": "%Z", "Z": "%z", "X": "%z", "XXX": "%z"},
}


def is_arff(source: Source) -> bool:
    return bool(_START.match(source.data))


def read_arff(source: Source) -> Table:
    statements, names, kinds = _statements(source), [], []
    for line, (keyword, *words) in statements:
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@relation":
            continue
        kind = words[1].lower() if keyword.lower() == "@attribute" and len(words) > 1 else ""
        if kind not in (*_NUMERIC, "string", "date", "{"):
            problem = "this is not an ARFF @attribute that is numeric, nominal, a string or a date."
            raise FileError(source.name, problem, line)
        names.append(_unquoted(words[0]))
        kinds.append([kind, *(_unquoted(word) for word in words[2:] if word != "}")])

    # A sparse row leaves out zeros, and the first level of a nominal attribute.
    zeros = [kind[1] if kind[0] == "{" and kind[1:] else "0" for kind in kinds]
    lines, rows = [], []
    for line, words in statements:
        lines.append(line)
        rows.append(_row(source.name, line, words, zeros))
        require_modest(source.name, len(source.data), 8 * len(rows) * len(zeros))
    if not rows or not names:
        raise FileError(source.name, "it has no rows after @data.")
    texts = {at: Cells(np.array(x, object)) for at, x in enumerate(zip(*rows, strict=True))}
    notes = [f"{counted(len(names), 'column')} of ARFF"]
    table = Table(
        source.name,
        Record(0, 0, names),
        np.array(lines),
        {},
        texts,
        lambda _: [],
        notes,
        decimal=".",
    )
    table.typed = {at: _typed(table, at, *kind) for at, kind in enumerate(kinds)}
    return table


def _statements(source: Source) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(source.lines(), 1):
        if words := [word for word in _WORD.findall(text) if word[0] != "%"]:
            yield line, words


def _unquoted(word: str) -> str:
    if word[0] not in "'\"" or word[-1] != word[0]:
        return "" if word == "?" else word
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), word[1:-1]).strip()


def _row(name: str, line: int, words: list[str], zeros: list[str]) -> list[str]:
    if "{" in words[1:]:
        raise FileError(name, "the row has a weight in braces, which mercer does not read.", line)
    if words[0] != "{":
        if len(words) != len(zeros):
            problem = (
                f"it has {counted(len(words), 'value')}, but there are {len(zeros)} attributes."
            )
            raise FileError(name, problem, line, str(min(len(words), len(zeros)) + 1))
        return [*map(_unquoted, words)]
    row, indices = zeros.copy(), words[1:-1:2]
    is_paired = words[-1] == "}" and len(words) % 2 == 0
    if not is_paired or not all(
        x.isdecimal() and len(x) < 10 and int(x) < len(row) for x in indices
    ):
        problem = f"a sparse row needs pairs of an index below {len(row)} and a value, in braces."
        raise FileError(name, problem, line)
    for index, word in zip(indices, words[2:-1:2], strict=True):
        row[int(index)] = _unquoted(word)
    return row


def _typed(table: Table, at: int, kind: str, *details: str) -> Any:
    if kind in _NUMERIC:
        return table.numbers(at)
    cells = table.cells(at).series(np.nan)
    if kind == "string":
        return cells.array
    if kind == "{":
        levels = pd.Index([*dict.fromkeys(filter(None, details))], dtype=cells.dtype)
        values = pd.Categorical.from_codes(levels.get_indexer(cells), levels)
        wanted = "one of the attribute's values"
    else:
        form = re.sub(r"'(.*?)'|([a-zA-Z])\2*", _date_field, details[0]) if details else "ISO8601"
        with reporting_damage(table.name, "ARFF file"):
            dates = pd.to_datetime(cells, format=form, errors="coerce", utc="%z" in form.lower())
        values, wanted = dates.array, "a date in the attribute's format"
    if (strays := pd.isna(values) & cells.notna().to_numpy()).any():
        row = int(strays.argmax())
        raise table.error(f"{quoted(cells.iloc[row])} is not {wanted}. Correct it.", at, row)
    return values


def _date_field(match: re.Match[str]) -> str:
    return match[1] if match[1] is not None else _DATE_FIELDS.get(match[0], match[0])
