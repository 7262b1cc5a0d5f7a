"""List names and counts in messages and reports."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

_MOST_LISTED, _LONGEST_SHOWN = 8, 60


def shortened(text: str) -> str:
    """Return the text in quotes, without its end if it is long."""
    return repr(text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}...")


def listed(names: Sequence[Any], write: Callable[[Any], str] = shortened) -> str:
    shown = ", ".join(map(write, names[:_MOST_LISTED]))
    more = len(names) - _MOST_LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown


def listed_numbers(numbers: Iterable[float]) -> str:
    return listed([*numbers], "{:.4g}".format)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
