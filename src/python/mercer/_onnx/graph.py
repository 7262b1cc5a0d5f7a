"""A builder of ONNX graphs, in which a formula reads as it would in NumPy.

A node goes into the outermost graph that has all of its inputs. So whatever depends only on the
model stays out of the loops, and a runtime computes it once. Equal nodes and constants are shared.
"""

from __future__ import annotations

import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

Shape: TypeAlias = tuple[int | None, ...]  # None is a length that depends on the input
Operand: TypeAlias = "Tensor | ArrayLike"

TEXT = np.dtype(object)
_OPSETS = {"": 20, "ai.onnx.ml": 2}
_IR_VERSION = 9

# Protobuf cannot write a message of 2 GiB. The rest is left for the nodes.
MAX_BYTES = 2_100_000_000

# A constant of up to this size may be a shape or a list of axes, which type inference reads.
_MAX_AXES = 8


class ExportError(ValueError):
    """A model, or one of its outputs, has no ONNX form."""


@dataclass(eq=False)
class Scope:
    """The main graph, or the body of a loop."""

    depth: int
    inputs: list[Tensor] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    row_size: int = 1  # the most numbers that any of its tensors has for one row


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. A number or an array beside it becomes a constant of its type."""

    graph: Graph
    scope: Scope
    name: str
    dtype: np.dtype[Any]
    shape: Shape

    # This makes `array * tensor` call `__rmul__`.
    __array_ufunc__ = None

    @property
    def width(self) -> int:
        assert self.shape[-1] is not None
        return self.shape[-1]

    @property
    def T(self) -> Tensor:
        return self.op("Transpose")

    def op(self, kind: str, *others: Operand, **attributes: Any) -> Tensor:
        """Return the result of an operator whose first input is this tensor."""
        return self.graph.node(kind, self, *others, **attributes)[0]

    def like(self, other: Operand) -> Tensor:
        return other if isinstance(other, Tensor) else self.graph.constant(other, self.dtype)

    # ONNX Runtime drops the addition of a number that rounds to 0 in float32, and a product or a
    # quotient with one that rounds to 1. So these take other operators, or two steps.

    def __add__(self, other: Operand) -> Tensor:
        if isinstance(other, int | float) and other == 0:
            return self
        return self.op("Sum" if 0 < _distance(other, 0) < 1e-30 else "Add", self.like(other))

    def __mul__(self, other: Operand) -> Tensor:
        if isinstance(other, int | float) and other == 1:
            return self
        return self._scaled("Mul", other)

    def _scaled(self, kind: str, other: Operand) -> Tensor:
        if 0 < _distance(other, 1) < 1e-6:
            return self.op(kind, self.like(2 * np.asarray(other))).op(kind, self.like(0.5))
        return self.op(kind, self.like(other))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Operand) -> Tensor:
        return self.op("Sub", other) if isinstance(other, Tensor) else self + np.negative(other)

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> Tensor:
        return self._scaled("Div", other)

    def __rtruediv__(self, other: ArrayLike) -> Tensor:
        return self.like(other) / self

    def __pow__(self, exponent: float) -> Tensor:
        if not (float(exponent).is_integer() and 1 <= exponent <= 64):
            return self.op("Pow", self.like(exponent))
        if exponent == 1:
            return self
        half = self ** (exponent // 2)  # Pow takes as long as dozens of products.
        return half * half * self if exponent % 2 else half * half

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    def __lt__(self, other: Operand) -> Tensor:
        return self.op("Less", self.like(other))

    def __gt__(self, other: Operand) -> Tensor:
        return self.op("Greater", self.like(other))

    def __invert__(self) -> Tensor:
        return self.op("Not")

    def __and__(self, other: Operand) -> Tensor:
        return self.op("And", self.like(other))

    def __or__(self, other: Operand) -> Tensor:
        return self.op("Or", self.like(other))

    def __matmul__(self, other: Operand) -> Tensor:
        # ONNX Runtime would fold a factor beside a MatMul into an attribute, which is float32.
        return self.op("Gemm", self.like(other))

    def dots(self, other: Operand) -> Tensor:
        """Return self @ other.T."""
        return self.op("Gemm", self.like(other), transB=1)

    def equals(self, other: Operand) -> Tensor:
        return self.op("Equal", self.like(other))

    def at_least(self, other: Operand) -> Tensor:
        return self.op("Max", self.like(other))

    def at_most(self, other: Operand) -> Tensor:
        return self.op("Min", self.like(other))

    def choose(self, if_true: Operand, if_false: Operand) -> Tensor:
        """Do as `np.where` does, with this tensor as the condition."""
        typed = [each for each in (if_true, if_false) if isinstance(each, Tensor)]
        return self.op("Where", *(typed[0].like(x) if typed else x for x in (if_true, if_false)))

    def exp(self) -> Tensor:
        return self.op("Exp")

    def log(self) -> Tensor:
        return self.op("Log")

    def sqrt(self) -> Tensor:
        return self.op("Sqrt")

    def sum(self, axis: int = 1) -> Tensor:
        """Return the sums. Like `max`, it keeps the axis, with a length of 1."""
        return self.op("ReduceSum", [axis])

    def max(self, axis: int = 1) -> Tensor:
        return self.op("ReduceMax", [axis])

    def argmax(self) -> Tensor:
        return self.op("ArgMax", axis=1, keepdims=0)

    def argwhere(self) -> Tensor:
        return self.op("NonZero", shapes=[(len(self.shape), None)]).T

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self if self.dtype == dtype else self.op("Cast", to=_code(dtype))

    def reshape(self, *shape: int) -> Tensor:
        return self.op("Reshape", shape)

    def unsqueeze(self, axis: int) -> Tensor:
        return self.op("Unsqueeze", [axis])

    def take(self, places: Operand, axis: int = 0) -> Tensor:
        if not isinstance(places, Tensor):
            if np.array_equal(places, np.arange(self.shape[axis] or 0)):
                return self
            places = self.graph.constant(places, np.int64)
        return self.op("Gather", places, axis=axis)

    def columns(self, start: int, stop: int) -> Tensor:
        return self if (start, stop) == (0, self.width) else self.op("Slice", [start], [stop], [1])

    def length(self) -> Tensor:
        """Return the number of rows, as a scalar."""
        return self.op("Shape").take(0)

    def for_each_row(self, row: Operand) -> Tensor:
        """Return a matrix that repeats `row` once for each of this tensor's rows."""
        shape = hstack([self.op("Shape", end=1), self.graph.constant([1])], axis=0)
        line = row if isinstance(row, Tensor) else self.graph.constant(np.reshape(row, (1, -1)))
        return self.graph.node("Expand", line, shape, shapes=[(None, line.width)])[0]

    def describe(self, name: str | None = None, rows: str | None = None) -> onnx.ValueInfoProto:
        shape = [rows if each is None else each for each in self.shape]
        return helper.make_tensor_value_info(name or self.name, _code(self.dtype), shape)


