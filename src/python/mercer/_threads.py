"""How many threads a call may use."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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
    """BLAS has one limit for the whole process: the lowest of its own and those being held."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: list[tuple[int, int]] = []  # a limit, and the thread that holds it
        self._usual: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_other_threads)

    def _forget_other_threads(self) -> None:
        """A forked child lacks them, so they would never release anything."""
        self._lock = threading.Lock()
        if self._held:
            self._held = [hold for hold in self._held if hold[1] == threading.get_ident()]
            self._apply()

    @contextmanager
    def __call__(self, n_jobs: int | None) -> Iterator[None]:
        if n_jobs is None:
            yield
            return
        hold = thread_count(n_jobs), threading.get_ident()
        with self._lock:
            if not self._held:
                self._usual = [each.num_threads for each in _libraries("blas").lib_controllers]
            self._held.append(hold)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._held.remove(hold)
                self._apply()

    def _apply(self) -> None:
        limits = [min([usual, *(limit for limit, _ in self._held)]) for usual in self._usual]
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
    is_openblas = any(
        each.internal_api == "openblas" for each in _libraries("blas").lib_controllers
    )
    return limit_blas(1 if order > _MAX_THREADED_ORDER and is_openblas else None)
