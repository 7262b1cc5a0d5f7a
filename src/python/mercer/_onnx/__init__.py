"""Export to ONNX. The other modules import `onnx`, so they are loaded only when they are needed."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mercer._support.parameters import check_level

if TYPE_CHECKING:
    import onnx


def to_onnx(
    model: Any, *, outputs: str | Sequence[str] | None = None, level: float | None = None
) -> "onnx.ModelProto":
    """Return a fitted model in the ONNX format, which runs without Python or mercer.

    The graph computes in float64, and takes any number of rows. Its input is the matrix "X", or one
    vector for each column if the model reads a raw table. This needs the extra `onnx`.

    Parameters
    ----------
    model : estimator
        A fitted model or transformer, or a pipeline or a search that ends in one.
    outputs : str or sequence of str, default=None
        Some of "label", "probabilities", "decision", "prediction", "std", "interval", "features"
        and "distances". By default, the graph has all that the model has. A runtime computes every
        output of a graph, so leave out those that you do not need.
    level : float, default=None
        The probability with which "interval" holds a new target. By default it is 0.9.

    Returns
    -------
    onnx.ModelProto
        The model. `onnx.save` writes it to a file.

    Raises
    ------
    ValueError
        If the model has no ONNX form, such as one whose kernel is a Python function.
    """
    if find_spec("onnx") is None:
        raise ImportError("Export needs the package onnx, which comes with mercer's onnx extra.")
    from mercer._onnx.export import export

    names = [outputs] if isinstance(outputs, str) else outputs
    if names is not None and not len(names):
        raise ValueError("outputs must name at least one output, or be None for all.")
    return export(model, names, None if level is None else check_level("level", level))
