"""Say in words what an encoding does to each column, for summaries and reports."""

import numpy as np

from mercer._estimators.summary import Facts
from mercer._support.wording import counted, listed, shortened
from mercer._tables.categories import Categories
from mercer._tables.encoding import CONSTANT, EMPTY, IDENTIFIER, IGNORED, LEFT_OUT, Encoding
from mercer._tables.levels import MISSING
from mercer._tables.names import FileLayout
from mercer._tables.quantities import DATE, DURATION, NUMBER, TIME

# A summary has a line for each of this many columns, or for each of this many groups of them.
MOST_COLUMNS, _MOST_GROUPS = 100, 50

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


def column_name(encoding: Encoding, at: int) -> str:
    """Return the column's name, in quotes only if it is long or would break a line."""
    name = encoding.names[at]
    return name if name and shortened(name)[1:-1] == name else shortened(name)


def encoding_facts(encoding: Encoding, layout: FileLayout | None) -> Facts:
    """Describe together the columns that are treated alike. The command's models have a layout."""
    used = [encoding.names[at] for at in encoding.used]
    facts = {"features": f"{len(used):,}: {listed(used)}"}
    groups: dict[str, list[str]] = {"encoded": [], "left out": []}
    for (kind, action), names in _grouped_columns(encoding).items():
        line = f"{listed(names)}: {action.removeprefix('left out, ')}"
        if kind == IDENTIFIER and layout:
            line += " (see --numeric and --categorical)"
        groups["left out" if kind in LEFT_OUT else "encoded"].append(line)
    for title, lines in groups.items():
        if (more := len(lines) - _MOST_GROUPS) > 0:
            lines[_MOST_GROUPS:] = [f"and {counted(more, 'more group')} of columns"]
        facts |= {title: "\n".join(lines)} if lines else {}
    known = {*encoding.names, layout and layout.target}
    if layout and (ignored := [name for name in layout.header if name not in known]):
        facts["ignored"] = listed(ignored)
    return facts | {"scaling": encoding.scale}


def _grouped_columns(encoding: Encoding) -> dict[tuple[str, str], list[str]]:
    """Return the names of the columns, grouped by their kind and by what is done to them."""
    groups: dict[tuple[str, str], list[str]] = {}
    for at, (name, kind) in enumerate(zip(encoding.names, encoding.kinds, strict=True)):
        groups.setdefault((kind, describe_column(encoding, at)), []).append(name)
    return groups


def _describe_categories(categories: Categories) -> str:
    common = categories.common_width
    pooled = int(np.count_nonzero(categories.slots[:MISSING] == common))
    parts = [f"category, {counted(common, 'level')} one-hot"]
    parts += [f"{counted(pooled, 'rarer level')} pooled"] * categories.has_pool
    if width := categories.scores.shape[1]:
        parts.append("with each level's frequency" + " and mean target" * (width > 1))
    return "; ".join(parts + ["gaps marked"] * categories.has_gaps)
