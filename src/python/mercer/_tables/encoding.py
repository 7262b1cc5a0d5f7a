"""What a `TableEncoder` has learnt, and the matrix that it makes of a table.

The outputs follow the order of the input columns. A quantity gives its scaled value, then a date's
cycles, then an indicator if it had gaps. Numeric columns are handled in blocks, so that a wide
table or a single row costs little for each column.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._support.arrays import Floats, Indices, Rows
from mercer._support.memory import require_room
from mercer._support.parameters import Message, ParameterError
from mercer._support.wording import counted
from mercer._tables.categories import Categories
from mercer._tables.dates import PERIODS, Calendar
from mercer._tables.levels import MISSING, UNSEEN
from mercer._tables.quantities import NUMBER, QUANTITIES, Notation, read_quantities
from mercer._tables.raw import Column, RawTable, Texts, as_texts
from mercer._tables.scaling import RANGE_SCALES, soften, soften_slopes, unsoften

CATEGORY = "category"
IDENTIFIER, CONSTANT, EMPTY, IGNORED = LEFT_OUT = ("identifier", "constant", "empty", "ignored")
KINDS = (*QUANTITIES, CATEGORY, *LEFT_OUT)

_BLOCK_CELLS = 2**20


def blocks(positions: Indices, rows: int) -> Iterator[Indices]:
    step = max(_BLOCK_CELLS // rows, 1)
    return (positions[start : start + step] for start in range(0, len(positions), step))


def require_finite(columns: Floats, names: Callable[[int], str]) -> None:
    if np.isinf(columns).any():
        at, row = np.argwhere(np.isinf(columns))[0]
        raise ValueError(
            f"Column {names(at)!r} has an infinity in row {row} (counted from 0). Replace it with "
            "a finite number or a gap."
        )


def refuse_gaps(name: str, is_gap: NDArray[np.bool_]) -> None:
    if is_gap.any():
        problem = (
            f"Column {name!r} has {counted(is_gap.sum(), 'missing value')}, the first at position "
            f"{is_gap.argmax()}."
        )
        raise ParameterError(Message(problem, missing='fill them in, or fit with {} set to "fill"'))


@dataclass(eq=False)
class Encoding:
    """Each list and array has an entry for each input column."""

    names: list[str]
    kinds: list[str]
    scale: str
    takes_gaps: bool
    is_sparse: bool
    # A gap in a quantity becomes its fill. Then x becomes (x − offset) · factor.
    fills: Floats
    offsets: Floats
    factors: Floats
    has_gaps: NDArray[np.bool_]
    has_words: NDArray[np.bool_]
    calendars: list[Calendar | None]
    categories: list[Categories | None]

    def notation(self, at: int) -> Notation:
        return Notation(self.kinds[at], self.calendars[at] or Calendar(), bool(self.has_words[at]))

    def outputs(self, at: int) -> list[tuple[str, str]]:
        """Return the role of each output of a column, and the end of its name."""
        if categories := self.categories[at]:
            return categories.outputs()
        if self.kinds[at] in LEFT_OUT:
            return []
        cycles = calendar.cycles if (calendar := self.calendars[at]) else ()
        waves = [("cycle", f"{cycle}_{wave}") for cycle in cycles for wave in ("sin", "cos")]
        return [("number", ""), *waves, *[("gap", "missing")] * bool(self.has_gaps[at])]

    @cached_property
    def starts(self) -> Indices:
        """The first output of each column, and then the number of outputs."""
        return np.cumsum([0, *(len(self.outputs(at)) for at in range(len(self.names)))])

    @cached_property
    def used(self) -> Indices:
        return np.flatnonzero([kind not in LEFT_OUT for kind in self.kinds])

    @cached_property
    def _is_number(self) -> NDArray[np.bool_]:
        return np.array([kind == NUMBER for kind in self.kinds])

    def in_units(self, at: int, values: Floats) -> Floats:
        """Return the quantities that have these scaled values."""
        z = unsoften(values) if self.scale == "robust" else values
        return np.asarray(z / (self.factors[at] or np.inf) + self.offsets[at])

    def means(self, at: int, column: Column) -> Floats:
        """Return the target means of a column of categories."""
        categories = self.categories[at]
        assert categories is not None
        return categories.scores[categories.index.codes(as_texts(column)), 1:]

    def transform(
        self,
        table: RawTable,
        places: Indices,
        own_means: dict[int, Floats] | None = None,
        on_unseen: Callable[[int, Texts, NDArray[np.bool_]], None] | None = None,
    ) -> Rows:
        """Return the matrix. Input column j is the table's column `places[j]`."""
        out = (_SparseOutput if self.is_sparse else _DenseOutput)(table.rows, int(self.starts[-1]))
        in_block = self._is_number[self.used] & table.is_numeric[places[self.used]]
        for block in blocks(self.used[in_block], table.rows):
            self._put_quantities(out, block, table.numbers(places[block]))
        for at in self.used[~in_block].tolist():
            column, start = table.column(places[at]), self.starts[at]
            if categories := self.categories[at]:
                codes = categories.index.codes(texts := as_texts(column))
                if not self.takes_gaps:
                    refuse_gaps(self.names[at], codes == MISSING)
                if on_unseen and (codes == UNSEEN).any():
                    on_unseen(at, texts, codes == UNSEEN)
                out.put_ones(start, categories.slots[codes])
                if categories.scores.size:
                    scores = categories.scores[codes]
                    if own_means and at in own_means:
                        scores[:, 1:] = own_means[at]
                    self._put_centred(out, start + categories.hot_width, scores.T)
                continue
            values = read_quantities(column, self.notation(at), self.names[at])
            if (calendar := self.calendars[at]) and calendar.cycles:
                self._put_centred(out, start + 1, np.array(calendar.waves(values)))
            self._put_quantities(out, np.array([at]), values[None])
        return out.matrix()

    def slopes(self, table: RawTable, places: Indices) -> Floats:
        """Return the slope of each output by its own column. It is NaN for a category or a gap."""
        slopes = np.zeros((table.rows, int(self.starts[-1])))
        for at in self.used.tolist():
            own = slopes[:, self.starts[at] : self.starts[at + 1]]
            if self.categories[at]:
                own[:] = np.nan
                continue
            values = read_quantities(table.column(places[at]), self.notation(at), self.names[at])
            with np.errstate(over="ignore"):
                scaled = (values - self.offsets[at]) * self.factors[at]
            own[:, 0] = self.factors[at] * (soften_slopes(scaled) if self.scale == "robust" else 1)
            if self.scale == "positive":
                own[scaled < 0, 0] = 0
            if calendar := self.calendars[at]:
                waves, size = calendar.waves(values), 0.5 if self.scale in RANGE_SCALES else 1
                for sine, cycle in zip(range(0, len(waves), 2), calendar.cycles, strict=True):
                    speed = size * 2 * np.pi / PERIODS[cycle]
                    own[:, sine + 1], own[:, sine + 2] = (
                        speed * waves[sine + 1],
                        -speed * waves[sine],
                    )
            own[np.isnan(values)] = np.nan
        return slopes

    def _put_centred(self, out: "_DenseOutput", start: int, columns: Floats) -> None:
        if self.scale in RANGE_SCALES:
            columns = (1 + columns / np.maximum(np.abs(columns), 1)) / 2
        out.put(start + np.arange(len(columns)), columns)

    def _put_quantities(self, out: "_DenseOutput", block: Indices, columns: Floats) -> None:
        if not np.isfinite(columns).all():
            require_finite(columns, lambda at: self.names[block[at]])
            is_gap, marked = np.isnan(columns), self.has_gaps[block]
            if not self.takes_gaps:
                first = is_gap.any(axis=1).argmax()
                refuse_gaps(self.names[block[first]], is_gap[first])
            out.put(self.starts[block[marked] + 1] - 1, is_gap[marked])
            columns = np.where(is_gap, self.fills[block, None], columns)
        with np.errstate(over="ignore"):
            scaled = (columns - self.offsets[block, None]) * self.factors[block, None]
        if self.scale == "robust":
            soften(scaled)
        elif self.scale == "positive":
            np.maximum(scaled, 0, out=scaled)
        out.put(self.starts[block], scaled)


