"""The fields with which an estimator declares what a model file holds of its fit.

    _saved = {**KERNEL, "centres": Centres("rows"), "dual_coef_": Reals("rows", "targets")}

A field reads one attribute, checks the value that a file gives for it, and writes it back. The
checks matter because native code trusts the shapes and indices that it is given.

The keys are the file format. To change them, raise `FORMAT` and add a migration. A key that ends
in an underscore is also the attribute's name. Any other key stands for the private attribute
`_key`, unless `at` names another. So an attribute can be renamed without a new format.

A shape names its sizes, such as "rows". The first field that uses a name fixes that size, and every
later field must agree. A size may also be a number, or a function of the sizes that are known.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from mercer._engine.program import Leaf
from mercer._support.arrays import read_only
from mercer._support.derived import Derived
from mercer._support.readings import cell_kinds, columns_of, reads_whole_sequences
from mercer._support.sequences import check_series
from mercer.kernels import Kernel
from mercer.kernels._custom import Precomputed

State: TypeAlias = dict[str, Any]
Sizes: TypeAlias = dict[str, int]
Size: TypeAlias = int | str | Callable[[Sizes], int]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _resolve(size: Size, sizes: Sizes, found: int) -> int:
    if isinstance(size, str):
        return sizes.setdefault(size.removesuffix("?"), found)
    return size if isinstance(size, int) else size(sizes)


class Field:
    """One attribute. Its state is the value that a file holds for it."""

    is_saved = True
    attribute: str | None = None

    def at(self, attribute: str) -> Self:
        """Return this field for an attribute whose name does not follow from its key."""
        field = copy.copy(self)
        vars(field)["attribute"] = attribute
        return field

    def read(self, owner: Any, name: str) -> Any:
        return self.state_of(getattr(owner, name))

    def state_of(self, value: Any) -> Any:
        return value

    def check(self, value: Any, sizes: Sizes) -> None:
        """Raise a ValueError unless native code could trust the value."""

    def write(self, owner: Any, name: str, value: Any) -> None:
        setattr(owner, name, self.restored(value))

    def restored(self, value: Any) -> Any:
        return value


Fields: TypeAlias = Mapping[str, Field]


class Instance(Field):
    """A value of one of these types."""

    def __init__(self, *kinds: type) -> None:
        self._kinds = kinds

    def check(self, value: Any, sizes: Sizes) -> None:
        expected = " or ".join(kind.__name__ for kind in self._kinds)
        require(isinstance(value, self._kinds), f"it is {type(value).__name__}, not {expected}")


FLAG, NUMBER, TEXT = Instance(bool, np.bool_), Instance(Real), Instance(str)


@dataclass(frozen=True)
class Count(Field):
    """A whole number from 0. If it is given a size, it must equal that size."""

    size: Size | None = None

    def check(self, value: Any, sizes: Sizes) -> None:
        require(isinstance(value, Integral) and 0 <= int(value) < 2**63, "it is not a count")
        if self.size is not None:
            expected = _resolve(self.size, sizes, int(value))
            require(value == expected, f"it is {value}, not {expected}")


class Array(Field):
    """An array of any values. If the last size ends in "?", that axis may be absent if it is 1."""

    def __init__(self, *shape: Size, may_be_sparse: bool = False) -> None:
        self._shape, self._may_be_sparse = shape, may_be_sparse

    def check(self, value: Any, sizes: Sizes) -> None:
        is_sparse = self._may_be_sparse and sparse.issparse(value)
        require(is_sparse or isinstance(value, np.ndarray), "it is not an array")
        shape = value.shape
        if len(shape) == len(self._shape) - 1 and str(self._shape[-1]).endswith("?"):
            shape += (1,)
        require(len(shape) == len(self._shape), f"it has {len(shape)} axes, not {len(self._shape)}")
        expected = tuple(_resolve(s, sizes, n) for s, n in zip(self._shape, shape, strict=True))
        require(shape == expected, f"its shape is {shape}, not {expected}")
        self._check_values(value.data if is_sparse else value, sizes)

    def _check_values(self, values: Any, sizes: Sizes) -> None:
        pass


class Names(Array):
    """An array of strings."""

    def _check_values(self, values: Any, sizes: Sizes) -> None:
        require(all(isinstance(each, str) for each in values.flat), "it holds more than text")


class Figures(Array):
    """An array of floats that may be NaN or infinite, because no prediction uses them."""

    def _check_values(self, values: Any, sizes: Sizes) -> None:
        require(values.dtype in (np.float32, np.float64), f"its type is {values.dtype}, not float")


class Reals(Figures):
    """An array of finite floats, which is read-only once it is loaded."""

    def _check_values(self, values: Any, sizes: Sizes) -> None:
        super()._check_values(values, sizes)
        extremes = [values.min(initial=0), values.max(initial=0)]
        require(np.isfinite(extremes).all(), "it holds NaN or infinity")

    def restored(self, value: Any) -> Any:
        is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
        return read_only(value) if is_array else value


class Integers(Array):
    """An array of indices or counts.

    Each value is at least `least`, and less than the size `below` if that size is known. The values
    add up to the size `total`, if it is given.
    """

    def __init__(
        self, *shape: Size, least: int = 0, below: str = "", total: str | None = None
    ) -> None:
        super().__init__(*shape)
        self._least, self._below, self._total = least, below, total

    def _check_values(self, values: Any, sizes: Sizes) -> None:
        require(values.dtype in (np.int32, np.int64), f"its type is {values.dtype}, not integer")
        if values.size:
            lowest, highest, limit = values.min(), values.max(), sizes.get(self._below, 2**62)
            require(lowest >= self._least, f"it holds {lowest}, which is below {self._least}")
            require(highest < limit, f"it holds {highest}, which is not below {limit}")
        if self._total is not None:
            found, expected = sum(values.tolist()), sizes[self._total]
            require(found == expected, f"it adds up to {found}, not {expected}")


class ListOf(Field):
    """A list whose items each pass the check of one field. Its length is a size."""

    def __init__(self, item: Field, length: str) -> None:
        self._item, self._length = item, length

    def check(self, value: Any, sizes: Sizes) -> None:
        require(isinstance(value, list), "it is not a list")
        expected = sizes.setdefault(self._length, len(value))
        require(len(value) == expected, f"it has {len(value)} items, not {expected}")
        for item in value:
            self._item.check(item, dict(sizes))  # Each item may have sizes of its own.

    def state_of(self, value: Any) -> Any:
        return [self._item.state_of(item) for item in value]

    def restored(self, value: Any) -> Any:
        return [self._item.restored(item) for item in value]


class Apart(Field):
    """A field with sizes of its own. `shared` gives the outer name of each size that is not."""

    def __init__(self, field: Field, **shared: str) -> None:
        self._field, self._shared = field, shared

    def state_of(self, value: Any) -> Any:
        return self._field.state_of(value)

    def check(self, value: Any, sizes: Sizes) -> None:
        own = {inner: sizes[outer] for inner, outer in self._shared.items() if outer in sizes}
        self._field.check(value, own)
        sizes.update({outer: own[inner] for inner, outer in self._shared.items()})

    def restored(self, value: Any) -> Any:
        return self._field.restored(value)


class FittedKernel(Field):
    """A kernel. A precomputed one defines the size "stored rows", the number of training rows."""

    def check(self, value: Any, sizes: Sizes) -> None:
        require(isinstance(value, Kernel), "it is not a kernel")
        if isinstance(value, Precomputed):
            sizes["stored rows"] = sizes["features"]
        if "features" not in sizes:
            require(reads_whole_sequences(value._readings()), "n_features_in_ is missing")
        for step in value._steps() or ():
            if isinstance(step, Leaf):
                step.space.require_width(sizes.get("features", 1))
        for kind, columns, *_ in value._readings() if value._reads_sequences() else ():
            if kind == "strings":
                sizes[f"strings in {columns[0] % sizes['features'] if columns else 0}"] = 1


class StoredRows(Reals):
    """Checked rows, which may hold strings and series. A kernel's field must come before it."""

    def __init__(self, count: str) -> None:
        super().__init__(count, "features", may_be_sparse=True)
        self._count = count

    def check(self, value: Any, sizes: Sizes) -> None:
        texts = {key for key in sizes if key.startswith("strings in ")}
        if (kinds := cell_kinds(value)) is None:
            require("features" in sizes and not texts, "it holds no strings or series")
            return super().check(value, sizes)
        Array(self._count, *["features"] * ("features" in sizes)).check(value, sizes)
        found = {f"strings in {at}" for at, kind in enumerate(kinds) if kind == "strings"}
        require(found == texts or not len(value), "its strings are not where the kernel reads them")
        for kind, cells in zip(kinds, columns_of(value), strict=True):
            if kind == "series":
                check_series(cells, "it")
            elif kind == "vectors":
                self._check_values(cells.astype(np.float64), sizes)
        return None


