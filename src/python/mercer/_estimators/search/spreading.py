"""Runs the parts of a search on a cluster, while joblib's active backend is Dask's.

The tasks go straight to that backend's client. joblib itself never hears that Dask has given up on
a task, and it scatters large arguments, which are then lost with their worker.
"""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Generic, TypeAlias, TypeVar

from joblib import parallel_config
from scipy import sparse

from mercer._engine.threads import one_thread
from mercer._support.arrays import Rows
from mercer._support.progress import Progress

Part = TypeVar("Part")
Result = TypeVar("Result")
Warned: TypeAlias = list[tuple[type[Warning], str]]

_POLL_SECONDS = 1
_FETCH_SECONDS = 5
# Long enough for a worker that was killed to start again.
_SECONDS_WITHOUT_WORKERS = 60


def _dask_backend() -> Any:
    with parallel_config() as config:
        backend = config["backend"]
    is_dask = any(kind.__name__ == "DaskDistributedBackend" for kind in type(backend).__mro__)
    return backend if is_dask and config["n_jobs"] != 1 else None


def has_cluster() -> bool:
    return _dask_backend() is not None


def spread(
    function: Callable[[Part], Result], parts: Sequence[Part], X: Rows, progress: Progress
) -> list[Result]:
    """A task for each part, whose warnings are given again here. The function holds the rows X."""
    backend, futures, outcomes = _dask_backend(), [], {}
    client, options = backend.client, backend.submit_kwargs | {"pure": False}
    backend.effective_n_jobs(-1)  # raises if no worker comes
    try:
        # As the result of a task, the rows can be sent again. That is worth a large graph, so
        # Dask's warning of one is dropped.
        with _recorder.recording():
            futures.append(client.submit(_Parcel(function, X).delivered, **options))
        futures += [client.submit(_run, futures[0], part, **options) for part in parts]
        with backend.retrieval_context():  # within a task, it frees the worker's thread
            for at, outcome in _as_completed(futures[1:], backend):
                outcomes[at] = outcome
                progress(len(outcomes) / len(parts))
    finally:
        if len(outcomes) < len(parts) and client.status == "running":
            client.cancel(futures)
    results, warned = zip(*(outcomes[at] for at in range(len(parts))), strict=True)
    for category, message in dict.fromkeys(each for listed in warned for each in listed):
        warnings.warn(message, category, stacklevel=2)
    return list(results)


def _as_completed(futures: Sequence[Any], backend: Any) -> Iterator[tuple[int, Any]]:
    """Yield each future's place and result, or raise its error."""
    patience = max(_SECONDS_WITHOUT_WORKERS, backend.wait_for_workers_timeout or math.inf)
    pending, had_workers = dict(enumerate(futures)), time.monotonic()
    fetch_seconds = _FETCH_SECONDS
    while pending:
        with suppress(TimeoutError):
            next(iter(pending.values())).exception(timeout=_POLL_SECONDS)
        count = len(pending)
        for at in [at for at, future in pending.items() if future.done()]:
            try:
                result = pending[at].result(timeout=fetch_seconds)
            except TimeoutError:
                if pending[at].status == "error":  # the task's own
                    raise
                fetch_seconds *= 2  # the result is large, or it was lost with its worker
                break
            del pending[at]
            yield at, result
        if len(pending) < count or backend.client.nthreads():
            had_workers = time.monotonic()
        elif time.monotonic() - had_workers > patience:
            raise TimeoutError(
                f"The Dask cluster has had no worker for {patience:g} seconds, so the search "
                'cannot go on. To wait longer, pass wait_for_workers_timeout with backend="dask".'
            )


class _Parcel(Generic[Part, Result]):
    """Dask does not look inside it, but counts its size towards a worker's memory."""

    def __init__(self, function: Callable[[Part], Result], X: Rows) -> None:
        self.function = function
        self._bytes = 8 * int(X.nnz if sparse.issparse(X) else math.prod(X.shape))

    def __sizeof__(self) -> int:
        return self._bytes

    def delivered(self) -> "_Parcel[Part, Result]":
        return self


class _Recorder:
    """Collects each thread's warnings apart. `catch_warnings` acts on the whole process, so the
    first task to start enters it, and the last to finish leaves it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lists: dict[int, Warned] = {}
        self._restore = ExitStack()

    @contextmanager
    def recording(self) -> Iterator[Warned]:
        warned: Warned = []
        with self._lock:
            if not self._lists:
                self._divert()
            self._lists[threading.get_ident()] = warned
        try:
            yield warned
        finally:
            with self._lock:
                self._lists.pop(threading.get_ident(), None)
                if not self._lists:
                    self._restore.close()

    def _divert(self) -> None:
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if (warned := self._lists.get(threading.get_ident())) is None:
                usual(message, category, *place)
            else:
                warned.append((category, str(message)))

        self._restore.enter_context(warnings.catch_warnings(action="always"))
        warnings.showwarning = show  # type: ignore[assignment]


_recorder = _Recorder()


def _run(parcel: _Parcel[Part, Result], part: Part) -> tuple[Result, Warned]:
    with one_thread(), _recorder.recording() as warned:
        return parcel.function(part), warned
