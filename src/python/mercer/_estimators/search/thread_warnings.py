"""Collect the warnings of each thread separately, so that a task can return its own."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

Warned: TypeAlias = list[tuple[type[Warning], str]]


class _Recorder:
    """A list of warnings for each thread that is recording.

    `catch_warnings` usually acts on the whole process. So the first thread to start enters it, and
    the last to finish leaves it.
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


@contextmanager
def _recording_in_context() -> Iterator[Warned]:
    """Do the same where `catch_warnings` acts on one thread, as in free-threaded Python."""
    warned: Warned = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield warned
    warned.extend((each.category, str(each.message)) for each in caught)


_IS_PER_THREAD = getattr(sys.flags, "context_aware_warnings", False)
recording_warnings = _recording_in_context if _IS_PER_THREAD else _Recorder().recording
