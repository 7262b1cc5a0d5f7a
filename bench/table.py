"""Print results as a Markdown table while they arrive, and keep them for the JSON file."""

from __future__ import annotations

from typing import Any


class Table:
    def __init__(self, title: str, columns: dict[str, str]) -> None:
        """`columns` maps each heading to a format, such as "<12" or ">8.2f"."""
        self.title = title
        self.rows: list[dict[str, Any]] = []
        self._columns = columns
        self._widths = [len(format(0, spec)) for spec in columns.values()]
        print(f"\n## {title}\n")
        self._print(list(columns))
        self._print(["-" * width for width in self._widths])

    def add(self, *values: Any) -> None:
        self.rows.append(dict(zip(self._columns, values, strict=True)))
        cells = zip(values, self._columns.values(), strict=True)
        self._print(["" if value is None else format(value, spec) for value, spec in cells])

    def _print(self, cells: list[str]) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)
