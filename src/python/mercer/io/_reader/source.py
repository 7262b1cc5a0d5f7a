"""Turn a file's bytes into UTF-8 text, or into the bytes of a workbook or a Parquet file."""

import bz2
import gzip
import io
import json
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from mercer._support.wording import listed
from mercer.io._reader.errors import FileError

# A compressed file may unpack to this many times its size, and always to this many bytes.
_LARGEST_RATIO, _ALWAYS_UNPACKED = 200, 256_000_000
_ZIP, _BLOCK = b"PK\x03\x04", 2**22
_FENCE, _TAIL = re.compile(rb"^```.*", re.MULTILINE), 100
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_FORMATS = {
    "workbook": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "Parquet": re.compile(rb"PAR1[\0-\x1f]"),
}
# In Windows-1252, these bytes would be four accented letters in a row, or UTF-8 that is garbled.
_NOT_WESTERN = re.compile(rb"([\x80-\xff])(?:(?!\1)[\x80-\xff]{3}|(?<=\xc3)[\xa1-\xbf])")


class Source(NamedTuple):
    name: str
    data: bytes  # Text is UTF-8, and each line ends with one line feed.
    format: str  # It is "text", "workbook" or "Parquet".
    encoding: str = "utf-8"

    def lines(self) -> Iterator[str]:
        return (line[:-1].decode() for line in io.BytesIO(self.data))


def read_source(name: str, read: Callable[[], bytes], encoding: str | None) -> Source:
    data = _unpack(name, read())
    for kind, signature in _FORMATS.items():
        if signature.match(data):
            return Source(name, data, kind)
    if data.startswith(b"\x93NUMPY") or data[257:262] == b"ustar":
        raise FileError(name, "it is a NumPy file or a tar archive, and not a table.")
    data, encoding = _as_utf8(name, data, encoding)
    data = data.removeprefix("\ufeff".encode()).removesuffix(b"\x1a")  # DOS ends a file so.
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (at := data.find(b"\0")) >= 0:
        problem = "it holds a NUL byte. Remove it, or name the file's --encoding."
        raise FileError(name, problem, data.count(b"\n", 0, at) + 1)
    data = _without_fences(data)
    if not data or data.isspace():
        raise FileError(name, "it is empty.")
    return Source(name, data if data.endswith(b"\n") else data + b"\n", "text", encoding)


def _without_fences(data: bytes) -> bytes:
    """Empty the two lines with which Markdown encloses a block of code, if one ends the file."""
    last = data.rfind(b"\n```", max(len(data) - _TAIL, 0))
    if last < 0 or data[last:].strip() != b"```":
        return data
    inside, count = _FENCE.subn(b"", data[:last], count=1)
    return inside if count else data


def _as_utf8(name: str, data: bytes, given: str | None) -> tuple[bytes, str]:
    # JSON's detector tells the Unicode encodings apart, with or without a byte-order mark.
    encoding = given or json.detect_encoding(data)
    try:
        text = "" if encoding == "utf-8" and data.isascii() else data.decode(encoding)
        return data if encoding in ("utf-8", "utf-8-sig") else text.encode(), encoding
    except UnicodeError as error:
        at = getattr(error, "start", 0)
    if not given and encoding == "utf-8":
        if not (odd := _NOT_WESTERN.search(data)):
            return _as_utf8(name, data, "windows-1252")
        encoding, at = "UTF-8 or Windows-1252", odd.start()
    line = data.count(b"\n", 0, at) + 1
    raise FileError(name, f"it is not {encoding} text. Name its --encoding.", line)


def require_modest(name: str, packed: int, unpacked: int) -> None:
    """Refuse a small file that would fill the memory."""
    if unpacked > max(_LARGEST_RATIO * packed, _ALWAYS_UNPACKED):
        problem = (
            f"it unpacks to over {_ALWAYS_UNPACKED // 10**6} MB and over {_LARGEST_RATIO} times "
            "its size. If you trust it, pass the table as plain text."
        )
        raise FileError(name, problem)


@contextmanager
def reporting_damage(name: str, kind: str) -> Iterator[None]:
    """Name the file in a library's errors, which have no common base class."""
    try:
        yield
    except (FileError, ImportError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise FileError(name, f"this {kind} is damaged, cut short or locked: {reason}.") from None


def import_zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


_COMPRESSED: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\(\xb5/\xfd|[P-_]\*M\x18": lambda stream: import_zstd().open(stream),
}


def _unpack(name: str, data: bytes) -> bytes:
    packed = len(data)
    for _ in range(2):  # A download may compress a file again, and a workbook is itself a ZIP file.
        with reporting_damage(name, "ZIP file or workbook" if data[:4] == _ZIP else "archive"):
            if (stream := _open_packed(name, data, packed)) is None:
                break
            with stream, io.BytesIO() as whole:
                while block := stream.read(_BLOCK):
                    whole.write(block)
                    require_modest(name, packed, whole.tell())
                data = whole.getvalue()
    return data


def _open_packed(name: str, data: bytes, packed: int) -> Any:
    """Return a stream of what the data hold, or None if they are not packed."""
    for signature, open_stream in _COMPRESSED.items():
        if re.match(signature, data):
            return open_stream(io.BytesIO(data))
    if not data.startswith(_ZIP):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    require_modest(name, packed, sum(member.file_size for member in archive.infolist()))
    if _WORKBOOK_PARTS & {*archive.namelist()}:
        return None
    # macOS adds hidden files of its own to an archive.
    files = [
        member.filename
        for member in archive.infolist()
        if not (member.is_dir() or PurePosixPath(member.filename).name.startswith(("._", ".DS_")))
    ]
    if "model.json" in files:
        raise FileError(name, "it is a model, but a table of data is expected here.")
    if len(files) != 1:
        problem = f"it holds {len(files):,} files, and not one: {listed(files)}. Unpack the table."
        raise FileError(name, problem)
    return archive.open(files[0])
