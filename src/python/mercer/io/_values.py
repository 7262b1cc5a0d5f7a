"""Convert Python values to a JSON document and a list of arrays, and back.

A value that JSON cannot express becomes an object whose key "$" names its type.
docs/model-files.md lists those types.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._estimators.fields import State, require
from mercer._support.arrays import canonical_if_sparse, is_sparse, read_only
from mercer._support.readings import RowKind, cell_kinds, columns_of
from mercer.io._format import serializer_named, serializer_of
from mercer.io._migrations import migrated
from mercer.io._serializers import EstimatorSerializer, Serializer

ARRAY_KINDS = "biufUSMm"

_MOST_JSON_TEXT = 100_000  # symbols in one array
_SURROGATE = re.compile(r"[\ud800-\udfff]")

# The types that a parameter such as `dtype` may name.
_GENERAL_TYPES: list[type] = [int, float, str, object, np.number, np.integer, np.floating]
_SIZED_TYPES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_TYPES = {x.__name__: x for x in (*_GENERAL_TYPES, *(np.dtype(x).type for x in _SIZED_TYPES))}


class Encoder:
    """Converts values to JSON, and collects their arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, place: str) -> Any:
        """Return the value as JSON data. An error uses `place` to say where the value is."""
        if isinstance(value, np.bool_ | np.int64 | np.float64 | np.str_ | np.bytes_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        # JSON would join two lone surrogates into one symbol.
        if isinstance(value, bytes) or (type(value) is str and _SURROGATE.search(value)):
            return {"$": "string", "items": self.encode(np.array([value], object), place)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list | range):
            return [self.encode(item, place) for item in value]
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != "$" for key in value):
                return self._entries(value, place)
            return {"$": "dict", "items": self.encode(list(map(list, value.items())), place)}
        if serializer := serializer_of(type(value)):
            return self._object(serializer, value)
        tag, content = self._tagged(value, place)
        return {"$": tag, **self._entries(content, place, named=False)}

    def _entries(self, entries: Mapping[str, Any], place: str, named: bool = True) -> State:
        owner = place.partition("'s ")[0]
        return {
            key: self.encode(item, f"{owner}'s {key}" if named else place)
            for key, item in entries.items()
        }

    def _object(self, serializer: Serializer, value: Any) -> State:
        name, state = serializer.tag, serializer.describe(value)
        encoded = {"$": name, **self._entries(state, name)}
        try:
            serializer.check(state)
            # Only a trial shows that a step will load.
            if not isinstance(serializer, EstimatorSerializer):
                serializer.rebuild(state)
        except ValueError as problem:
            raise ValueError(
                f"This {name} is inconsistent, so it cannot be saved: {str(problem).rstrip('.')}. "
                "If it was changed after its fit, fit it again."
            ) from None
        # scikit-learn has no public way to ask what `set_output` chose.
        if output := getattr(value, "_sklearn_output_config", {}).get("transform"):
            encoded["output"] = output
        return encoded

    def _tagged(self, value: Any, place: str) -> tuple[str, State]:
        if isinstance(value, tuple):
            return "tuple", {"items": list(value)}
        if isinstance(value, slice):
            return "slice", {"items": [value.start, value.stop, value.step]}
        if isinstance(value, np.random.RandomState):
            return "random", {"state": value.get_state()}
        if value is bool or (isinstance(value, type) and value in _TYPES.values()):
            return "type", {"name": value.__name__}
        if isinstance(value, np.dtype) and value.type in _TYPES.values():
            return "type", {"name": value.type.__name__}
        if type(value).__name__ == "NAType":
            return "missing", {}
        if is_sparse(value):
            csr = canonical_if_sparse(value)
            parts = {name: getattr(csr, name) for name in ("data", "indices", "indptr", "shape")}
            return "csr_array" if isinstance(value, sparse.sparray) else "csr_matrix", parts
        if isinstance(value, np.generic) and value.dtype.kind in ARRAY_KINDS:
            return "scalar", {"array": np.asarray(value)}
        if hasattr(value, "__array__") and not isinstance(value, type | np.generic):
            return self._array(np.asarray(value), place)
        raise TypeError(_refusal(value, place))

    def _array(self, array: NDArray[Any], place: str) -> tuple[str, State]:
        if (kinds := cell_kinds(array)) and not _suits_json(array):
            columns = list(map(_packed, kinds, columns_of(array)))
            return "columns", {"shape": array.shape, "columns": columns}
        if array.dtype.kind in "OT":
            return "objects", {"shape": array.shape, "items": array.ravel().tolist()}
        if array.dtype.kind not in ARRAY_KINDS:
            raise TypeError(
                f"{place} is an array of {array.dtype}, which a model file cannot hold."
            )
        # Parts of a model share arrays. The list keeps each one alive, so its id is not reused.
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return "array", {"number": self._numbers[id(array)]}


