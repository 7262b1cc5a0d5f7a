"""The OpenMP and BLAS libraries that other packages have loaded, and their thread limits.

mercer has its own threads. It reads OpenMP's settings because users and schedulers set their
limits through them. It limits BLAS for the little that still runs there: NumPy's eigensolvers,
SciPy's optimisers and users' kernel functions. Those limits only save time, and no result depends
on them.
"""

import ctypes
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import sklearn  # noqa: F401  (it loads the OpenMP runtime and SciPy's BLAS)
from scipy.linalg import blas
from threadpoolctl import ThreadpoolController

from mercer._support.memory import is_address_space_capped, require_address_space

_LIBRARIES = ThreadpoolController()

# OpenBLAS's working buffer takes up to this much, and each of its threads a stack of this size.
_BLAS_BUFFER_BYTES = 2**27
_BLAS_STACK_BYTES = 2**23

# Each function that lowers a limit returns a function that restores it.
_Restore = Callable[[], object]


@cache
def openmp_runtimes() -> list[tuple[Any, int]]:
    """Return each runtime, with the number of CPUs that it found when it was loaded."""
    found = _LIBRARIES.select(user_api="openmp").lib_controllers
    # PyDLL keeps the GIL, which is far cheaper for calls as short as these.
    runtimes = [ctypes.PyDLL(each.filepath) for each in found]
    return [(each, each.omp_get_num_procs()) for each in runtimes]


def openmp_limit() -> float:
    """Return the limit that `OMP_NUM_THREADS` or threadpoolctl has set for this thread."""
    # A runtime finds only one CPU if another runtime has already bound the thread to it. Its
    # default of one thread is then not a limit that the user has set.
    lowest = math.inf
    for runtime, cpus in openmp_runtimes():
        if (limit := runtime.omp_get_max_threads()) < cpus:
            lowest = min(lowest, limit)
    return lowest


def openmp_places() -> set[int]:
    """Return the CPUs over which `OMP_PROC_BIND` or `OMP_PLACES` spreads threads, if they are set.

    The runtime then binds the main thread to the first place, so that thread's affinity no longer
    shows which CPUs the process was given.
    """
    cpus: set[int] = set()
    for runtime, _ in openmp_runtimes():
        if hasattr(runtime, "omp_get_num_places") and runtime.omp_get_proc_bind():
            for place in range(runtime.omp_get_num_places()):
                numbers = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
                runtime.omp_get_place_proc_ids(place, numbers)
                cpus.update(numbers)
    return cpus


@contextmanager
def limit_openmp(threads: int) -> Iterator[None]:
    """Lower the calling thread's limit in every runtime."""
    with ExitStack() as stack:
        for lower in _OPENMP_LIMITS:
            stack.callback(lower(threads))
        yield


def _lower_openmp(runtime: Any, threads: int) -> _Restore:
    usual = runtime.omp_get_max_threads()
    runtime.omp_set_num_threads(min(usual, threads))
    return partial(runtime.omp_set_num_threads, usual)


def _lower_mkl(mkl: Any, threads: int) -> _Restore:
    own = mkl.MKL_Set_Num_Threads_Local(min(mkl.MKL_Get_Max_Threads(), threads))
    return partial(mkl.MKL_Set_Num_Threads_Local, own)  # 0 if the thread had no limit of its own


class _SharedLimit:
    """A limit that holds for the whole process. It is the lowest that any thread is asking for."""

    def __init__(self, read: Callable[[], int], write: Callable[[int], object]) -> None:
        self._read, self._write = read, write
        self._lock = threading.Lock()
        self._requests: list[tuple[int, int]] = []  # a limit, and the thread that asks for it
        self._usual = self._written = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_other_threads)

    def lower(self, threads: int) -> _Restore:
        request = threads, threading.get_ident()
        with self._lock:
            self._requests.append(request)
            self._apply()
        return partial(self._release, request)

    def _release(self, request: tuple[int, int]) -> None:
        with self._lock:
            self._requests.remove(request)
            self._apply()

    def _forget_other_threads(self) -> None:
        """Drop other threads' requests after a fork, because the child cannot release them."""
        self._lock = threading.Lock()
        if self._requests:
            self._requests = [each for each in self._requests if each[1] == threading.get_ident()]
            self._apply()

    def _apply(self) -> None:
        if (current := self._read()) != self._written:  # the program has chosen a new limit
            self._usual = current
        self._written = min([self._usual, *(limit for limit, _ in self._requests)])
        if self._written != current:
            self._write(self._written)
        if not self._requests:
            self._written = 0


