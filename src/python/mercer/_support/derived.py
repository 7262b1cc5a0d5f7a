"""A cache for a value that is made from fitted attributes."""

from collections.abc import Callable
from operator import is_
from typing import Generic, Self, TypeVar

Value = TypeVar("Value")


class Derived(Generic[Value]):
    """A value that is made from some fitted attributes, and kept until one of them is replaced.

    A copy or a pickle of it starts empty.
    """

    def __init__(self) -> None:
        self._entry: tuple[tuple[object, ...], Value] | None = None

    def get(self, inputs: tuple[object, ...], make: Callable[[], Value]) -> Value:
        """Return the value for these attributes, and make it first if necessary."""
        if (value := self.known(inputs)) is None:
            value = make()
            self._entry = inputs, value
        return value

    def known(self, inputs: tuple[object, ...]) -> Value | None:
        """Return the value if it was made from these same objects, or else None."""
        entry = self._entry
        return entry[1] if entry is not None and all(map(is_, entry[0], inputs)) else None

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()
