"""Loops and checks within a graph."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from onnx import helper

from mercer._onnx.graph import Graph, Operand, Scope, Tensor, hstack, scope_proto

# A function from a tensor to the rows of it that the current chunk holds.
Take: TypeAlias = Callable[[Tensor], Tensor]

# A chunk's largest tensor has about this many numbers, so that it stays in the CPU's cache.
_CHUNK_SIZE = 2**17

# A matrix product needs some rows to run at full speed, so a chunk may grow this far to hold them.
_LEAST_ROWS, _MAX_CHUNK_SIZE = 64, 2**21

_MAX_ROWS = 8192


def in_chunks(
    graph: Graph,
    function: Callable[[Take], Sequence[Tensor]],
    least_rows: int = _LEAST_ROWS,
    most_rows: int = _MAX_ROWS,
) -> list[Tensor]:
    """Return the results of a function of rows, which runs on a few of them at a time.

    A loop can join only results of one shape. So the chunks are equal, and the last one repeats the
    last row as often as it needs to.
    """
    taken: list[Tensor] = []
    with graph.body() as body:
        _, going, rows, last = _inputs(graph, body, [(np.int64, (None,)), (np.int64, ())])

        def take(whole: Tensor) -> Tensor:
            taken.append(whole)
            return whole.take(rows.at_most(last))

        results = function(take)
        ends = [going, rows + rows.op("Size"), last]

    least = min(least_rows, _MAX_CHUNK_SIZE // body.row_size)
    limit = min(max(_CHUNK_SIZE // body.row_size, least, 1), most_rows)
    count = taken[0].length()
    chunks = (count + (limit - 1)) / limit
    size = (count + chunks - 1) / chunks.at_least(1)
    [first] = graph.node("Range", 0, size, 1, shapes=[(None,)])

    joined = []
    stacks = _loop(chunks, [first, count - 1], body, ends, results)[2:]
    for stack, result in zip(stacks, results, strict=True):
        shape = [
            (chunks * size).unsqueeze(0),
            *(graph.constant([x or 0]) for x in result.shape[1:]),
        ]
        known = [(None, *result.shape[1:])]
        padded = stack.op("Reshape", hstack(shape, axis=0), allowzero=1, shapes=known)
        joined.append(padded.op("Slice", [0], count.unsqueeze(0), [0], shapes=known))
    return joined


def by_rows(
    function: Callable[..., Tensor], *wholes: Tensor, least_rows: int = _LEAST_ROWS
) -> Tensor:
    """Return `function(*wholes)`, computed in chunks."""
    graph = wholes[0].graph
    return in_chunks(graph, lambda take: [function(*map(take, wholes))], least_rows)[0]


def repeat(
    count: Operand,
    state: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
    *,
    may_stop: bool = False,
) -> list[Tensor]:
    """Replace the state by `step(number, *state)`, `count` times.

    With `may_stop`, `step` first returns a flag that says whether to go on.
    """
    graph = state[0].graph
    with graph.body() as body:
        number, going, *own = _inputs(graph, body, [(each.dtype, each.shape) for each in state])
        ends = [*([] if may_stop else [going]), *step(number, *own)]
    return _loop(count, state, body, ends, [])


def _inputs(
    graph: Graph, body: Scope, state: Sequence[tuple[type | np.dtype, tuple[int | None, ...]]]
) -> list[Tensor]:
    body.inputs = [graph.tensor(body, *each) for each in [(np.int64, ()), (bool, ()), *state]]
    return body.inputs


def _loop(
    count: Operand,
    state: Sequence[Tensor],
    body: Scope,
    ends: Sequence[Tensor],
    stacked: Sequence[Tensor],
) -> list[Tensor]:
    """Add a Loop. It returns its last state, and each of `stacked` from every step."""
    graph = state[0].graph
    first = [count if isinstance(count, Tensor) else graph.constant(count), graph.constant(True)]
    results = [graph.tensor(graph.scope, each.dtype, each.shape) for each in state]
    results += [graph.tensor(graph.scope, each.dtype, (None, *each.shape)) for each in stacked]
    names = [each.name for each in (*first, *state)], [each.name for each in results]
    proto = scope_proto(body, [*ends, *stacked])
    graph.scope.nodes.append(helper.make_node("Loop", *names, body=proto))
    return results


def any_of(flags: Tensor) -> Tensor:
    """Return whether any flag is set, as a scalar."""
    return flags.astype(np.int32).op("ReduceSum", keepdims=0) > 0


def refuse(value: Tensor, is_bad: Tensor, message: str) -> Tensor:
    """Return the value, but make the run fail if any flag is set.

    ONNX has no assertion. An index out of range is an error, though, and a runtime reports it with
    the name of the node, which is the message.
    """
    graph = value.graph
    zero = graph.constant([0], value.dtype).op(
        "Gather", any_of(is_bad).astype(np.int64), name=message
    )
    return value + zero


def require_finite(value: Tensor, message: str) -> Tensor:
    return refuse(value, (value * 0).op("ReduceSum").op("IsNaN"), message)
