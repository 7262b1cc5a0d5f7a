"""Decide how many threads a call may use, and hold BLAS to that number."""

import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from numbers import Integral

from mercer._engine.native import core
from mercer._engine.runtimes import blas_limit, limit_openmp, openmp_limit, openmp_places
from mercer._support.cgroups import cpu_quota

_is_single_threaded = ContextVar("is_single_threaded", default=False)


@cache
def _places_and_quota() -> tuple[set[int], float]:
    """Return the CPUs that OpenMP's binding hides, and the container's CPU quota.

    Both are slow to read, so this reads them once. It also lets mercer's threads use those CPUs.
    """
    places = openmp_places()
    core.allow_cpus(sorted(places))
    return places, cpu_quota()


def _usable_cores() -> int:
    places, quota = _places_and_quota()
    if hasattr(os, "sched_getaffinity"):
        return math.ceil(min(len(os.sched_getaffinity(0) | places), quota))
    return math.ceil(min(os.cpu_count() or 1, quota))


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for.

    `None` and -1 mean every core that the process may use, -2 means all but one, and so on.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    if _is_single_threaded.get():
        return 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _usable_cores())
    allowed = int(min(_usable_cores(), openmp_limit()))
    return allowed if n_jobs is None else max(allowed + 1 + int(n_jobs), 1)


def limit_blas(n_jobs: int | None) -> AbstractContextManager[None]:
    """Hold BLAS to an explicit `n_jobs`, for any of the user's code that a call runs."""
    return nullcontext() if n_jobs is None else blas_limit(thread_count(n_jobs), is_needed=False)


def serial_blas() -> AbstractContextManager[None]:
    """Keep BLAS's threads asleep during calls that are too small to gain from them."""
    return blas_limit(1, is_needed=True)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold mercer, BLAS and OpenMP to one thread, whatever `n_jobs` says.

    Use it in the tasks of a scheduler that already runs a task on each core.
    """
    token = _is_single_threaded.set(True)
    try:
        with limit_blas(1), limit_openmp(1):
            yield
    finally:
        _is_single_threaded.reset(token)