class Centres(StoredRows):
    """The training rows that a model keeps. With a precomputed kernel, the array is empty."""

    def check(self, value: Any, sizes: Sizes) -> None:
        (Reals(0, 0).check if "stored rows" in sizes else super().check)(value, sizes)


class Part(Instance):
    """A fitted estimator within another."""

    def __init__(self, kind: type, inputs: str = "features") -> None:
        super().__init__(kind)
        self._inputs = inputs

    def check(self, value: Any, sizes: Sizes) -> None:
        super().check(value, sizes)
        found, expected = getattr(value, "n_features_in_", None), sizes.get(self._inputs)
        require(found == expected, f"it is fitted on {found} features, not {expected}")


class AnyOf(Field):
    """A value that passes the check of one of these fields. The first field restores it."""

    def __init__(self, *choices: Field) -> None:
        self._choices = choices

    def check(self, value: Any, sizes: Sizes) -> None:
        problems = []
        for choice in self._choices:
            try:
                return choice.check(value, sizes)
            except ValueError as problem:
                problems.append(str(problem))
        raise ValueError(", and ".join(problems))

    def restored(self, value: Any) -> Any:
        return self._choices[0].restored(value)


@dataclass(frozen=True)
class Maybe(Field):
    """The field, or `None`."""

    field: Field

    def state_of(self, value: Any) -> Any:
        return None if value is None else self.field.state_of(value)

    def check(self, value: Any, sizes: Sizes) -> None:
        if value is not None:
            self.field.check(value, sizes)

    def restored(self, value: Any) -> Any:
        return None if value is None else self.field.restored(value)


