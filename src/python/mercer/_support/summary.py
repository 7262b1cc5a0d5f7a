"""Named facts as a table, for a terminal and for a notebook."""

from collections.abc import Iterable
from html import escape
from typing import Self

_WIDEST_NAME = 30  # A longer name pushes its own text aside, and not that of the others.
_CELL = "text-align: left; vertical-align: top; white-space: pre-wrap"


class Summary(str):
    """A table of two columns. It is a string, which a notebook shows as HTML."""

    _rows: list[tuple[str, str]]

    @classmethod
    def _of(cls, rows: Iterable[tuple[str, str]]) -> Self:
        rows = list(rows)
        width = min(max(len(name) for name, _ in rows), _WIDEST_NAME)
        new_line = "\n" + " " * (width + 2)
        lines = (f"{name:<{width}}  " + text.replace("\n", new_line) for name, text in rows)
        summary = cls("\n".join(lines))
        summary._rows = rows
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th style="{_CELL}">{_as_html(name)}</th>'
            f'<td style="{_CELL}; font-family: monospace">{_as_html(text)}</td></tr>'
            for name, text in self._rows
        )
        return f"<table>{rows}</table>"


def _as_html(text: str) -> str:
    """MathJax would typeset what stands between two dollar signs, unless a tag parts them."""
    return escape(text).replace("$", "<span>$</span>")
