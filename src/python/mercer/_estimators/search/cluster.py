"""Run the parts of a search on a cluster, while joblib's active backend is Dask's.

The tasks go straight to that backend's client, for two reasons. joblib does not notice when Dask
gives up on a task. It also scatters large arguments, which are then lost if their worker dies.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from joblib import parallel_config

from mercer._engine.threads import one_thread
from mercer._estimators.search.thread_warnings import Warned, recording_warnings
from mercer._support.arrays import Rows, is_sparse
from mercer._support.progress import Progress
from mercer._support.warnings import warn

Part = TypeVar("Part")
Result = TypeVar("Result")

_POLL_SECONDS = 1
_FETCH_SECONDS = 5
# This is long enough for a worker that was killed to start again.
_SECONDS_WITHOUT_WORKERS = 60


def _dask_backend() -> Any:
    with parallel_config() as config:
        backend = config["backend"]
    is_dask = any(kind.__name__ == "DaskDistributedBackend" for kind in type(backend).__mro__)
    return backend if is_dask and config["n_jobs"] != 1 else None


def has_cluster() -> bool:
    return _dask_backend() is not None


def run_tasks(
    function: Callable[[Part], Result], parts: Sequence[Part], X: Rows, progress: Progress
) -> list[Result]:
    """Return the function's result for each part, computed by one task each.

    The tasks' warnings are repeated here. X is the data that the function holds; only its size is
    used.
    """
    backend, futures, outcomes = _dask_backend(), [], {}
    client, options = backend.client, backend.submit_kwargs | {"pure": False}
    backend.effective_n_jobs(-1)  # raises if no worker comes
    try:
        # The rows are sent as the result of a task, because Dask can restore a result after it
        # loses a worker. This makes the graph large, so Dask's warning about its size is dropped.
        with recording_warnings():
            futures.append(client.submit(_Payload(function, X).identity, **options))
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
        warn(message, category)
    return list(results)


def _as_completed(futures: Sequence[Any], backend: Any) -> Iterator[tuple[int, Any]]:
    """Yield each future's index and result, or raise its error."""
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
                if pending[at].status == "error":  # the task itself raised it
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


class _Payload(Generic[Part, Result]):
    """A wrapper that hides the function's data from Dask, but reports the size of that data."""

    def __init__(self, function: Callable[[Part], Result], X: Rows) -> None:
        self.function = function
        self._bytes = 8 * int(X.nnz if is_sparse(X) else math.prod(X.shape))

    def __sizeof__(self) -> int:
        return self._bytes

    def identity(self) -> "_Payload[Part, Result]":
        return self


def _run(payload: _Payload[Part, Result], part: Part) -> tuple[Result, Warned]:
    with one_thread(), recording_warnings() as warned:
        return payload.function(part), warned
