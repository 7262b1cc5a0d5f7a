"""The limits that Linux's control groups, and so containers, put on this process."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """Yield this process's group and its ancestors, in both versions of cgroups."""
    mount = root / "sys/fs/cgroup"
    yield mount
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group, base = Path(name.lstrip("/")), mount / (controllers and controller)
                yield from (base / each for each in (group, *group.parents))


def _limit(*files: Path) -> float:
    """Return the number that the files hold, or the ratio of their two numbers."""
    words = []
    try:
        for file in files:
            with open(str(file)) as stream:  # noqa: PTH123
                words += stream.read().split()
        amount, *period = map(int, words)
    except (OSError, ValueError):  # the other version's file, or "max"
        return math.inf
    return amount / math.prod(period) if amount > 0 else math.inf


def memory_quota(root: Path = Path("/")) -> float:
    """Return the bytes that the process's groups may use."""
    return _memory_quota_in(root, int(time.monotonic()))


@lru_cache(maxsize=1)
def _memory_quota_in(root: Path, second: int) -> float:
    """Read the files at most once a second, because reading takes as long as a small fit."""
    names = ("memory.max", "memory.limit_in_bytes")
    return min(_limit(folder / name) for folder in _folders("memory", root) for name in names)


def cpu_quota(root: Path = Path("/")) -> float:
    """Return how many cores' worth of time the process's groups may use."""
    return min(
        min(_limit(each / "cpu.max"), _limit(each / "cpu.cfs_quota_us", each / "cpu.cfs_period_us"))
        for each in _folders("cpu", root)
    )