def hstack(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    return parts[0] if len(parts) == 1 else parts[0].op("Concat", *parts[1:], axis=axis)


def _distance(value: Operand, target: float) -> float:
    """Return how far a single number is from the target. Anything else is infinitely far."""
    if isinstance(value, Tensor) or np.size(value) != 1:
        return math.inf
    return abs(float(np.asarray(value).item()) - target)


def _code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        self.main = Scope(0)
        self._open = [self.main]
        self._names = (f"/{number}" for number in itertools.count())
        self._constants: dict[str, np.ndarray[Any, Any]] = {}
        self._known: dict[object, list[Tensor]] = {}
        self._bytes = 0

    def tensor(self, scope: Scope, dtype: DTypeLike, shape: Shape, name: str = "") -> Tensor:
        if None in shape:
            scope.row_size = max(scope.row_size, math.prod(each or 1 for each in shape))
        return Tensor(self, scope, name or next(self._names), np.dtype(dtype), shape)

    def input(self, name: str, dtype: DTypeLike, shape: Shape, reserved: Sequence[str]) -> Tensor:
        """Add an input of the model. A name that is taken gets an underscore."""
        taken = {"", *reserved, *(each.name for each in self.main.inputs)}
        while name in taken or re.fullmatch(r"/\d+", name):
            name += "_"
        self.main.inputs.append(self.tensor(self.main, dtype, shape, name))
        return self.main.inputs[-1]

    def require_room(self, size: float, what: str) -> None:
        """Refuse to add this many bytes if the model could then not be written."""
        if self._bytes + size > MAX_BYTES:
            raise ExportError(
                f"With {what}, the model needs at least {(self._bytes + size) / 1e9:.1f} GB, but "
                f"an ONNX file holds {MAX_BYTES / 1e9:.1f} GB. Use mercer.compress first."
            )

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(value, dtype, order="C")
        content = repr(array.tolist()).encode() if array.dtype == TEXT else array.data
        key = array.dtype, array.shape, hashlib.sha256(content).digest()
        if key not in self._known:
            self.require_room(array.nbytes, f"an array of shape {array.shape}")
            self._bytes += array.nbytes
            self._known[key] = [self.tensor(self.main, array.dtype, array.shape)]
            self._constants[self._known[key][0].name] = array
        return self._known[key][0]

    def node(
        self,
        kind: str,
        *operands: Operand,
        outputs: int = 1,
        shapes: Sequence[Shape] = (),
        name: str = "",
        **attributes: Any,
    ) -> list[Tensor]:
        """Add an operator. `shapes` are those of its outputs, where ONNX cannot infer them."""
        inputs = [each if isinstance(each, Tensor) else self.constant(each) for each in operands]
        names = [each.name for each in inputs]
        if (key := (kind, *names, name, repr(attributes))) in self._known:
            return self._known[key]
        domain = "" if onnx.defs.has(kind) else "ai.onnx.ml"
        results = [next(self._names) for _ in range(outputs)]
        label = name and f"{name} {results[0]}"
        node = helper.make_node(kind, names, results, label, domain=domain, **attributes)
        small = {each: self._constants[each] for each in names if each in self._constants}
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(kind, _OPSETS[domain], domain),
            node,
            {each.name: each.describe().type for each in inputs},
            {k: numpy_helper.from_array(v) for k, v in small.items() if v.size <= _MAX_AXES},
        )
        scope = max((each.scope for each in inputs), key=lambda each: each.depth)
        scope.nodes.append(node)
        self._known[key] = []
        for at, result in enumerate(results):
            found = types[result].tensor_type
            shape = tuple(x.dim_value if x.HasField("dim_value") else None for x in found.shape.dim)
            dtype = helper.tensor_dtype_to_np_dtype(found.elem_type)
            self._known[key].append(
                self.tensor(scope, dtype, shapes[at] if shapes else shape, result)
            )
        return self._known[key]

    @property
    def scope(self) -> Scope:
        return self._open[-1]

    @contextmanager
    def body(self) -> Iterator[Scope]:
        self._open.append(Scope(len(self._open)))
        try:
            yield self.scope
        finally:
            self._open.pop()

    def model(self, outputs: dict[str, Tensor]) -> onnx.ModelProto:
        proto = scope_proto(self.main, list(outputs.values()), list(outputs), rows="rows")
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(proto, opset_imports=opsets, ir_version=_IR_VERSION)
        used = set(_names_read(proto.node))
        for name, array in self._constants.items():
            if name in used:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model


def scope_proto(
    scope: Scope, outputs: Sequence[Tensor], names: Sequence[str] = (), rows: str | None = None
) -> onnx.GraphProto:
    """Return the graph of a scope, without the nodes that its outputs do not need."""
    names = names or [each.graph.tensor(scope, each.dtype, ()).name for each in outputs]
    pairs = list(zip(outputs, names, strict=True))
    ends = [helper.make_node("Identity", [each.name], [name]) for each, name in pairs]
    needed, kept = set(names), []
    for node in reversed(scope.nodes + ends):
        if needed.intersection(node.output):
            needed.update(_names_read([node]))
            kept.append(node)
    return helper.make_graph(
        kept[::-1],
        "body" if scope.depth else "mercer",
        [each.describe(rows=rows) for each in scope.inputs],
        [each.describe(name, rows) for each, name in pairs],
    )


def _names_read(nodes: Sequence[onnx.NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g.node)
