"""Errors that name a line and a column of a file, or a missing extra."""

import importlib
from typing import Any


class FileError(ValueError):
    """An error in a file. Its message is printed as it is."""

    def __init__(
        self, name: str, problem: str, line: int = 0, column: str = "", unit: str = "line"
    ) -> None:
        super().__init__(name, problem, line, column, unit)

    def __str__(self) -> str:
        name, problem, line, column, unit = self.args
        place = (f", {unit} {line}" if line else "") + (f", column {column}" if column else "")
        return f"{name}{place}: {problem}"


class MissingExtraError(ImportError):
    """A kind of file needs a package that is not installed."""


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:37]}...")


def import_extra(module: str, extra: str, name: str) -> Any:
    """Import a package that the file `name` needs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{name}: this kind of file needs {module.partition('.')[0].replace('_', '-')}, which "
            f"comes with mercer's {extra} extra. Install either of them."
        ) from error
