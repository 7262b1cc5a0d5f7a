"""A file's columns, as numbers or as text, with errors that name the line and the column."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mercer._support.arrays import Floats, Indices
from mercer._support.wording import counted, listed
from mercer._tables.names import find_name, match_names
from mercer._tables.numbers import are_numbers, find_decimal_mark, is_missing, looks_numeric
from mercer.io._reader.cells import Cells
from mercer.io._reader.errors import FileError, quoted
from mercer.io._reader.records import Record

_CODE = re.compile(r"0\d+")
# Each request for the text of a parsed column reads the file again, so the fourth reads them all.
_SINGLE_READS = 3
_MANY = 1000  # With more distinct cells than this, a sample shows what a column holds.


@dataclass(eq=False)
class Table:
    """The columns of a file. Methods take a column by its position in `names`.

    A column is in `typed` if the file or its parser settled its type, and otherwise in `texts`.
    """

    name: str
    header: Record | None
    lines: Indices  # The line on which each row starts.
    typed: dict[int, Any]
    texts: dict[int, Cells]
    read_texts: Callable[[list[int]], Iterable[Cells]]  # It returns typed columns as written.
    notes: list[str] = field(default_factory=list)  # They say how the file was read.
    unit: str = "line"  # It is what `lines` count.
    decimal: str | None = None  # It is the file's mark, if that is known.
    prefers_points: bool = True  # Without other evidence, 1.234 is not a thousand and more.
    hides_codes: Callable[[], bool] = bool  # It says whether a typed number may have been 007.
    names: list[str] = field(default_factory=list)
    _reads: int = 0

    def __post_init__(self) -> None:
        width = len(self.typed.keys() | self.texts.keys())
        given = [*(self.header.cells if self.header else []), *[""] * width]
        given[0] = given[0].removeprefix("# ")
        if not self.names:
            last = next(
                (at for at in reversed(range(width)) if given[at] or not self.is_blank(at)), 0
            )
            self.names = [
                given[at] or (f"Unnamed: {at}" if self.named else str(at + 1))
                for at in range(last + 1)
            ]
        self.unnamed = [at for at in range(len(self.names)) if self.named and not given[at]]

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def named(self) -> bool:
        return self.header is not None

    def take(self, rows: NDArray[Any]) -> Self:
        """Return the table with only some rows, which are given as a mask."""
        return replace(
            self,
            lines=self.lines[rows],
            typed={at: values[rows] for at, values in self.typed.items()},
            texts={at: cells.take(rows) for at, cells in self.texts.items()},
            read_texts=lambda columns: (cells.take(rows) for cells in self.read_texts(columns)),
        )

    def error(self, problem: str, at: int, row: int | None = None) -> FileError:
        column = f"{at + 1} ({self.names[at]!r})" if self.named else str(at + 1)
        line = 0 if row is None else int(self.lines[row])
        return FileError(self.name, problem, line, column, self.unit)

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
            problem = str(error)[0].lower() + str(error)[1:]
            line = self.header.line if self.header else 0
            raise FileError(self.name, problem, line, unit=self.unit) from None

    def frame(self, text: Collection[int], remedy: str) -> Any:
        """Return each column that has a name or a value. Those in `text` are not converted."""
        padding = {at for at in self.unnamed if self.is_blank(at)}
        kept = [at for at in range(len(self.names)) if at not in padding]
        columns = {
            at: self.cells(at).series(np.nan) if at in text else self._values(at, remedy)
            for at in kept
        }
        return pd.DataFrame(columns, copy=False).set_axis([self.names[at] for at in kept], axis=1)

    def column(self, at: int, remedy: str = "Correct it.") -> Any:
        """Return the column in its own type, with NaN for a gap. Codes such as 007 are text."""
        return pd.Series(self._values(at, remedy), copy=False)

    def exact_column(self, at: int) -> Any:
        """Return the column in its own type if that loses nothing, and else as text."""
        values = self.typed.get(at)
        if values is not None and self.holds_numbers(at):
            is_rounded = values.dtype.kind == "f" and (np.abs(values) >= 2**53).any()
            values = None if is_rounded or self._holds_codes(at) else values
        return self.cells(at).series(np.nan) if values is None else pd.Series(values)

    def text(self, at: int) -> Any:
        """Return the column as it was typed, without the spaces around each cell."""
        return self.cells(at).series("")

    def cells(self, at: int) -> Cells:
        if at not in self.texts:
            self._reads += 1
            wanted = [at] if self._reads <= _SINGLE_READS else [*self.typed.keys() - self.texts]
            self.texts.update(zip(sorted(wanted), self.read_texts(sorted(wanted)), strict=True))
        return self.texts[at]

    def is_blank(self, at: int) -> bool:
        if at in self.typed and not pd.isna(self.typed[at]).all():
            return False
        return all(cells.distinct == [""] for cells in (self.cells(at).sample, self.cells(at)))

    def is_typed(self, at: int) -> bool:
        """Return whether the file stores the column as dates, durations or categories."""
        dtype = self.typed[at].dtype if at in self.typed else np.dtype(object)
        return dtype.kind in "Mm" or isinstance(dtype, pd.CategoricalDtype)

    def holds_numbers(self, at: int) -> bool:
        """Return whether the column is meant to hold numbers, even if a few cells are words."""
        if at in self.typed:
            return self.typed[at].dtype.kind in "iuf"
        cells = self.texts[at]
        if len(cells.sample.distinct) > _MANY or not any(map(looks_numeric, cells.sample.distinct)):
            cells = cells.sample
        return are_numbers(cells.counts())

    def gaps(self, at: int, words: Collection[str] | None = None) -> NDArray[np.bool_]:
        """Return which cells are empty or among the `words`. The default words suit numbers."""
        if at in self.typed and words is None and self.holds_numbers(at):
            return np.asarray(pd.isna(self.typed[at]))
        cells = self.cells(at)
        absent = [is_missing(x) if words is None else not x or x in words for x in cells.distinct]
        return np.asarray(np.array(absent)[cells.codes])

    def numbers(self, at: int, remedy: str = "Correct it.") -> Floats:
        """Return the column as numbers, with NaN where a value is missing."""
        return self._numbers(at, remedy).astype(np.float64, copy=False)

    def check_missing(self, at: int, values: Any, policy: str | None) -> int:
        """Return the number of missing values. They are an error unless the policy is "fill"."""
        if policy != "fill":
            self.require_complete(at, values, "Fill it in, or fit with --missing fill.")
        return int(_missing_cells(values).sum())

    def require_complete(self, at: int, values: Any, remedy: str) -> None:
        if (absent := _missing_cells(values)).any():
            row, count = absent.argmax(), absent.sum()
            shown = f" ({quoted(cell)})" if (cell := self.cells(at).at(row)) else ""
            others = f", like {count - 1:,} more in this column" if count > 1 else ""
            raise self.error(f"the value is missing{shown}{others}. {remedy}", at, row)

    def _values(self, at: int, remedy: str) -> Any:
        if self.holds_numbers(at) and not self._holds_codes(at):
            values = self._numbers(at, remedy)
            return self.typed.get(at, values)
        if at in self.typed and not self.holds_numbers(at):
            return self.typed[at]
        if self.texts[at].are_missing():
            return np.full(len(self), np.nan)
        return self.texts[at].series(np.nan)

    def _holds_codes(self, at: int) -> bool:
        if at in self.typed and not self.hides_codes():
            return False
        return any(map(_CODE.fullmatch, self.cells(at).distinct))

    def _numbers(self, at: int, remedy: str) -> NDArray[Any]:
        if at in self.typed and self.holds_numbers(at):
            values = np.asarray(self.typed[at])
            strays = np.isinf(values)
        else:
            cells, unit = self.cells(at).without_unit()
            values = cells.numbers(self._decimal_mark(at, cells))
            values = values / 100 if unit == "%" else values
            if (strays := ~np.isfinite(values)).any():
                strays &= ~self.gaps(at)
        if strays.any():
            row, more = int(strays.argmax()), int(strays.sum()) - 1
            cell = self.cells(at).at(row)
            kind = "plain, finite number" if looks_numeric(cell) else "number"
            others = f", like {counted(more, 'other cell')} there" if more else ""
            if row == 0 and not self.named:
                remedy += f" If this {self.unit} is the header, pass --header {self.lines[0]}."
            raise self.error(f"{quoted(cell)} is not a {kind}{others}. {remedy}", at, row)
        return values

    @cached_property
    def _file_mark(self) -> str | None:
        numeric = (x for at, x in self.texts.items() if self.holds_numbers(at))
        return self.decimal or find_decimal_mark(cell for x in numeric for cell in x.distinct)

    def _decimal_mark(self, at: int, cells: Cells) -> str:
        """Return the mark that the column needs, or else that of the file."""
        own = find_decimal_mark(cells.sample.counts().elements()) or find_decimal_mark(
            cells.distinct
        )
        if own == "." or (own and self._file_mark != "."):
            return own
        point, comma = cells.numbers("."), cells.numbers(",")
        row = int((differ := ~np.isnan(comma) & (point != comma)).argmax())
        if own:
            problem = "has a decimal comma, but the file has points. If it is a number, pass"
            raise self.error(f"{quoted(cells.at(row))} {problem} --decimal ,", at, row)
        if self._file_mark or not differ[row] or (self.prefers_points and "," not in cells.at(row)):
            return self._file_mark or "."
        problem = f"{quoted(cells.at(row))} could be {point[row]:g} or {comma[row]:g}."
        raise self.error(f"{problem} Settle it with --decimal . or --decimal ,", at, row)


def _missing_cells(values: Any) -> Any:
    """Return which cells are missing, in a column of any type."""
    if isinstance(values, np.ndarray):
        return np.isnan(values)
    return (values.isna() | (values == "")).to_numpy()
