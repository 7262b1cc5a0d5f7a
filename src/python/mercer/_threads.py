"""How many threads a call may use."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from numbers import Integral

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from mercer._native import core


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
    if not core.has_openmp:
        return 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _usable_cores())
    allowed = min(_usable_cores(), core.openmp_thread_limit())
    return allowed if n_jobs is None else max(allowed + 1 + int(n_jobs), 1)


class _BlasLimit:
    """BLAS has one limit for the whole process: the first caller sets it, the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._restore = ExitStack()
        self._blas: ThreadpoolController | None = None

    @contextmanager
    def __call__(self, n_jobs: int | None) -> Iterator[None]:
        if n_jobs is None:
            yield
            return
        with self._lock:
            if self._holders == 0:
                self._blas = self._blas or ThreadpoolController().select(user_api="blas")
                self._restore.enter_context(self._blas.limit(limits=thread_count(n_jobs)))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._restore.close()


limit_blas = _BlasLimit()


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
