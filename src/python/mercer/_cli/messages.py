"""Print each error and warning on one line, and name the library's parameters by their flags."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mercer.io._reader.errors import FileError, MissingExtraError

# The flag for each parameter of the library. A remedy that needs any other parameter is left out.
_FLAGS = {
    **{name: f"--{name}" for name in ("C", "gamma", "degree", "coef0", "epsilon", "nu", "alpha")},
    **{name: f"--{name}" for name in ("categorical", "dayfirst", "missing", "quantile")},
    "level": "--interval",
    **{"n_centres": "--centres", "tolerance": "--tolerance"},
    **{"kernel": "--kernel", "n_components": "--landmarks", "features": "features (see --scale)"},
}


def _one_line(problem: Exception) -> str:
    message: Any = problem.args[0] if problem.args else None
    # To name the class `Message` would load NumPy, for which `--help` should not wait.
    text = message.with_flags(_FLAGS) if hasattr(message, "with_flags") else str(problem)
    return " ".join(text.split())


def describe_error(error: Exception) -> str:
    if isinstance(error, FileError | MissingExtraError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. A model with --landmarks needs less."
    if isinstance(error, ValueError):
        return _one_line(error)
    return f"{type(error).__name__}: {_one_line(error)} (python -X dev -m mercer shows more)"


@contextmanager
def one_line_warnings() -> Iterator[None]:
    shown = set()

    def show(message: Any, *origin: Any, **more: Any) -> None:
        # The fits of a search repeat a warning with other figures, so show only the first of a
        # kind. A warning that quotes a name or a cell is a kind of its own.
        text = str(message)
        if (kind := text if "'" in text else re.sub(r"\d[\d.,e+-]*", "", text)) not in shown:
            shown.add(kind)
            print(f"warning: {_one_line(message)}", file=sys.stderr)

    with warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("default", category)
        warnings.showwarning = show
        yield
