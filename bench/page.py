"""Read and rewrite the measured tables of docs/performance.md.

A measured table or chart is followed by a caption, which names its section and its machine. The
table's headings choose what it shows: they are columns of the first table of the section that has
them all. The text around the tables is never changed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from bench.table import Table

MEASURED = re.compile(
    r"(?P<table>(?:^\|.*\n)+\n)?^\*Section `(?P<section>[\w-]+)`.*\*$", re.MULTILINE
)


def sections_of(page: str) -> set[str]:
    return {match["section"] for match in MEASURED.finditer(page)}


def cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")[1:-1]]


def rows_of(page: str, section: str) -> list[dict[str, str]]:
    """Return the rows of the section's first table on the page."""
    table = next(match["table"] for match in MEASURED.finditer(page) if match["section"] == section)
    headings, _, *rows = map(cells, table.strip().splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def rewritten(page: str, section: str, tables: Sequence[Table], setup: str) -> str:
    """Return the page with this section's new tables, and `setup` in their captions."""

    def replace(match: re.Match[str]) -> str:
        if match["section"] != section:
            return match[0]
        caption = f"*Section `{section}`. {setup}*"
        if not match["table"]:
            return caption
        headings = cells(match["table"].partition("\n")[0])
        for table in tables:
            if set(headings) <= set(table.formats):
                return f"{table.markdown(headings)}\n{caption}"
        raise ValueError(f"No table of the section {section} has the columns {headings}.")

    return MEASURED.sub(replace, page)