# Microsoft's runtime has one limit for the whole process, and the others have one for each thread.
_OPENMP_LIMITS: list[Callable[[int], _Restore]] = [
    _SharedLimit(each.get_num_threads, each.set_num_threads).lower
    if each.prefix == "vcomp"
    else partial(_lower_openmp, each.dynlib)
    for each in _LIBRARIES.select(user_api="openmp").lib_controllers
]


class _Blas(NamedTuple):
    """The functions that read and lower the thread limit of one BLAS library."""

    threads: Callable[[], int]
    lower: Callable[[int], _Restore]


def _as_blas(library: Any) -> _Blas:
    is_openblas = library.internal_api == "openblas"
    if library.internal_api == "mkl":
        return _Blas(library.get_num_threads, partial(_lower_mkl, library.dynlib))
    if is_openblas and library.threading_layer == "openmp":
        return _Blas(library.get_num_threads, partial(_lower_openmp, library.dynlib))
    # threadpoolctl's own setter does nothing to OpenBLAS once another thread has used it.
    # OpenBLAS's setter may start threads. PyDLL keeps the GIL, so that nothing forks meanwhile.
    functions = ctypes.PyDLL(library.filepath)
    names = (name.replace("_get_", "_set_") for name in library.check_symbols if is_openblas)
    setters = (getattr(functions, name) for name in names if hasattr(functions, name))
    shared = _SharedLimit(library.get_num_threads, next(setters, library.set_num_threads))
    return _Blas(library.get_num_threads, shared.lower)


_BLAS = [_as_blas(each) for each in _LIBRARIES.select(user_api="blas").lib_controllers]


@cache
def _claim_blas_memory() -> None:
    """Make BLAS take its memory now, or raise `MemoryError` if there is no room for it.

    OpenBLAS ends the process if it cannot map its buffer at its first call, or restart its threads
    after a fork. It keeps both once it has them.
    """
    threads = sum(each.threads() for each in _BLAS)
    with ExitStack() as stack:
        require_address_space(_BLAS_BUFFER_BYTES + threads * _BLAS_STACK_BYTES, "BLAS")
        for library in _BLAS:
            stack.callback(library.lower(1))
        for multiply in (np.matmul, partial(blas.dgemm, 1)):
            square = np.ones((128, 128))  # a smaller product may do without the buffer
            require_address_space(_BLAS_BUFFER_BYTES + 2**20, "BLAS")
            multiply(square, square.copy())


# OpenBLAS hangs if the process forks during a threaded call, so a fork waits for this lock.
threaded_blas_call = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_claim_blas_memory.cache_clear)
    os.register_at_fork(
        before=threaded_blas_call.acquire,
        after_in_parent=threaded_blas_call.release,
        after_in_child=threaded_blas_call.release,
    )


@contextmanager
def blas_limit(threads: int, *, is_needed: bool) -> Iterator[None]:
    """Lower BLAS's thread limit to `threads`, and never raise it.

    Set `is_needed` if BLAS is certain to be called, so that a lack of memory for it raises
    `MemoryError`.
    """
    if is_address_space_capped():
        # OpenBLAS's threaded routines allocate as they go, and end the process if they cannot.
        threads = 1 if is_needed else threads
        if is_needed or any(each.threads() > threads for each in _BLAS):
            _claim_blas_memory()
    with ExitStack() as stack:
        for library in _BLAS:
            stack.callback(library.lower(threads))
        yield
