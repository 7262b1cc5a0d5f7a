"""Check that the output can be written, before any long work starts."""

import os
import tempfile
from pathlib import Path

from mercer._cli.source import FileError


def require_writable(path: str, *inputs: str) -> None:
    target = Path(os.path.realpath(path))
    if target.is_dir() or path.endswith(("/", os.sep)):
        raise FileError(path, "it is a folder, but -o names a file.")
    if Path(path).exists() and not target.is_file():  # It is a pipe or a device.
        return
    if target.exists() and any(_is_read(target, each) for each in inputs):
        raise FileError(path, "-o would overwrite an input. Choose another name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise FileError(path, "it is read-only.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise FileError(path, f"it cannot be written: {error.strerror}.") from None


def _is_read(target: Path, path: str) -> bool:
    try:
        return os.path.samestat(target.stat(), os.fstat(0) if path == "-" else Path(path).stat())
    except OSError:
        return False