class Sometimes(Maybe):
    """An attribute that only some fits set."""


@dataclass(frozen=True)
class Rebuilt(Field):
    """An attribute that is not saved, because `make` computes it from the others."""

    make: Callable[[Any], Any]
    is_saved = False

    def write(self, owner: Any, name: str, value: Any) -> None:
        setattr(owner, name, self.make(owner))


CACHE = Rebuilt(lambda owner: Derived())


@dataclass(frozen=True)
class Remembered(Maybe):
    """A cached value. It is saved if it is known, because other hardware may round differently."""

    inputs: tuple[str, ...] = ()

    def read(self, owner: Any, name: str) -> Any:
        return self.state_of(getattr(owner, name).known(self._inputs_of(owner)))

    def write(self, owner: Any, name: str, value: Any) -> None:
        derived: Derived[Any] = Derived()
        if value is not None:
            derived.get(self._inputs_of(owner), lambda: self.restored(value))
        setattr(owner, name, derived)

    def _inputs_of(self, owner: Any) -> tuple[object, ...]:
        return tuple(getattr(owner, name) for name in self.inputs)


INPUTS: Fields = {
    "n_features_in_": Sometimes(Count("features")),  # a string or a series has no features
    "feature_names_in_": Sometimes(Names("features")),
}
KERNEL: Fields = {**INPUTS, "kernel": FittedKernel(), "packed": CACHE}
CLASSES: Fields = {"classes_": Array("classes")}
ORIGIN = Maybe(Reals(1, "features", may_be_sparse=True))
# Whether the `n_iter_` iterations were enough. Older files do not say.
CONVERGED: Fields = {"converged": Sometimes(FLAG)}
TABLE = Instance(dict)


def attribute_names(fields: Fields) -> dict[str, str]:
    """Return the attribute for each key."""
    return {
        key: field.attribute or (key if key.endswith("_") else f"_{key}")
        for key, field in fields.items()
    }


def read_fields(fields: Fields, owner: Any) -> State:
    """Return the state of each attribute that the owner has. It is empty before a fit."""
    present = owner._fields if isinstance(owner, tuple) else vars(owner)  # type: ignore[attr-defined]
    return {
        key: fields[key].read(owner, name)
        for key, name in attribute_names(fields).items()
        if fields[key].is_saved and name in present
    }


def check_fields(fields: Fields, state: State, sizes: Sizes) -> None:
    saved = {key: field for key, field in fields.items() if field.is_saved}
    require(isinstance(state, dict), "it is not a record")
    require(state.keys() <= saved.keys(), f"it has no place for {state.keys() - saved.keys()}")
    for key, field in saved.items():
        require(key in state or isinstance(field, Sometimes), f"{key} is missing")
        try:
            field.check(state.get(key), sizes)
        except ValueError as problem:
            raise ValueError(f"{key}: {problem}") from None


def write_fields(fields: Fields, owner: Any, state: State) -> None:
    for key, name in attribute_names(fields).items():
        if key in state or not fields[key].is_saved:
            fields[key].write(owner, name, state.get(key))


class Record(Field):
    """A private object, stored as its fields alone, so that its class is free to change.

    Here each key is the attribute's own name, unless `at` names another.
    """

    def __init__(self, kind: Any, fields: Fields) -> None:
        self.kind = kind
        self.fields = {key: field.at(field.attribute or key) for key, field in fields.items()}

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
    """One of several records. Its state is `{name of the record: state of the record}`."""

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
