"""Collect the warnings of each thread separately, so that a task can return its own."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

Warned: TypeAlias = list[tuple[type[Warning], str]]


class _Recorder:
    """A list of warnings for each thread that is recording.

    `catch_warnings` acts on the whole process. So the first thread to start enters it, and the last
    to finish leaves it.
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


recording_warnings = _Recorder().recording
