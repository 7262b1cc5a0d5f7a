"""Decide what each column of a training table holds, and learn its `Encoding`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from mercer._support.arrays import Floats, Indices
from mercer._tables import identifiers
from mercer._tables.categories import find_codes, fit_categories
from mercer._tables.encoding import (
    CATEGORY,
    CONSTANT,
    EMPTY,
    IDENTIFIER,
    IGNORED,
    LEFT_OUT,
    Encoding,
    blocks,
    refuse_gaps,
    require_finite,
)
from mercer._tables.levels import MISSING
from mercer._tables.quantities import (
    DATE,
    NUMBER,
    QUANTITIES,
    TIME,
    find_quantities,
    holds_only_dates,
    read_quantities,
)
from mercer._tables.raw import Column, RawTable, Texts, as_texts
from mercer._tables.scaling import column_scaling


@dataclass
class Learner:
    """Fills in a blank encoding. A column whose kind is "" is decided from its values."""

    encoding: Encoding
    table: RawTable
    places: Indices
    weights: Floats | None  # They are positive.
    targets: Callable[[], Floats] | None
    dayfirst: bool | None
    max_levels: int
    own_means: dict[int, Floats] = field(default_factory=dict)
    _counters: dict[int, Floats] = field(default_factory=dict)
    _days: list[int] = field(default_factory=list)  # They hold numbers such as 20240131.

    def learn(self) -> None:
        kinds = self.encoding.kinds
        self._learn(np.flatnonzero([kind not in LEFT_OUT for kind in kinds]))
        self._learn_as({at: DATE for at in self._days if holds_only_dates(self._texts(at))})
        if not set(kinds) <= set(LEFT_OUT):
            self._learn_as({at: NUMBER for at in self._counters if self._is_feature(at)})
        elif self._counters:  # If nothing else is left, a counter is the x of a curve.
            self._learn_as(dict.fromkeys(self._counters, NUMBER))
        else:  # A model still needs a matrix, even one that says nothing.
            plain = np.where(self.table.is_numeric[self.places], NUMBER, CATEGORY).tolist()
            self._learn_as({at: plain[at] for at, kind in enumerate(kinds) if kind != IGNORED})

    def _texts(self, at: int) -> Texts:
        return as_texts(self.table.column(self.places[at]))

    def _is_feature(self, at: int) -> bool:
        """Return whether a counter is a time index or a rank, and not a count of the rows."""
        counter, targets = self._counters[at], self.targets() if self.targets else None
        if len(self._counters) > identifiers.MOST_COUNTERS:
            return targets is None or not identifiers.follows_sort(counter, targets)
        if targets is None or not identifiers.is_quantity(targets):
            return False
        if identifiers.follows_sort(counter, targets):
            return False
        rows = identifiers.in_order(counter)
        rows = rows[:: math.ceil(len(rows) / identifiers.TREND_ROWS)]
        encoding = replace(self.encoding, is_sparse=False)  # A copy keeps the caches unfilled.
        others = encoding.transform(self.table.take(rows), self.places)
        return identifiers.has_trend(others, targets[rows])

    def _learn_as(self, kinds: dict[int, str]) -> None:
        for at, kind in kinds.items():
            self.encoding.kinds[at] = kind
        self._learn(np.fromiter(kinds, np.int64))

    def _learn(self, positions: Indices) -> None:
        may_be_number = np.array(
            [self.encoding.kinds[at] in ("", NUMBER) for at in positions], bool
        )
        in_block = may_be_number & self.table.is_numeric[self.places[positions]]
        for block in blocks(positions[in_block], self.table.rows):
            self._learn_quantities(block, self.table.numbers(self.places[block]), NUMBER)
        for at in positions[~in_block].tolist():
            self._learn_column(at, self.table.column(self.places[at]))

    def _learn_column(self, at: int, column: Column) -> None:
        encoding = self.encoding
        kind, name = encoding.kinds[at], encoding.names[at]
        if kind in QUANTITIES:
            notation = encoding.notation(at)
            values = read_quantities(column, notation, name)
        elif not kind and (found := find_quantities(column, name, self.dayfirst)):
            notation, values = found
        else:
            self._learn_categories(at, column)
            return
        self._learn_quantities(np.array([at]), values[None], notation.kind)
        if encoding.kinds[at] == notation.kind:
            encoding.has_words[at] = notation.has_words
            if notation.kind in (DATE, TIME):
                cycles = notation.calendar.useful_cycles(values)
                encoding.calendars[at] = notation.calendar._replace(cycles=cycles)

    def _learn_quantities(self, block: Indices, columns: Floats, kind: str) -> None:
        encoding = self.encoding
        require_finite(columns, lambda at: encoding.names[block[at]])
        is_gap = np.isnan(columns)
        has_gaps = is_gap.any(axis=1)
        low, high = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
        found = np.full(len(block), kind, object)
        if encoding.scale != "none":  # A constant has no scale.
            found[(low == high) & ~has_gaps] = CONSTANT
        found[np.isnan(low)] = EMPTY
        for at in identifiers.may_count_rows(low, high, columns.shape[1]) if kind == NUMBER else ():
            if not encoding.kinds[block[at]] and identifiers.counts_rows(columns[at], self.targets):
                found[at] = IDENTIFIER
                self._counters[block[at]] = columns[at].copy()
        for at in np.flatnonzero((low >= 1e7) & (low < high) & (high < 1e8) & (kind == NUMBER)):
            if not encoding.kinds[block[at]] and identifiers.are_days(columns[at, ~is_gap[at]]):
                self._days.append(block[at])
        for at, each in zip(block.tolist(), found, strict=True):
            encoding.kinds[at] = encoding.kinds[at] or each
        columns[np.isnan(low)] = 0
        scaling = column_scaling(columns, self.weights, encoding.scale)
        encoding.fills[block], encoding.offsets[block], encoding.factors[block] = scaling
        is_used = np.array([encoding.kinds[at] == kind for at in block])
        encoding.has_gaps[block] = has_gaps & is_used
        if not encoding.takes_gaps and (has_gaps & is_used).any():
            first = (has_gaps & is_used).argmax()
            refuse_gaps(encoding.names[block[first]], is_gap[first])

    def _learn_categories(self, at: int, column: Column) -> None:
        encoding, texts = self.encoding, as_texts(column)
        if not encoding.kinds[at] and identifiers.names_rows(texts.counts(), self.table.rows):
            encoding.kinds[at] = IDENTIFIER
            return
        index, codes = find_codes(texts)
        if not encoding.kinds[at] and codes.min() == codes.max():
            encoding.kinds[at] = EMPTY if codes[0] == MISSING else CONSTANT
            return
        if not encoding.takes_gaps:
            refuse_gaps(encoding.names[at], codes == MISSING)
        encoding.kinds[at] = CATEGORY
        encoding.categories[at], own = fit_categories(
            index, codes, self.weights, self.max_levels, self.targets
        )
        if own is not None:
            self.own_means[at] = own
