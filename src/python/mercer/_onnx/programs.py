"""A kernel's values, from its program."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer._engine.compiled import constant_diagonal
from mercer._engine.program import Leaf, Steps, diagonal_steps, leaves_of
from mercer._estimators.centring import CentredByDistances, CentredPolynomial
from mercer._estimators.distances import NEAR, NearLaw
from mercer._onnx.elementary import ratio
from mercer._onnx.graph import ExportError, Graph, Tensor
from mercer._onnx.metrics import METRICS, Pairs
from mercer._onnx.profiles import PROFILES, steepest_slope
from mercer._onnx.spaces import Centres
from mercer._support.arrays import Rows, as_dense
from mercer.kernels import Kernel
from mercer.kernels._translation import without_white

# Each operation has its number of operands.
OPERATIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "+": (2, lambda a, b: a + b),
    "*": (2, lambda a, b: a * b),
    "normalize": (3, lambda k, a, b: ratio(k, a.sqrt() * b.sqrt())),
}


def require_exportable(kernel: Kernel) -> Steps:
    """Return the kernel's program, or refuse a kernel that no graph can compute."""
    kernel = without_white(kernel)
    if not kernel._rows_are_features:
        raise ExportError(
            'A model with kernel="precomputed" cannot be exported, because it does not know its '
            "kernel. Fit it with one of mercer.kernels."
        )
    if kernel._reads_sequences():
        raise ExportError(
            f"The kernel {kernel!r:.200} cannot be exported, because it compares strings or series "
            "of any length, and the standard operators of ONNX work on rows of one length."
        )
    if (steps := kernel._steps()) is None:
        raise ExportError(
            f"The kernel {kernel!r:.200} cannot be exported, because it calls Python code, which "
            "an ONNX file cannot hold. Build it from mercer.kernels, without Custom."
        )
    return steps


def evaluate(steps: Steps, metric: Callable[[Leaf], Tensor]) -> Tensor:
    """Run a program. The result has a length of 1 along any axis on which it does not depend."""
    stack: list[Tensor] = []
    for step in steps:
        if isinstance(step, Leaf):
            stack.append(PROFILES[step.profile](step, metric(step)))
        elif isinstance(step, str):
            count, operation = OPERATIONS[step]
            stack[-count:] = [operation(*stack[-count:])]
        else:
            stack[-1] **= step
    return stack[0]


def _on_pairs(steps: Steps, pairs: Pairs, width: int) -> Tensor:
    """Return a program's values, with a row for each row and this many columns."""
    leaves, pairs = leaves_of(steps), replace(pairs, slopes={})
    for leaf in leaves:
        if leaf.metric in ("squared_l2", "angle"):
            pairs.slopes[leaf.space] = max(pairs.slopes.get(leaf.space, 0), steepest_slope(leaf))
    keys = dict.fromkeys((leaf.metric, leaf.space) for leaf in leaves)
    metrics = {key: METRICS[key[0]](pairs, key[1]) for key in keys}
    values = evaluate(steps, lambda leaf: metrics[leaf.metric, leaf.space])
    return values if values.shape == (None, width) else values + pairs.X.for_each_row([0.0] * width)


def centres_of(graph: Graph, kernel: Kernel, rows: Rows) -> Centres:
    is_centred = isinstance(kernel, CentredByDistances | CentredPolynomial)
    require_exportable(kernel._parts()["kernel"] if is_centred else kernel)
    return Centres(graph, kernel._without_unread(rows), getattr(kernel, "origin", None))


def kernel_values(
    kernel: Kernel, X: Tensor, centres: Centres, places: Tensor | None = None
) -> Tensor:
    """Return k(x, z) with a column for each centre, or for each of those at `places`."""
    pairs = Pairs(X, centres, places)
    if isinstance(kernel, CentredPolynomial):
        return _centred_polynomial(kernel, X, centres.tensor())
    if isinstance(kernel, CentredByDistances):
        rows, columns = (_squares_to_origin(kernel, each) for each in (X, centres.tensor()))
        between = squared_distances(kernel.kernel, kernel_values(kernel.metric, X, centres))
        return (rows + columns.T - between) * 0.5
    return _on_pairs(require_exportable(kernel), pairs, pairs.width)


def self_values(kernel: Kernel, X: Tensor, centres: Centres) -> Tensor:
    """Return k(x, x), as one column."""
    if isinstance(kernel, CentredPolynomial):
        return _centred_polynomial(kernel, X, None)
    if isinstance(kernel, CentredByDistances):
        return _squares_to_origin(kernel, X)
    steps = require_exportable(kernel)
    own = [
        step._replace(metric="centred_row_dot")
        if isinstance(step, Leaf) and step.metric == "centred_dot"
        else plain
        for step, plain in zip(steps, diagonal_steps(steps, "row_dot"), strict=True)
    ]
    return _on_pairs(own, Pairs(X, centres), 1)


def squared_distances(kernel: Kernel, metrics: Tensor) -> Tensor:
    """Do as `distances.squared_distances` does."""
    steps = require_exportable(kernel)
    if (diagonal := constant_diagonal(steps)) is None:
        return metrics
    zero = metrics.for_each_row(0.0)
    values = evaluate(steps, lambda leaf: zero if leaf.metric == "none" else metrics)
    squares = 2 * (diagonal - values)
    if (law := NearLaw.of(kernel, diagonal)) is None:
        return squares
    return (squares < NEAR * diagonal).choose(law(metrics), squares)


def _squares_to_origin(kernel: CentredByDistances, X: Tensor) -> Tensor:
    metrics = kernel_values(kernel.metric, X, Centres(X.graph, kernel.origin))
    return squared_distances(kernel.kernel, metrics)


def _centred_polynomial(kernel: CentredPolynomial, X: Tensor, Z: Tensor | None) -> Tensor:
    """Without Z, this compares each row with itself."""
    origin, gamma = as_dense(kernel.origin).astype(np.float64), kernel.kernel.gamma
    x = X - origin
    p = x.dots(origin) * gamma
    if Z is None:
        q, s = p, (x * x).sum() * gamma
    else:
        q, s = (Z - origin).dots(origin).T * gamma, x.dots(Z - origin) * gamma
    values: Tensor = kernel.from_parts(p, q, s)
    return values
