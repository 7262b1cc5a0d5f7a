"""The bases of the classes that pickles hold. `io/_pickles.py` does their work."""

from importlib import import_module
from typing import Any, Self


def pickles() -> Any:
    """Return `io/_pickles.py`. It builds on the classes that call it, so they cannot import it."""
    return import_module("mercer.io._pickles")


class Versioned:
    """An object whose pickle holds the same versioned state as a model file."""

    def __reduce__(self) -> Any:
        return pickles().reduce(self)


class Placeholder(tuple[Any, ...]):
    """Stands for a private class that only old pickles name.

    It receives the items of a named tuple, or the attributes of any other object.
    """

    def __new__(cls, *items: Any) -> Self:
        return super().__new__(cls, items)
