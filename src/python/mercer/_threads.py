"""How many threads a call may use."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from numbers import Integral

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from mercer._native import core

_is_confined = ContextVar("is_confined", default=False)


@cache
def _cores_within_quota(affinity: int) -> int:
    return min(affinity, int(cpu_count()))


def _usable_cores() -> int:
    # Affinity is cheap to read and may change; joblib's look at the container's quota is not cheap.
    if hasattr(os, "sched_getaffinity"):
        return _cores_within_quota(len(os.sched_getaffinity(0)))
    return _cores_within_quota(os.cpu_count() or 1)


def thread_count(n_jobs: int | None) -> int:
    """`None` and -1 mean every core that the process may use, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    if not core.has_openmp or _is_confined.get():
        return 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _usable_cores())
    allowed = min(_usable_cores(), core.openmp_thread_limit())
    return allowed if n_jobs is None else max(allowed + 1 + int(n_jobs), 1)


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


class _BlasLimit:
    """BLAS has one limit for the whole process: the lowest that any caller holds."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: list[int] = []
        self._usual: list[int] = []
        if hasattr(os, "register_at_fork"):  # a child has no thread that would release the lock
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    @contextmanager
    def __call__(self, n_jobs: int | None) -> Iterator[None]:
        if n_jobs is None:
            yield
            return
        threads = thread_count(n_jobs)
        with self._lock:
            if not self._held:
                self._usual = [each.num_threads for each in _libraries("blas").lib_controllers]
            self._held.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._held.remove(threads)
                self._apply()

    def _apply(self) -> None:
        limits = [min(self._held)] * len(self._usual) if self._held else self._usual
        # threadpoolctl ignores other threads until the one that set OpenBLAS's limit has left a
        # context. The last holder need not be the first, so a context over no library ends here.
        with _libraries("none").limit():
            for library, limit in zip(_libraries("blas").lib_controllers, limits, strict=True):
                library.set_num_threads(limit)


limit_blas = _BlasLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task of a scheduler that already runs one on each thread. It overrides any `n_jobs`."""
    token = _is_confined.set(True)
    try:
        # OpenMP's limit belongs to the calling thread.
        with limit_blas(1), _libraries("openmp").limit(limits=1):
            yield
    finally:
        _is_confined.reset(token)


# Beyond this order, OpenBLAS's threaded rank updates and Cholesky factorisations overrun a buffer:
# they crash, or call a sound matrix singular. On one thread they work in blocks.
_MAX_THREADED_ORDER = 14_000


def safe_blas(order: int) -> AbstractContextManager[object]:
    """For `syrk`, `potrf` and `potri` on a matrix of this order."""
    if order <= _MAX_THREADED_ORDER:
        return nullcontext()
    limit: AbstractContextManager[object] = (
        ThreadpoolController().select(internal_api="openblas").limit(limits=1)
    )
    return limit
