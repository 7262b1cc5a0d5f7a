"""How much memory a call may use, and the refusal when it needs more."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mercer._parameters import check_positive

_SAFE_SHARE = 0.5
_ASSUMED_BYTES = 8e9  # where the system does not say


class TooLargeError(MemoryError, ValueError):
    """Refused beforehand, so it is also a bad argument."""


def _container_limits(root: Path) -> Iterator[float]:
    """Of this process's control group and each of its ancestors, in either version of cgroups."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                yield int((root / "sys/fs/cgroup" / mount / folder / file).read_text())


def memory_limit(root: Path = Path("/")) -> float:
    """The least of the machine's memory, the container's limit and the process's own, in bytes."""
    if sys.platform == "win32":
        return _ASSUMED_BYTES
    import resource

    limits: list[float] = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        soft, _ = resource.getrlimit(kind)
        limits.append(math.inf if soft == resource.RLIM_INFINITY else soft)
    with suppress(OSError):
        limits.extend(_container_limits(root))
    return min(limits)


def memory_budget(max_memory: float | None) -> float:
    """In bytes, of an argument in MB."""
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
    """For one array that could not even be held."""
    needed = math.prod(shape) * itemsize
    if needed > 1e8 and needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would be {' × '.join(f'{size:,}' for size in shape)}, or {_size(needed)}, but "
            f"this process may use {_size(limit)}. {remedy}"
        )
