"""Convert an object to its saved state, and back.

A state is a dictionary of plain data, arrays, and other objects that have serializers. Model files
and pickles hold the same states.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mercer._estimators.fields import Fields, Sizes, State, check_fields, read_fields, write_fields


@dataclass(frozen=True)
class Serializer:
    """Stores the objects of one class. By default, a state is the constructor's arguments."""

    kind: Any

    @property
    def tag(self) -> str:
        """Return the class's name in a file. Some of scikit-learn's kernels share our names."""
        is_theirs = self.kind.__module__ == "sklearn.gaussian_process.kernels"
        return f"{'sklearn.' * is_theirs}{self.kind.__name__}"

    def describe(self, value: Any) -> State:
        """Return the object's state."""
        return {name: getattr(value, name) for name in inspect.signature(self.kind).parameters}

    def check(self, state: State) -> None:
        """Raise a ValueError if the state is unsound in a way that the constructor would miss."""

    def rebuild(self, state: State) -> Any:
        """Return an object with this state."""
        return self.kind(**state)


@dataclass(frozen=True)
class EstimatorSerializer(Serializer):
    """Stores an estimator as its parameters, and as its fields if it is fitted."""

    fields: Fields
    check_agreement: Callable[[State, Sizes], None] = lambda fitted, sizes: None

    def describe(self, value: Any) -> State:
        return {"params": value.get_params(deep=False), "fitted": read_fields(self.fields, value)}

    def check(self, state: State) -> None:
        if state["fitted"]:
            sizes: Sizes = {}
            check_fields(self.fields, state["fitted"], sizes)
            self.check_agreement(state["fitted"], sizes)

    def rebuild(self, state: State) -> Any:
        estimator = self.kind(**state["params"])
        if state["fitted"]:
            write_fields(self.fields, estimator, state["fitted"])
        return estimator
