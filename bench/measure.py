"""Measure the time and peak memory of one case, in a process of its own."""

from __future__ import annotations

import ctypes
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

MAX_RUNS = 7

# The idle threads of the last case's library spin for up to this long.
_SPIN_SECONDS = 0.15


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None  # the peak above the start; known on Linux only


@dataclass(frozen=True)
class Stopwatch:
    """Repeats an action while it has used less than `budget` seconds, and takes the median."""

    budget: float

    def __call__(self, action: Callable[[], Result]) -> tuple[Result, Cost]:
        start = _reset_peak_memory()
        result, seconds = _run(action)
        megabytes = None if start is None else _memory("VmHWM") - start
        times = [seconds]
        while len(times) < MAX_RUNS and sum(times) < self.budget:
            del result
            result, seconds = _run(action)
            times.append(seconds)
        return result, Cost(statistics.median(times), megabytes)


ONCE = Stopwatch(budget=0)


def seconds_of(action: Callable[..., object], *arguments: Any, **options: Any) -> float:
    return _run(lambda: action(*arguments, **options))[1]


def in_turns(actions: Sequence[Callable[[], object]], budget: float) -> list[float]:
    """Return the median seconds of each action. They take turns, so all meet the same load."""
    end, turns = time.perf_counter() + budget, list[list[float]]()
    while not turns or time.perf_counter() < end:
        turns.append([seconds_of(action) for action in actions])
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def _new_process() -> ProcessPoolExecutor:
    # The fork server has only imported the libraries, so each case starts both clean and quickly.
    # bench.estimators loads all of mercer, whose lazy imports would otherwise be timed.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bench.estimators", "sklearn.svm"])
    return ProcessPoolExecutor(1, context, _load, ("bench.estimators",))


def in_own_process(case: Callable[..., Result], *arguments: Any) -> Result:
    with _new_process() as process:
        return process.submit(case, *arguments).result()


class Worker:
    """A process that serves many short cases, and is replaced if one ends it."""

    def __init__(self, modules: Iterable[str]) -> None:
        self._modules = list(modules)
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()
        self._pool = None

    def call(self, case: Callable[..., Result], *arguments: Any) -> Result | None:
        if self._pool is None:
            self._pool = _new_process()
            list(self._pool.map(_load, self._modules))
        time.sleep(_SPIN_SECONDS)
        try:
            return self._pool.submit(case, *arguments).result()
        except BrokenExecutor:
            self.__exit__()
            return None


def _load(module: str) -> None:
    import_module(module)


def _run(action: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = action()
    return result, time.perf_counter() - start


def _reset_peak_memory() -> float | None:
    if sys.platform != "linux":
        return None
    # Freed pages that the allocator still holds would hide new allocations.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _memory("VmRSS")


def _memory(field: str) -> float:
    [kibibytes] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