def _suits_json(array: NDArray[Any]) -> bool:
    """Return whether these objects are numbers or a little plain text, as names and labels are."""
    if not all(isinstance(each, str | float) for each in array.flat):
        return False
    texts = [each for each in array.flat if isinstance(each, str)]
    return sum(map(len, texts)) <= _MOST_JSON_TEXT and not any(map(_SURROGATE.search, texts))


def _packed(kind: RowKind, cells: NDArray[Any]) -> State:
    """Return a column of checked rows as flat arrays."""
    if kind == "vectors":
        return {"values": cells.astype(np.float64)}
    if kind == "series":
        return {
            "values": np.concatenate(list(cells)),
            "sizes": np.fromiter(map(len, cells), np.int64),
        }
    parts = [x.encode("utf-8", "surrogatepass") if isinstance(x, str) else x for x in cells]
    return {
        "values": np.frombuffer(b"".join(parts), np.uint8),
        "sizes": np.fromiter(map(len, parts), np.int64),
        "is_text": np.array([isinstance(each, str) for each in cells]),
    }


def _unpacked(values: NDArray[Any], sizes: Any = None, is_text: Any = None) -> NDArray[Any]:
    if sizes is None:
        return values.astype(object)
    is_whole = sizes.min() >= 0 and sum(sizes.tolist()) == len(values)
    require(is_whole, "the sizes of its strings or series are wrong")
    parts = np.split(read_only(values), np.cumsum(sizes)[:-1])
    if is_text is None:
        return np.fromiter(parts, object)
    pairs = zip((each.tobytes() for each in parts), is_text, strict=True)
    return np.fromiter(
        (x.decode("utf-8", "surrogatepass") if flag else x for x, flag in pairs), object
    )


def _columns(shape: tuple[int, ...], columns: list[State]) -> NDArray[Any]:
    return np.column_stack([_unpacked(**each) for each in columns]).reshape(shape)


def _refusal(value: Any, place: str) -> str:
    """Return the message for a value that a file cannot hold."""
    if isinstance(value, Iterator):
        return f"A model file cannot hold the iterator in {place}. Give it a list instead."
    name = getattr(value, "__name__", type(value).__name__)
    if hasattr(value, "fit") or not callable(value) or hasattr(value, "get_params"):
        module = getattr(value, "__module__", type(value).__module__).split("._")[0]
        return (
            f"A model file cannot hold {name} (from {module}), which is in {place}. It holds "
            "mercer's own classes and a few of scikit-learn's: see help(mercer.save). Pickle takes "
            "any."
        )
    return (
        f"A model file cannot hold the Python callable {name}, which is in {place}: loading a "
        "file never runs code. Use a built-in kernel or a name instead, or pickle the model."
    )


def decode(document: Any, array: Callable[[int], NDArray[Any]], version: int) -> Any:
    """Return the value of this JSON data. `array` reads an array by its number."""
    if isinstance(document, list):
        return [decode(item, array, version) for item in document]
    if not isinstance(document, dict):
        return document
    content = {key: decode(item, array, version) for key, item in document.items()}
    if "$" not in content:
        return content
    if (tag := content.pop("$")) == "array":
        return array(content["number"])
    if tag in _BUILDERS:
        return _BUILDERS[tag](**content)
    serializer = serializer_named(tag)
    output = content.pop("output", None)
    content = migrated(serializer.kind, content, version)
    try:
        serializer.check(content)
    except ValueError as problem:
        raise ValueError(f"its {tag} is inconsistent: {problem}") from None
    value = serializer.rebuild(content)
    return value if output is None else value.set_output(transform=output)


def _csr(name: str) -> Callable[..., Any]:
    def build(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
        require(indices.dtype.kind == indptr.dtype.kind == "i", "a sparse index is not an integer")
        # SciPy is retiring its matrix classes, so each is looked up only when a file asks for it.
        kind = getattr(sparse, name, sparse.csr_array)
        return canonical_if_sparse(kind((data, indices, indptr), shape=shape))

    return build


def _random_state(state: Any) -> np.random.RandomState:
    # NumPy does not check the position in the generator's table, and would read past its end.
    require(state[0] == "MT19937" and 0 <= state[2] <= len(state[1]), "a random state is unsound")
    random = np.random.RandomState()
    random.set_state(state)
    return random


def _missing() -> Any:
    import pandas

    return pandas.NA


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda value: float(value),
    "tuple": lambda items: tuple(items),
    "slice": lambda items: slice(*items),
    "dict": lambda items: dict(items),
    "type": lambda name: _TYPES[name],
    "scalar": lambda array: array[()],
    "objects": lambda shape, items: np.fromiter(items, object).reshape(shape),
    "columns": _columns,
    "string": lambda items: items.item(),
    "csr_array": _csr("csr_array"),
    "csr_matrix": _csr("csr_matrix"),
    "random": _random_state,
    "missing": _missing,
}
