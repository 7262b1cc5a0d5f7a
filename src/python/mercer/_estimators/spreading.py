"""Runs the parts of a search on a cluster, while joblib's active backend is Dask's."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeAlias, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from scipy import sparse

from mercer._arrays import Rows
from mercer._progress import Progress
from mercer._threads import one_thread

Part = TypeVar("Part")
Result = TypeVar("Result")
Warned: TypeAlias = list[tuple[type[Warning], str]]

_MAX_RESENT_BYTES = 2**22


def has_cluster() -> bool:
    backend, _ = get_active_backend()
    return any(kind.__name__ == "DaskDistributedBackend" for kind in type(backend).__mro__)


def spread(
    function: Callable[[Part], Result], parts: Sequence[Part], X: Rows, progress: Progress
) -> list[Result]:
    """A task for each part, whose warnings are given again here. The function holds the rows X."""
    parcel, results, warned = _Parcel(function, X), [], []
    parallel = Parallel(batch_size=1, pre_dispatch="all", return_as="generator")
    for result, its_warnings in parallel(delayed(_run)(parcel, part) for part in parts):
        results.append(result)
        warned += its_warnings
        progress(len(results) / len(parts))
    for category, message in dict.fromkeys(warned):
        warnings.warn(message, category, stacklevel=2)
    return results


class _Parcel(Generic[Part, Result]):
    """joblib scatters an argument that says it is large, and sends any other with each task.

    Scattered data is sent once, but is lost with its worker. So small rows claim no size.
    """

    def __init__(self, function: Callable[[Part], Result], X: Rows) -> None:
        self.function = function
        self._bytes = 8 * int(X.nnz if sparse.issparse(X) else X.size)

    def __sizeof__(self) -> int:
        return self._bytes if self._bytes > _MAX_RESENT_BYTES else 0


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
