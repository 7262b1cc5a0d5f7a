"""Convert an object to its saved state, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from mercer._estimators.fields import (
    Fields,
    Sizes,
    State,
    check_fields,
    read_fields,
    write_fields,
)


class Recipe(Protocol):
    """How one class is stored. A state holds plain data, arrays, and objects that have recipes."""

    @property
    def kind(self) -> type: ...

    def describe(self, value: Any) -> State: ...

    def check(self, state: State) -> None: ...

    def rebuild(self, state: State) -> Any: ...


def tag_of(kind: type) -> str:
    """Return a class's name in a file. Some of scikit-learn's kernels have the names of ours."""
    is_theirs = kind.__module__ == "sklearn.gaussian_process.kernels"
    return f"sklearn.{kind.__name__}" if is_theirs else kind.__name__


@dataclass(frozen=True)
class Layout:
    """The recipe of an estimator: its parameters, and its fields if it is fitted."""

    kind: Any
    fields: Fields
    rule: Callable[[State, Sizes], None] | None = None  # It checks that the fields agree.

    def describe(self, value: Any) -> State:
        return {"params": value.get_params(deep=False), "fitted": read_fields(self.fields, value)}

    def check(self, state: State) -> None:
        if state["fitted"]:
            sizes: Sizes = {}
            check_fields(self.fields, state["fitted"], sizes)
            if self.rule is not None:
                self.rule(state["fitted"], sizes)

    def rebuild(self, state: State) -> Any:
        estimator = self.kind(**state["params"])
        if state["fitted"]:
            write_fields(self.fields, estimator, state["fitted"])
        return estimator
