"""The memory that a call may use, and the errors that it raises when it needs more."""

import math
import mmap
import os
import sys
from pathlib import Path

from mercer._support.cgroups import memory_quota
from mercer._support.parameters import check_positive

if sys.platform == "win32":
    import psutil
else:
    import resource

_SAFE_SHARE = 0.5


class TooLargeError(MemoryError, ValueError):
    """A job is too large to start. This is also a `ValueError`, since the arguments cause it."""


def _process_limit() -> float:
    """Return the cap that `ulimit` has put on the process's address space or data, in bytes."""
    if sys.platform == "win32":
        return math.inf
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((each for each in limits if each != resource.RLIM_INFINITY), default=math.inf)


def _machine_memory() -> int:
    if sys.platform == "win32":
        return int(psutil.virtual_memory().total)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def memory_limit(root: Path = Path("/")) -> float:
    """Return the bytes that the machine, the container and the process's own limit all allow."""
    return min(_machine_memory(), _process_limit(), memory_quota(root))


def is_address_space_capped() -> bool:
    return _process_limit() < math.inf


def has_address_space(count: int) -> bool:
    """Return whether this many bytes can be mapped now."""
    try:
        mmap.mmap(-1, count, access=mmap.ACCESS_COPY).close()
    except OSError:
        return False
    return True


def require_address_space(count: int, what: str) -> None:
    if not has_address_space(count):
        raise MemoryError(
            f"{what} needs {_size(count)} of free address space, and this process, which may use "
            f"{_size(memory_limit())}, has less. Raise its limit."
        )


def memory_budget(max_memory: float | None) -> float:
    """Return the argument in bytes. It is in MB, and None means half of the available memory."""
    if max_memory is None:
        return _SAFE_SHARE * memory_limit()
    return 1e6 * check_positive("max_memory", max_memory)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def out_of_memory(what: str, shape: tuple[int, ...], cause: MemoryError) -> MemoryError:
    data = f" on {' × '.join(f'{size:,}' for size in shape)} values" if shape else ""
    return MemoryError(
        f"{what} ran out of memory{data}; this process may use {_size(memory_limit())}. {cause}"
    )


def require_memory(needed: float, budget: float, what: str, remedy: str) -> None:
    if needed > budget:
        allowed = f"{budget / 1e6:,.0f}" if budget >= 1e7 else f"{budget / 1e6:g}"
        raise TooLargeError(
            f"{what} needs {_size(needed)}, but max_memory is {allowed} MB. {remedy}"
        )


def require_room(shape: tuple[int, ...], itemsize: int, what: str, remedy: str) -> None:
    """Raise `TooLargeError` if an array of this shape could not fit in memory."""
    needed = math.prod(shape) * itemsize
    if needed > 1e8 and needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would be {' × '.join(f'{size:,}' for size in shape)}, or {_size(needed)}, but "
            f"this process may use {_size(limit)}. {remedy}"
        )
