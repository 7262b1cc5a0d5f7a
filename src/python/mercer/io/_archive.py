"""The container of a model file: an uncompressed ZIP of one JSON document and NumPy arrays.

Nothing is compressed, so a file cannot ask for more memory than its own size suggests.
"""

import json
import math
import sys
import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mercer._estimators.fields import require
from mercer.io._values import ARRAY_KINDS

SIGNATURE = b"PK\x03\x04"

_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 250_000_000
_NEEDS_ZIP64 = 2**30


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _require_readable(document_bytes: int) -> None:
    require(
        document_bytes <= _MAX_DOCUMENT_BYTES,
        f"{_DOCUMENT} has {document_bytes:,} bytes, but the limit is {_MAX_DOCUMENT_BYTES:,}",
    )


def write_archive(stream: BinaryIO, document: Any, arrays: Sequence[NDArray[Any]]) -> None:
    text = json.dumps(document, allow_nan=False)
    _require_readable(len(text))
    # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            member, is_large = zipfile.ZipInfo(_array_name(number)), array.nbytes > _NEEDS_ZIP64
            with archive.open(member, "w", force_zip64=is_large) as out:
                npy.write_array(out, array, (1, 0), allow_pickle=False)


class Archive:
    """An archive that is open for reading. Opening it verifies the checksum of every member."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._arrays: dict[int, NDArray[Any]] = {}
        members = self._zip.infolist()
        is_plain = all(each.compress_type == zipfile.ZIP_STORED for each in members)
        require(is_plain, "a part of it is compressed")
        stated = sum(max(each.file_size, each.compress_size) for each in members)
        require(stated <= size, f"it claims {stated:,} bytes, but has {size:,}")
        _require_readable(self._member(_DOCUMENT).file_size)
        damaged = self._zip.testzip()
        require(damaged is None, f"the checksum of {damaged} is wrong")

    def document(self) -> Any:
        return json.loads(self._zip.read(_DOCUMENT))

    def array(self, number: int) -> NDArray[Any]:
        if number not in self._arrays:
            self._arrays[number] = self._read(self._member(_array_name(number)))
        return self._arrays[number]

    def _member(self, name: str) -> zipfile.ZipInfo:
        try:
            return self._zip.getinfo(name)
        except KeyError:
            raise ValueError(f"it has no {name}") from None

    def _read(self, member: zipfile.ZipInfo) -> NDArray[Any]:
        name = member.filename
        with self._zip.open(member) as stream:
            require(npy.read_magic(stream) == (1, 0), f"{name} is not of NumPy's format 1.0")
            shape, _, dtype = npy.read_array_header_1_0(stream)
            require(dtype.kind in ARRAY_KINDS and dtype.itemsize, f"{name} holds {dtype} values")
            stated, found = math.prod(shape) * dtype.itemsize, member.file_size - stream.tell()
            require(stated == found, f"{name} claims {stated:,} bytes, but has {found:,}")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        array = array.astype(dtype.newbyteorder("="), copy=False)
        if dtype.kind == "U":
            codes = array.ravel().view(np.uint32)
            require(codes.max(initial=0) <= sys.maxunicode, f"{name} does not hold text")
        return array