class _DenseOutput:
    def __init__(self, rows: int, width: int) -> None:
        remedy = "Encode fewer rows at a time, lower max_levels, or set sparse_output."
        require_room((rows, width), 8, "The encoded table", remedy)
        self._matrix, self._rows = np.zeros((rows, width)), np.arange(rows)

    def put(self, outputs: Indices, columns: NDArray[Any]) -> None:
        self._matrix[:, outputs] = columns.T

    def put_ones(self, start: int, slots: Indices) -> None:
        """Set output `start + slot` of each row, unless its slot is -1."""
        self._matrix[self._rows, start + np.maximum(slots, 0)] = slots >= 0

    def matrix(self) -> Rows:
        return self._matrix


class _SparseOutput(_DenseOutput):
    def __init__(self, rows: int, width: int) -> None:
        self._shape, self._rows = (rows, width), np.arange(rows)
        self._entries: list[tuple[Indices, Indices, NDArray[Any]]] = []

    def put(self, outputs: Indices, columns: NDArray[Any]) -> None:
        at, rows = np.nonzero(columns)
        self._entries.append((rows, outputs[at], columns[at, rows]))

    def put_ones(self, start: int, slots: Indices) -> None:
        rows = self._rows[slots >= 0]
        self._entries.append((rows, start + slots[rows], np.ones(len(rows))))

    def matrix(self) -> Rows:
        rows, outputs, values = map(np.concatenate, zip(*self._entries, strict=True))
        places = rows.astype(np.int32), outputs.astype(np.int32)  # as scikit-learn needs
        return sparse.csr_array((values, places), self._shape, np.float64)
