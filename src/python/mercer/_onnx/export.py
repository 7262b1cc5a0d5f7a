"""A whole model: its inputs, the loop over chunks of rows, and its outputs."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder

from mercer._model import require_fitted, require_refitted, steps_of
from mercer._onnx.columns import NUMBERS, NeedsTextError, Table
from mercer._onnx.control import Take, in_chunks, refuse
from mercer._onnx.estimators import answers_of
from mercer._onnx.graph import TEXT, ExportError, Graph, Tensor, hstack
from mercer._onnx.links import DEFAULT_LEVEL, Answers
from mercer._support.parameters import Message
from mercer._support.version import VERSION
from mercer._support.warnings import warn
from mercer._tables.quantities import DATE, DURATION, TIME
from mercer._tables.table_encoder import TableEncoder

OUTPUTS = (
    *("label", "probabilities", "decision", "prediction", "std", "interval"),
    *("features", "distances"),
)

# An input's type does not show these, so its doc_string does.
_UNITS = {DATE: "seconds since 1970 in UTC", TIME: "seconds since midnight", DURATION: "seconds"}


def export(model: Any, outputs: Sequence[str] | None, level: float | None) -> onnx.ModelProto:
    require_fitted(model)
    steps = steps_of(model)
    require_refitted(steps[-1])
    reads_columns = isinstance(steps[0], TableEncoder) or any(
        isinstance(step, ColumnTransformer | OneHotEncoder) for step in steps
    )
    try:
        by_column = reads_columns and hasattr(steps[0], "feature_names_in_")
        return _Exporter(steps[0], by_column).model(model, outputs, level)
    except NeedsTextError:
        return _Exporter(steps[0], by_column=True).model(model, outputs, level)


class _Exporter:
    """Builds a graph whose input is one matrix, or a vector for each column that is used."""

    def __init__(self, first_step: Any, by_column: bool) -> None:
        self._graph, self._by_column = Graph(), by_column
        if not hasattr(first_step, "n_features_in_"):
            raise ExportError(
                f"{type(first_step).__name__} cannot be exported, because it compares strings or "
                "series or other objects, and the standard operators of ONNX work on rows of one "
                "length."
            )
        self._width = int(first_step.n_features_in_)
        self._names = [*map(str, getattr(first_step, "feature_names_in_", []))]
        self._kinds = first_step._fitted().kinds if isinstance(first_step, TableEncoder) else []
        self._inputs: dict[int, Tensor] = {}

    def model(
        self, model: Any, outputs: Sequence[str] | None, level: float | None
    ) -> onnx.ModelProto:
        names: list[str] = []
        classes: list[NDArray[Any] | None] = []

        def on_chunk(take: Take) -> list[Tensor]:
            answers = answers_of(model, self._table(take), level)
            built = _build(answers, outputs)
            names.extend(built)
            classes.append(answers.classes)
            return list(built.values())

        tensors = in_chunks(self._graph, on_chunk)
        results = dict(zip(names, tensors, strict=True))
        if len(self._inputs) > 1:
            self._graph.main.inputs = [self._inputs[at] for at in sorted(self._inputs)]
            lengths = hstack([each.op("Shape") for each in self._inputs.values()], axis=0)
            is_uneven, problem = lengths < lengths.max(0), "The columns differ in length."
            results = {name: refuse(each, is_uneven, problem) for name, each in results.items()}
        properties = {}
        if classes[0] is not None:
            labels = _as_labels(classes[0])
            properties["classes"] = json.dumps(labels.tolist())
            if "label" in results:
                results["label"] = self._graph.constant(labels).take(results["label"])
        if "interval" in results:
            properties["level"] = repr(level or DEFAULT_LEVEL)
        elif level is not None:
            problem = "has no effect, because the graph has no interval."
            warn(Message(problem, "level", level))
        places = sorted(self._inputs) if self._by_column else range(self._width)
        if self._names:
            properties["columns"] = json.dumps([self._names[at] for at in places])
        if (quantiles := getattr(steps_of(model)[-1], "quantiles_", None)) is not None:
            properties["quantiles"] = json.dumps(np.ravel(quantiles).tolist())

        proto = self._graph.model(results)
        if self._by_column and self._kinds:
            for each, at in zip(proto.graph.input, places, strict=True):
                each.doc_string = _UNITS.get(self._kinds[at], "")
        proto.producer_name, proto.producer_version = "mercer", VERSION
        onnx.helper.set_model_props(proto, properties)
        return proto

    def _table(self, take: Take) -> Table:
        if not self._by_column:
            return take(self._graph.input("X", NUMBERS, (None, self._width), OUTPUTS))
        return [partial(self._column, take, at) for at in range(self._width)]

    def _column(self, take: Take, at: int, dtype: np.dtype[Any]) -> Tensor:
        if at not in self._inputs:
            name = self._names[at] if self._names else f"x{at}"
            # An input that has to be renamed must not take the name of another column.
            reserved = [*OUTPUTS, *self._names] if name in OUTPUTS else OUTPUTS
            self._inputs[at] = self._graph.input(name, dtype, (None,), reserved)
        return take(self._inputs[at])


def _build(answers: Answers, wanted: Sequence[str] | None) -> dict[str, Tensor]:
    """Return the wanted outputs. By default those are all that can be exported."""
    if wanted is not None:
        for name in (name for name in wanted if name not in answers.outputs):
            known = ", ".join(map(repr, answers.outputs))
            raise ValueError(f"The model has no output {name!r}; it has {known}.")
        return {name: answers.outputs[name]() for name in wanted}
    built: dict[str, Tensor] = {}
    for name, build in answers.outputs.items():
        try:
            built[name] = build()
        except ExportError as error:
            if not built:
                raise
            warn(f"The output {name!r} is left out. {error}")
    return built


def _as_labels(classes: NDArray[Any]) -> NDArray[Any]:
    """Return the classes as int64, float64, flags or text."""
    plain = np.array(classes.tolist())
    if plain.dtype.kind in "bif":
        return plain
    return np.array([str(each) for each in classes], TEXT)


def describe_tensors(tensors: Iterable[onnx.ValueInfoProto]) -> str:
    """Return a line for each input or output, with its name, its type and its shape."""
    lines = []
    for each in tensors:
        kind = each.type.tensor_type
        shape = ", ".join(size.dim_param or str(size.dim_value) for size in kind.shape.dim)
        dtype = onnx.TensorProto.DataType.Name(kind.elem_type).lower()
        lines.append(
            f"{each.name}: {dtype} [{shape}]" + (each.doc_string and f", {each.doc_string}")
        )
    return "\n".join(lines)
