"""The string kernels of the command, and the column of a file that they read."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from mercer import kernels
from mercer._cli.arguments import STRING_KERNELS
from mercer._support.arrays import Rows
from mercer._support.readings import Reading, first_stray
from mercer._support.warnings import warn
from mercer._support.wording import listed
from mercer.io._reader.errors import FileError
from mercer.io._reader.table import Table
from mercer.kernels import Kernel

_KINDS = {"spectrum": "Spectrum", "subsequence": "Subsequence", "weighted-degree": "WeightedDegree"}

# The values that --tune may try, and the ones that it starts with.
_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20)
_CANDIDATES: dict[str, tuple[Sequence[float], Sequence[float]]] = {
    "length": (_LENGTHS, (2, 3, 4, 5, 6)),
    "degree": (_LENGTHS, (3, 4, 5, 6, 8)),
    "decay": ((0.1, 0.25, 0.5, 0.75, 0.9), (0.25, 0.5, 0.75)),
}


def string_kernel(name: str, parameters: dict[str, Any]) -> Kernel:
    """Return the kernel, normalised so that a string's length does not decide its weight."""
    kernel: Kernel = getattr(kernels, _KINDS[name])(**parameters)
    return kernel.normalized()


def readings_of(options: Namespace) -> list[Reading]:
    """Return what the kernel that the flags describe expects of its strings."""
    names = {*STRING_KERNELS[options.kernel]} & {"alphabet", "reverse_complement"}
    given = {name: x for name in names if (x := getattr(options, name)) is not None}
    return string_kernel(options.kernel, given)._readings()


def tunable(names: Sequence[str]) -> list[str]:
    """Return those of a string kernel's parameters that --tune can choose."""
    return [name for name in _CANDIDATES if name in names]


def best_parameters(
    names: Sequence[str], score: Callable[[dict[str, float]], float]
) -> dict[str, float]:
    """Choose each parameter in turn. The search goes on past an end while the score improves."""
    chosen: dict[str, float] = {}
    for name in names:
        (candidates, usual), scores = _CANDIDATES[name], {}
        tried, waiting = set(), list(usual)
        while waiting:
            for value in waiting:
                with suppress(ValueError):  # For example, the length is too short for --mismatches.
                    scores[value] = score(chosen | {name: value})
            tried.update(waiting)
            if not scores:
                return chosen  # The caller's own attempt then reports the cause.
            at = candidates.index(best := max(scores, key=scores.__getitem__))
            waiting = [x for x in candidates[max(at - 1, 0) : at + 2] if x not in tried]
        chosen[name] = best
    return chosen


def find_strings(table: Table, features: list[int], given: str | None) -> int:
    """Return the column of strings: the one that --text names, or else the only one there is."""
    if given is not None:
        if (at := table.choose_one("--text", given)) not in features:
            raise table.error("it is the --text, so it cannot be the target or be left out.", at)
        return at
    if len(features) == 1:
        return features[0]
    texts = [at for at in features if not (table.holds_numbers(at) or table.is_typed(at))]
    if len(texts) != 1:
        names = listed([table.names[at] for at in texts or features])
        problem = f"a string kernel reads one column, which may be any of {names}."
        raise FileError(table.name, f"{problem} Choose it with --text.")
    warn(
        f"A string kernel reads one column, so only {table.names[texts[0]]!r} is used. Confirm it "
        "with --text."
    )
    return texts[0]


def read_strings(table: Table, at: int, readings: Sequence[Reading]) -> Rows:
    """Return a column as it was typed. No cell is a gap, and an empty one is the empty string."""
    strings = table.text(at).to_numpy(object)
    for _, _, alphabet, limit in readings:
        if alphabet and (stray := first_stray(strings, alphabet)):
            problem = f"{stray[1]!r} is not in the kernel's alphabet, {alphabet!r:.80}."
            raise table.error(problem, at, stray[0])
        for row, string in enumerate(strings):
            if limit and len(string) > limit:
                problem = f"it has {len(string):,} letters, but the kernel's limit is {limit:,}."
                raise table.error(problem, at, row)
    return strings
