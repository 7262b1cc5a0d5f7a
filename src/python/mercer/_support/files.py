"""Writing a file so that a failure leaves the old one whole."""

import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

PathLike: TypeAlias = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/proc/(\d+)(?:/task/\d+)?|/dev)/fd/(\d+)")
_MOST_LINKS, _MOST_SPOOLED_BYTES = 40, 2**27
_SECONDS_FOR_READERS = 3


def _find_descriptor(path: PathLike) -> re.Match[str] | None:
    """Follow the links from a name such as /dev/stdout, and stop short of the file that is open."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if (found := _DESCRIPTOR.fullmatch(str(link))) or not link.is_symlink():
            return found
        link = link.parent / link.readlink()
    return None


def is_stream(path: PathLike) -> bool:
    """Return whether the path names a pipe, a device or a file descriptor."""
    return bool(_find_descriptor(path)) or (Path(path).exists() and not Path(path).is_file())


def _open_stream(path: PathLike) -> BinaryIO:
    found = _find_descriptor(path)
    if not found or found[1] not in (None, Path(os.path.realpath("/proc/self")).name):
        return Path(path).open("ab")
    for printed in filter(None, (sys.stdout, sys.stderr)):
        printed.flush()
    # A copy of the descriptor shares its position, which opening the file again would not.
    return open(path, "wb", opener=lambda *_: os.dup(int(found[2])))


def _name_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")


def check_replaceable(target: Path) -> None:
    """Raise `OSError` if the folder takes no new file, or if another program locks the old one."""
    # On Windows, `tempfile` tries new names for hours in a folder that refuses them.
    trial = _name_beside(target)
    trial.touch(exist_ok=False)
    trial.unlink()
    if sys.platform == "win32" and target.exists():
        _wait_for_readers(lambda: target.open("r+b").close())


def _wait_for_readers(action: Callable[[], object]) -> None:
    """Try again for a while on Windows, which cannot replace a file while anyone has it open."""
    deadline = time.monotonic() + _SECONDS_FOR_READERS
    while True:
        try:
            action()
            return
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if time.monotonic() > deadline:
                error.strerror = "The file is read-only, or another program has it open"
                raise
        time.sleep(0.02)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once it is whole and on the disk.

    A stream has no old content to replace, so the whole file is added to it.
    """
    if is_stream(path):
        # A ZIP writer goes back to mend its headers, which a file that appends cannot do.
        with tempfile.SpooledTemporaryFile(_MOST_SPOOLED_BYTES) as whole:
            yield cast(BinaryIO, whole)
            whole.seek(0)
            with _open_stream(path) as stream:
                shutil.copyfileobj(whole, stream)
        return
    target = Path(os.path.realpath(path))
    temporary = _name_beside(target)
    try:
        with temporary.open("xb") as stream:
            # The only mode on Windows is read-only, and such a file could not be removed again.
            if sys.platform != "win32" and target.exists():
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _wait_for_readers(lambda: temporary.replace(target))
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
