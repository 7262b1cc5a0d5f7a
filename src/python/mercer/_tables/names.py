"""Find columns by name."""

from collections.abc import Sequence
from typing import NamedTuple

from mercer._support.wording import listed
from mercer._tables.levels import plain


class FileLayout(NamedTuple):
    """The columns of the file on which the command trained a model."""

    features: list[str]
    header: list[str]  # All the columns. They identify new ones that have no names.
    target: str | None = None
    named: bool = True  # False if the file had no header. Columns then always go by position.

    def names_for(self, names: Sequence[str] | None, count: int) -> Sequence[str]:
        """Return the names that these columns had in the training file."""
        if names is not None and self.named:
            return names
        untargeted = [name for name in self.header if name != self.target]
        for layout in (self.header, untargeted, self.features):
            if len(layout) == count:
                return layout
        raise ValueError(
            f"Without names, columns are matched by position, but there are {count} and the "
            f"training file had {len(self.header or self.features)}. Only its target may be absent."
        )


def name_key(name: str) -> str:
    return plain(name).removeprefix("# ").casefold()  # NumPy writes a header as a comment


def find_name(name: str, names: Sequence[str]) -> list[int]:
    """Return the positions of the name. If it is absent, ignore letter case and spacing."""
    if exact := [at for at, each in enumerate(names) if each == name]:
        return exact
    key = name_key(name)
    return [at for at, each in enumerate(names) if name_key(each) == key]


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        exact.setdefault(name, []).append(at)
    # A column that is wanted under its own name cannot stand in for another.
    for name in exact.keys() - set(wanted):
        loose.setdefault(name_key(name), []).extend(exact[name])
    found = {name: exact.get(name) or loose.get(name_key(name), []) for name in wanted}
    if absent := [name for name in wanted if not found[name]]:
        raise ValueError(f"There is no column {listed(absent)}. The columns are {listed(names)}.")
    if repeated := [name for name in wanted if len(found[name]) > 1]:
        raise ValueError(f"More than one column is named {listed(repeated)}. Rename the others.")
    return [found[name][0] for name in wanted]
