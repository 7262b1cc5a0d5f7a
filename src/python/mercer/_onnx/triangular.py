"""Triangular factors in a graph. ONNX has matrix products, but no factorisation and no solver."""

import numpy as np

from mercer._engine import linalg
from mercer._onnx.graph import Tensor, hstack
from mercer._support.arrays import Values

_BLOCK = 256

# Past this condition number, a product with a block's inverse is corrected by its residual.
_WELL_CONDITIONED = 1e3


def require_room_for_factor(X: Tensor, order: int, count: int = 1) -> None:
    what = f"the Cholesky factor of {order:,} rows that its variances need"
    X.graph.require_room(4.0 * count * order * (order + 3 * _BLOCK), what)


def solve_lower(L: Values, K: Tensor) -> Tensor:
    """Return K·L⁻ᵀ, by substitution in blocks. It reads only the lower triangle of L."""
    solved: list[Tensor] = []
    for start in range(0, len(L), _BLOCK):
        stop = min(start + _BLOCK, len(L))
        rest, block = K.columns(start, stop), np.tril(L[start:stop, start:stop]).astype(np.float64)
        if start:
            rest -= solved[0].dots(L[start:stop, :start])
        inverse = np.tril(linalg.solve_lower(block, np.eye(stop - start), 1))
        own = rest.dots(inverse)
        if np.abs(inverse).max() * np.abs(block).max() > _WELL_CONDITIONED:
            own += (rest - own.dots(block)).dots(inverse)
        solved = [hstack([*solved, own])]
    return solved[0]


def inverse_root(A: Tensor) -> Tensor:
    """Return L⁻¹ for A = L·Lᵀ, from those of one half and of its Schur complement."""
    if (order := A.width) == 1:
        return 1 / A.sqrt()
    half = order // 2
    top = inverse_root(A.op("Slice", [0, 0], [half, half]))
    below = A.op("Slice", [half, 0], [order, half]).dots(top)
    bottom = inverse_root(A.op("Slice", [half, half], [order, order]) - below.dots(below))
    lower = hstack([-(bottom @ (below @ top)), bottom])
    return hstack([top.op("Pad", [0, 0, 0, order - half]), lower], axis=0)
