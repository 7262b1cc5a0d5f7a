"""Print results as a Markdown table while they arrive, and keep them for the JSON file and docs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

_LEAST_WIDTH = 9


class Table:
    def __init__(self, title: str, *columns: str) -> None:
        """A column is a heading, which may end in a format, as in "Score:.4f" or "Model:<20".

        Text needs a format with "<". Without a format, a number gets three significant digits.
        """
        self.title = title
        self.rows: list[dict[str, Any]] = []
        self.formats = dict(column.partition(":")[::2] for column in columns)
        self._widths = [
            max(len(heading), len(format(0, spec)), _LEAST_WIDTH)
            for heading, spec in self.formats.items()
        ]
        print(f"\n## {title}\n")
        self._print(self.formats)
        self._print("-" * width for width in self._widths)

    def add(self, *values: Any) -> None:
        self.rows.append(dict(zip(self.formats, values, strict=True)))
        self._print(map(_cell, values, self.formats.values()))

    def markdown(self, headings: Sequence[str]) -> str:
        """Return these columns, without the padding."""
        rules = ("---" if "<" in self.formats[heading] else "--:" for heading in headings)
        rows = ([_cell(row[x], self.formats[x]).strip() for x in headings] for row in self.rows)
        return "\n".join([_line(headings), f"|{'|'.join(rules)}|", *map(_line, rows), ""])

    def _print(self, cells: Iterable[str]) -> None:
        print(_line(map(str.ljust, cells, self._widths)), flush=True)


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(value: Any, spec: str) -> str:
    if value is None:
        return ""
    if spec:
        return format(value, spec)
    if isinstance(value, Integral) or value == 0 or not math.isfinite(value):
        return f"{value:,.0f}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
