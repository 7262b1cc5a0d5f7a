"""From an object to its state and back, by way of its fields."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

from mercer._estimators.fields import Field, Fields, Sizes, Sometimes, State, require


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


def _key(attribute: str) -> str:
    return attribute.removeprefix("_")


def read_fields(fields: Fields, owner: Any) -> State:
    present = owner._fields if isinstance(owner, tuple) else vars(owner)  # type: ignore[attr-defined]
    return {
        _key(name): field.read(owner, name)
        for name, field in fields.items()
        if field.is_saved and name in present
    }


def check_fields(fields: Fields, state: State, sizes: Sizes) -> None:
    saved = {_key(name): field for name, field in fields.items() if field.is_saved}
    require(isinstance(state, dict), "it is not a record")
    require(state.keys() <= saved.keys(), f"it has no place for {state.keys() - saved.keys()}")
    for key, field in saved.items():
        require(key in state or isinstance(field, Sometimes), f"{key} is missing")
        try:
            field.check(state.get(key), sizes)
        except ValueError as problem:
            raise ValueError(f"{key}: {problem}") from None


def write_fields(fields: Fields, owner: Any, state: State) -> None:
    for name, field in fields.items():
        if _key(name) in state or not field.is_saved:
            field.write(owner, name, state.get(_key(name)))


@dataclass(frozen=True)
class Record(Field):
    """A private object, stored as its fields alone, so that its class is free to change."""

    kind: Any
    fields: Fields

    def state_of(self, value: Any) -> State:
        return read_fields(self.fields, value)

    def check(self, value: Any, sizes: Sizes) -> None:
        check_fields(self.fields, value, sizes)

    def restored(self, value: State) -> Any:
        is_tuple = issubclass(self.kind, tuple)
        record = SimpleNamespace() if is_tuple else object.__new__(self.kind)
        write_fields(self.fields, record, value)
        return self.kind(**vars(record)) if is_tuple else record


class OneOf(Field):
    """One of several records, under its name."""

    def __init__(self, **records: Record) -> None:
        self._records = records

    def state_of(self, value: Any) -> State:
        records = self._records.items()
        return {name: each.state_of(value) for name, each in records if type(value) is each.kind}

    def check(self, value: Any, sizes: Sizes) -> None:
        is_known = isinstance(value, dict) and len(value) == 1 and value.keys() <= {*self._records}
        require(is_known, f"it is none of {list(self._records)}")
        [(name, state)] = value.items()
        self._records[name].check(state, sizes)

    def restored(self, value: State) -> Any:
        [(name, state)] = value.items()
        return self._records[name].restored(state)


@dataclass(frozen=True)
class Layout:
    """The recipe of an estimator: its parameters, and its fields if it is fitted."""

    kind: Any
    fields: Fields
    rule: Callable[[State, Sizes], None] | None = None  # what holds between the fields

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
