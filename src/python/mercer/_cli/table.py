"""Read the columns of a CSV or TSV file with pandas, as numbers or as text."""

import io
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mercer._cli.numbers import ParsedColumn, is_missing, looks_numeric
from mercer._cli.outline import Outline
from mercer._cli.source import FileError, Source, located, quoted
from mercer._support.arrays import Floats
from mercer._tables.names import counted, find_name, listed, match_names, name_key

_TOTALS = {"total", "totals", "grand total", "sum"}
# A column such as 2, 3, 4, "more" is categorical. It has at most this many distinct numbers, and
# words fill at least this share and this number of its cells.
_FEW_NUMBERS, _COMMON_SHARE, _COMMON_COUNT = 10, 0.2, 3
_SAMPLE_ROWS = 2000


class Table:
    """The columns of a file. Methods take a column by its position in `names`."""

    def __init__(self, source: Source, outline: Outline, decimal: str | None) -> None:
        self.name, self.encoding, self.outline = source.name, source.encoding, outline
        self.named, self._decimal = outline.header is not None, decimal
        self._body = outline.body.encode()
        self._texts: dict[int, Any] = {}
        self._readings: dict[int, ParsedColumn] = {}
        self._parsed = self._read(range(outline.width), None)
        self._load_text([at for at in self._parsed if not self._is_parsed(at)])

        header = [*(outline.header.cells if outline.header else []), *[""] * outline.width]
        header[0] = header[0].removeprefix("# ")
        used = [at for at in self._parsed if header[at] or not self.is_blank(at)]
        self.names = [
            header[at] or (f"Unnamed: {at}" if self.named else str(at + 1))
            for at in range(max(used) + 1)
        ]
        self.unnamed = [at for at in range(len(self.names)) if self.named and not header[at]]
        self._warn_of_totals()

    def __len__(self) -> int:
        return len(self.outline.lines)

    def error(self, problem: str, at: int, row: int | None = None) -> FileError:
        line = 0 if row is None else self.outline.lines[row]
        return FileError(self.name, problem, line, self._place(at))

    def choose(self, flag: str, given: Sequence[str]) -> list[int]:
        """Return the columns that a flag lists, by name or by number from 1."""
        chosen = []
        for entry in given:
            names = [entry] if find_name(entry, self.names) else entry.split(",")
            for name in filter(None, map(str.strip, names)):
                found = find_name(name, self.names)
                if not found and name.isdecimal() and 1 <= int(name) <= len(self.names):
                    found = [int(name) - 1]
                if not found:
                    known = f"The columns are {listed(self.names)}."
                    if not self.named:
                        known = f"It has no header, so use a number from 1 to {len(self.names)}."
                    raise FileError(self.name, f"{flag} {name!r} is not a column. {known}")
                chosen += found
        return list(dict.fromkeys(chosen))

    def choose_one(self, flag: str, given: str) -> int:
        chosen = self.choose(flag, [given])
        if len(chosen) != 1:
            raise FileError(self.name, f"{flag} takes one column, but {given!r} is {len(chosen)}.")
        return chosen[0]

    def match(self, wanted: Sequence[str], names: Sequence[str]) -> list[int]:
        try:
            return match_names(wanted, names)
        except ValueError as error:
            header = self.outline.header
            problem = str(error)[0].lower() + str(error)[1:]
            raise FileError(self.name, problem, header.line if header else 0) from None

    def text(self, at: int) -> Any:
        """Return the column as it was typed, without the spaces around each cell."""
        self._load_text([at])
        return self._texts[at]

    def is_blank(self, at: int) -> bool:
        return not self._is_parsed(at) and not (self.text(at) != "").any()

    def holds_numbers(self, at: int) -> bool:
        """Return whether the column is meant to hold numbers, even if a few cells are words."""
        if self._is_parsed(at):
            return True
        cells = self.text(at)
        if len(cells) > _SAMPLE_ROWS and all(map(looks_numeric, cells.iloc[:: len(cells) // 100])):
            return True
        counts = cells.value_counts()
        counts = counts[[not is_missing(cell) for cell in counts.index]]
        numbers = counts[[looks_numeric(cell) for cell in counts.index]]
        words = counts.sum() - numbers.sum()
        if len(numbers) > _FEW_NUMBERS:
            return bool(numbers.sum() > words or len(numbers) > len(counts) - len(numbers))
        is_common = words >= max(_COMMON_SHARE * counts.sum(), _COMMON_COUNT)
        return bool(numbers.sum() >= max(words, 1) and not is_common)

    def numbers(self, at: int, remedy: str = "Correct it.") -> Floats:
        """Return the column as numbers, with NaN where a value is missing."""
        if self._is_parsed(at) and (self._is_plain or self._parsed[at].dtype.kind != "f"):
            values: Floats = self._parsed[at].to_numpy(np.float64)
        else:
            values = self._read_numbers(at)
        if suspects := np.flatnonzero(~np.isfinite(values)).tolist():
            cells = self.text(at).to_numpy()
            strays = [row for row in suspects if not is_missing(cells[row])]
            if strays:
                cell, more = cells[strays[0]], len(strays) - 1
                kind = "plain, finite number" if looks_numeric(cell) else "number"
                others = f", like {counted(more, 'other cell')} there" if more else ""
                if strays[0] == 0 and not self.named:
                    remedy += f" If this line is the header, pass --header {self.outline.lines[0]}."
                raise self.error(f"{quoted(cell)} is not a {kind}{others}. {remedy}", at, strays[0])
        return values

    def check_missing(self, at: int, values: Any, policy: str | None) -> int:
        """Return the number of missing values. They are an error unless the policy is "fill"."""
        if policy != "fill":
            self.require_complete(at, values, "Fill it in, or fit with --missing fill.")
        return int(_missing_cells(values).sum())

    def require_complete(self, at: int, values: Any, remedy: str) -> None:
        if (absent := _missing_cells(values)).any():
            row, count = absent.argmax(), absent.sum()
            cell = self.text(at).iloc[row]
            shown = f" ({quoted(cell)})" if cell else ""
            others = f", like {count - 1:,} more in this column" if count > 1 else ""
            raise self.error(f"the value is missing{shown}{others}. {remedy}", at, row)

    def _place(self, at: int) -> str:
        return f"{at + 1} ({self.names[at]!r})" if self.named else str(at + 1)

    def _read(self, columns: Sequence[int], dtype: type | None) -> Any:
        try:
            frame = pd.read_csv(
                io.BytesIO(self._body),
                sep=self.outline.separator,
                header=None,
                names=range(self.outline.width),
                usecols=columns,
                index_col=False,
                dtype=dtype,
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError:
            frame = ()
        if len(frame) != len(self):
            raise FileError(self.name, "a quote is left open.", self.outline.lines[-1])
        return frame

    def _load_text(self, columns: Sequence[int]) -> None:
        if new := [at for at in columns if at not in self._texts]:
            for at, cells in self._read(new, str).items():
                self._texts[at] = cells.str.strip()

    def _is_parsed(self, at: int) -> bool:
        return self._parsed[at].dtype.kind in "iuf"

    def _with_each_mark(self, at: int) -> ParsedColumn:
        if at not in self._readings:
            self._readings[at] = ParsedColumn(self.text(at))
        return self._readings[at]

    @cached_property
    def _is_plain(self) -> bool:
        """Return whether nothing suggests that the point in 1.234 could separate thousands."""
        if self._decimal:
            is_plain = self._decimal == "."
        else:
            unparsed = [at for at in self._parsed if not self._is_parsed(at)]
            is_plain = self.outline.separator != ";" and self._evidence(unparsed) >= 0
        if not is_plain:
            self._load_text(list(self._parsed))
        return is_plain

    @cached_property
    def _file_evidence(self) -> int:
        return self._evidence(list(self._parsed))

    def _evidence(self, columns: Sequence[int]) -> int:
        self._load_text(columns)
        return sum(self._with_each_mark(at).evidence for at in columns if self.holds_numbers(at))

    def _read_numbers(self, at: int) -> Floats:
        """Read with the decimal mark that the column needs, or else with that of the file."""
        readings = self._with_each_mark(at)
        if self._decimal:
            return readings.point if self._decimal == "." else readings.comma
        evidence = readings.evidence
        if not evidence and (ambiguous := readings.ambiguous()).any():
            cell = self.text(at).iloc[row := ambiguous.argmax()]
            is_usual = "," not in cell and self._is_plain
            evidence = 1 if is_usual else self._file_evidence
            if not evidence:
                either = f"{readings.point[row]:g} or {readings.comma[row]:g}"
                remedy = "Settle it with --decimal . or --decimal ,"
                raise self.error(f"{quoted(cell)} could be {either}. {remedy}", at, row)
        if evidence < 0 and self._file_evidence > 0:
            place = located(self.name, column=self._place(at))
            problem = "this is read with decimal commas, though the file mostly has points."
            warnings.warn(f"{place}: {problem} See --categorical.", stacklevel=2)
        return readings.comma if evidence < 0 else readings.point

    def _warn_of_totals(self) -> None:
        cells = self._texts.get(0)
        if cells is None or name_key(cells.iloc[-1]) not in _TOTALS:
            return
        if (cells == cells.iloc[-1]).sum() == 1:
            place = located(self.name, self.outline.lines[-1])
            warnings.warn(f"{place}: if this is a row of totals, remove it.", stacklevel=2)


def _missing_cells(values: Any) -> Any:
    """Return which cells are missing, in a column of numbers or of text."""
    return np.isnan(values) if isinstance(values, np.ndarray) else (values == "").to_numpy()
