"""Check that the output can be written, before any long work starts."""

import os
from pathlib import Path

from mercer._support.files import check_replaceable, is_stream
from mercer.io._reader.errors import FileError


def require_writable(path: str, *inputs: str) -> None:
    if path == "-":  # Only a table may go there, and its callers do not check it.
        raise ValueError("A model cannot go to standard output. Give -o a file name.")
    target = Path(os.path.realpath(path))
    if target.is_dir() or path.endswith(("/", os.sep)):
        raise FileError(path, "it is a folder, but -o names a file.")
    if target.is_file() and any(_is_same(target, 0 if x == "-" else x) for x in inputs):
        raise FileError(path, "-o would overwrite an input. Choose another name.")
    if is_stream(path):
        Path(path).stat()  # A descriptor may be closed.
        return
    if target.exists() and not os.access(target, os.W_OK):
        raise FileError(path, "it is read-only.")
    try:
        check_replaceable(target)
    except OSError as error:
        raise FileError(path, f"it cannot be written: {error.strerror}.") from None


def is_standard_output(path: str) -> bool:
    return is_stream(path) and os.path.normcase(path) != os.devnull and _is_same(Path(path), 1)


def _is_same(target: Path, other: str | int) -> bool:
    try:
        return os.path.samestat(target.stat(), os.stat(other))  # noqa: PTH116
    except OSError:
        return False
