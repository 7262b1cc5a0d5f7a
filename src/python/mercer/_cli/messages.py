"""Errors and warnings on one line each, with the library's parameters named as flags."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mercer._cli.source import FileError

_FLAGS = "C|gamma|degree|coef0|epsilon|nu|alpha"
_TRANSLATIONS = [
    (r"epsilon=\S+ is the", "--epsilon is the"),  # the figure is in standardised units
    (rf'(?<![\w\'"/-])({_FLAGS})="?([\w.+-]*\w)"?', r"--\1 \2"),
    (rf"(^|[Rr]aise |[Ll]ower |larger |finite )({_FLAGS})\b", r"\1--\2"),
    (r"A wider grid may do better|Wider alphas may do better", "Fix a value past it by its flag"),
    (r"Standardise the features|Scale the features", "Use --scale standard"),
    (r",? or raise (max_iter|tol)| or max_memory", ""),
    (r"Raise max_iter, or lower", "Lower"),
    (r"^n_components=", "--landmarks "),
    (r"Use fewer rows, or LowRankRidgeCV|Use solver=.*(?=\.$)", "Use --landmarks"),
]


def _in_flags(message: str) -> str:
    message = " ".join(message.split())
    for pattern, replacement in _TRANSLATIONS:
        message = re.sub(pattern, replacement, message)
    return message


def describe_error(error: Exception) -> str:
    if isinstance(error, FileError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. A model with --landmarks needs less."
    if isinstance(error, ValueError):
        return _in_flags(str(error))
    return f"{type(error).__name__}: {_in_flags(str(error))} (python -X dev -m mercer shows more)"


@contextmanager
def one_line_warnings() -> Iterator[None]:
    shown = set()

    def show(message: Warning | str, *origin: Any, **more: Any) -> None:
        # The fits of a search repeat a warning with other figures.
        if (kind := re.sub(r"\d[\d.,e+-]*", "", str(message))) not in shown or "'" in kind:
            shown.add(kind)
            print(f"warning: {_in_flags(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("default", category)
        warnings.showwarning = show
        yield
