"""Build the task graphs that this package uses: calls on chunks, shared values and reductions."""

# mypy: allow-untyped-calls

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import dask
from dask.base import is_dask_collection, persist
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from mercer._engine.threads import one_thread

# A worker holds a few results for each level of the tree, and each may be width² floats.
_FAN_IN = 4

_LARGE_GRAPH = "distributed.admin.large-graph-warning-threshold"


def new_name(label: str) -> str:
    return f"mercer-{label}-{uuid.uuid4().hex}"


class Call(NamedTuple):
    function: Callable[..., Any]
    keys: Sequence[Any]  # the arguments' keys. A list of keys gives a list of values.

    def task(self, key: Any) -> Task:
        return Task(key, partial(_on_one_thread, self.function), *map(_reference, self.keys))


def _reference(key: Any) -> Any:
    # A bare key is looked up only if it is in the graph, and `dask.optimize` takes the keys of
    # persisted chunks out of it.
    return List(*map(_reference, key)) if isinstance(key, list) else TaskRef(key)


class KeepingAlive:
    """A function that keeps persisted chunks on the cluster for as long as a graph holds it.

    `dask.optimize` drops a graph's own references to them. The anchor stays with the caller.
    """

    def __init__(self, function: Callable[..., Any], anchor: object = None) -> None:
        self._function, self._anchor = function, anchor

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple[type[Self], tuple[Callable[..., Any]]]:
        return type(self), (self._function,)


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask runs a task on each of a worker's threads, so each task uses only one thread.
    with one_thread():
        return function(*arguments)


def graph_of(name: str, layer: dict[Any, Any], inputs: Iterable[Delayed]) -> HighLevelGraph:
    # The parts of a collection share one graph, which is merged only once.
    distinct: dict[int, Any] = {id(each.dask): each for each in inputs}
    return HighLevelGraph.from_collections(name, layer, list(distinct.values()))


def constants(label: str, values: Sequence[object]) -> list[Delayed]:
    """Return a node for each value, for any tasks to share. No value may be a list or a tuple."""
    name = new_name(label)
    return _nodes(name, {(name, at): value for at, value in enumerate(values)})


def _nodes(name: str, layer: dict[Any, Any]) -> list[Delayed]:
    graph = graph_of(name, layer, [])
    return [Delayed(key, graph, layer=name) for key in layer]


def send(label: str, values: Sequence[object]) -> list[Delayed]:
    """Put values on the cluster for many passes. Unlike scattered data, they outlive a worker."""
    # The warning about a large graph advises sending the data ahead, which is what this does.
    warns = dask.config.get(_LARGE_GRAPH, None) is not None
    with dask.config.set({_LARGE_GRAPH: "1 PB"} if warns else {}):
        sent = persist(*constants(label, values))
    # The time to cull a graph grows with the square of its layers, so merge them into one.
    return _nodes(new_name(label), {each.key: each.dask[each.key] for each in sent})


def reduced(
    label: str, calls: Sequence[Call], combine: Callable[..., Any], inputs: Iterable[Delayed]
) -> Any:
    """Make the calls, and combine neighbours in a tree whose shape is fixed by their count."""
    name, joins = new_name(label), new_name(f"{label}-tree")
    named = {(name, at): call for at, call in enumerate(calls)}
    keys = list(named)
    while len(keys) > 1:
        groups = [keys[at : at + _FAN_IN] for at in range(0, len(keys), _FAN_IN)]
        level = {(joins, len(named) + at): Call(combine, each) for at, each in enumerate(groups)}
        named |= level
        keys = list(level)
    layer = {key: call.task(key) for key, call in named.items()}
    return Delayed(keys[0], graph_of(name, layer, inputs), layer=name).compute()


def added(*terms: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(column) for column in zip(*terms, strict=True))


def is_lazy(value: object) -> bool:
    return is_dask_collection(value) and hasattr(value, "to_delayed") and hasattr(value, "ndim")


def require_lazy(X: Any, remedy: str) -> None:
    if not is_lazy(X):
        raise TypeError(
            f"X must be a Dask array or data frame; got {type(X).__name__}. For rows in memory, "
            f"{remedy}."
        )


def row_parts(values: Any, *, optimize: bool) -> tuple[list[Delayed], tuple[float, ...]]:
    """Return the parts as runs of whole rows, and their lengths, which are NaN if unknown.

    Only a frame is ever optimised here: an array's graph would lose its persisted chunks.
    """
    if hasattr(values, "divisions"):
        parts = values.to_delayed(optimize_graph=optimize)
        return list(parts), (math.nan,) * len(parts)
    if values.ndim == 0:
        raise ValueError("A Dask array must have an axis for the rows; got a scalar.")
    if split := {axis: -1 for axis in range(1, values.ndim) if values.numblocks[axis] > 1}:
        if any(math.isnan(values.shape[axis]) for axis in split):
            values = values.copy().compute_chunk_sizes()
        values = values.rechunk(split)
    return list(values.to_delayed(optimize_graph=False).ravel()), values.chunks[0]
