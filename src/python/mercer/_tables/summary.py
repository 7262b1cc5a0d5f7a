"""Say in words what an encoding does to each column."""

import numpy as np

from mercer._support.wording import counted
from mercer._tables.categories import Categories
from mercer._tables.encoding import CONSTANT, EMPTY, IDENTIFIER, IGNORED, Encoding
from mercer._tables.levels import MISSING
from mercer._tables.quantities import DATE, DURATION, NUMBER, TIME

_ACTIONS = {
    NUMBER: "number",
    DATE: "date, as elapsed time",
    TIME: "time, as seconds since midnight",
    DURATION: "duration, in seconds",
    IDENTIFIER: "left out, because it identifies or counts the rows",
    CONSTANT: "left out, because it is constant",
    EMPTY: "left out, because it has no values",
    IGNORED: "left out, as asked",
}


def describe_column(encoding: Encoding, at: int) -> str:
    if categories := encoding.categories[at]:
        return _describe_categories(categories)
    text = _ACTIONS[encoding.kinds[at]]
    if (calendar := encoding.calendars[at]) and calendar.cycles:
        text += f" and its place in the {', '.join(calendar.cycles)}"
    if calendar and calendar.dayfirst is not None:
        text += f"; {'day' if calendar.dayfirst else 'month'} first"
    if encoding.has_gaps[at]:
        text += f"; gaps{' and words' * bool(encoding.has_words[at])} filled and marked"
    return text


def describe_columns(encoding: Encoding) -> dict[tuple[str, str], list[str]]:
    """Return the names of the columns, grouped by their kind and by what is done to them."""
    groups: dict[tuple[str, str], list[str]] = {}
    for at, (name, kind) in enumerate(zip(encoding.names, encoding.kinds, strict=True)):
        groups.setdefault((kind, describe_column(encoding, at)), []).append(name)
    return groups


def _describe_categories(categories: Categories) -> str:
    common = categories.hot_width - categories.has_pool - categories.has_gaps
    pooled = int(np.count_nonzero(categories.slots[:MISSING] == common))
    parts = [f"category, {counted(common, 'level')} one-hot"]
    parts += [f"{counted(pooled, 'rarer level')} pooled"] * categories.has_pool
    if width := categories.scores.shape[1]:
        parts.append("with each level's frequency" + " and mean target" * (width > 1))
    return "; ".join(parts + ["gaps marked"] * categories.has_gaps)
