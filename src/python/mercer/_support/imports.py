"""Import a module when it is first used."""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

_lock = threading.RLock()


def _forget_other_threads() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def import_late(name: str) -> ModuleType:
    """Import a module, in one thread at a time.

    scikit-learn's packages import each other in cycles. If two threads enter such a cycle at
    different places, Python gives one of them a module that is only half made.
    """
    with _lock:
        return import_module(name)


def lazy_exports(
    package: str, homes: Mapping[str, Sequence[str]], modules: Sequence[str] = ()
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the package's `__getattr__` and `__dir__`.

    `homes` holds the names that each of its modules defines. `modules` are exported whole.
    """
    attributes = vars(sys.modules[package])
    home_of = {name: home for home, names in homes.items() for name in names}

    def find(name: str) -> Any:
        if name in modules:
            return import_late(f"{package}.{name}")
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        attributes[name] = getattr(import_late(f"{package}.{home_of[name]}"), name)
        return attributes[name]

    return find, lambda: sorted({*attributes, *attributes["__all__"]} - {"TYPE_CHECKING"})
