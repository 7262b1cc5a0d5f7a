"""Read a data file as text, and raise errors that name a line and a column in it."""

import bz2
import gzip
import json
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

_COMPRESSED = {b"\x1f\x8b": gzip.decompress, b"BZh": bz2.decompress}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook, a ZIP archive or a model",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1": "a Parquet file",
    b"\xfd7zXZ": "an xz archive",
    b"\x93NUMPY": "a NumPy file",
}


class FileError(ValueError):
    """An error in a file. Its message is printed as it is."""

    def __init__(self, name: str, problem: str, line: int = 0, column: str = "") -> None:
        super().__init__(f"{located(name, line, column)}: {problem}")


def located(name: str, line: int = 0, column: str = "") -> str:
    return name + (f", line {line}" if line else "") + (f", column {column}" if column else "")


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:37]}...")


class Source(NamedTuple):
    name: str
    lines: list[str]  # They have no line endings.
    encoding: str


def read_source(path: str, encoding: str | None) -> Source:
    """Decompress and decode a file. The path "-" means standard input."""
    name = "standard input" if path == "-" else path
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    for signature, decompress in _COMPRESSED.items():
        if data.startswith(signature):
            try:
                data = decompress(data)
            except (OSError, EOFError, ValueError, zlib.error) as error:
                raise FileError(name, f"it is damaged or cut short: {error}.") from None
    for signature, kind in _NOT_TEXT.items():
        if data.startswith(signature):
            raise FileError(name, f"it is {kind}, but the data must be CSV, TSV or LIBSVM text.")
    text, encoding = _decode(name, data, encoding)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (at := text.find("\0")) >= 0:
        problem = "it holds a NUL byte. Remove it, or name the file's --encoding."
        raise FileError(name, problem, text.count("\n", 0, at) + 1)
    if not text or text.isspace():
        raise FileError(name, "it is empty.")
    return Source(name, text.split("\n"), encoding)


def _decode(name: str, data: bytes, given: str | None) -> tuple[str, str]:
    # JSON's detector tells the Unicode encodings apart, with or without a byte-order mark.
    encodings = [given or json.detect_encoding(data)]
    if not given and encodings == ["utf-8"]:
        encodings.append("windows-1252")
    for encoding in encodings:
        try:
            return data.decode(encoding), encoding
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
    raise FileError(name, f"it is not {' or '.join(encodings)} text. Name its --encoding.", line)
