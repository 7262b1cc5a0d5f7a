"""A Gaussian-process kernel of scikit-learn's that has no native form."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process import kernels as theirs

from mercer._support.arrays import (
    Floats,
    Rows,
    as_dense,
    batches,
    is_float_table,
    join_rows,
    take_rows,
)
from mercer._support.readings import Reading
from mercer.kernels._base import Kernel
from mercer.kernels._blocks import Block, Pairs
from mercer.kernels._custom import block_diagonal
from mercer.kernels._parameters import Parameter, usable_bounds

# scikit-learn gives a gradient only for a whole square matrix. So the diagonal's gradient is taken
# from small squares.
_DIAGONAL_ROWS = 32


@dataclass(frozen=True, repr=False)
class Foreign(Kernel):
    """A wrapper that has the parameters of `kernel`, and learns by its theta and gradient."""

    kernel: Any

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, theirs.Kernel):
            raise ValueError(f"kernel must be one of scikit-learn's; got {self.kernel!r}.")

    def __repr__(self) -> str:
        return repr(self.kernel)

    @property
    def is_white(self) -> bool:
        return type(self.kernel) is theirs.WhiteKernel

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.kernel.get_params(deep))

    def with_params(self, **changes: Any) -> Self:
        kernel = deepcopy(self.kernel)
        kernel.set_params(**changes)
        return type(self)(kernel)

    def _is_learnable(self, name: str) -> bool:
        return f"{name}_bounds" in self.get_params()

    def _parameters(self) -> list[Parameter]:
        with np.errstate(divide="ignore"):
            values, pairs = np.exp(self.kernel.theta).tolist(), np.exp(self.kernel.bounds)
        usable = [
            (value, usable_bounds(pair, value)) for value, pair in zip(values, pairs, strict=True)
        ]
        return [Parameter("theta", value or bounds[0], bounds) for value, bounds in usable]

    def _with_theta(self, theta: Iterable[float]) -> Self:
        kernel = deepcopy(self.kernel)
        kernel.theta = np.log(list(islice(theta, len(self._parameters()))))
        return type(self)(kernel)

    def _limited(self, limits: dict[str, Any]) -> Self:
        params, changes = self.get_params(), {}
        for name, limit in limits.items():
            if f"{name}_bounds" in params:
                changes[f"{name}_bounds"] = "fixed" if limit is None else limit
            elif limit is not None or name not in params:
                raise ValueError(f"{self!r} has no number {name!r} that it learns.")
        return self.with_params(**changes)

    def _takes_objects(self) -> bool:
        return not (self.kernel.requires_vector_input or self.is_white)

    def _readings(self) -> list[Reading]:
        return [] if self.is_white else [Reading("objects" if self._takes_objects() else "vectors")]

    def _block(self, A: Rows, B: Rows) -> Any:
        return self.kernel(_plain(A), _plain(B))

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self._block, X)

    def _with_noise(self, X: Rows, diagonal: Floats) -> Floats:
        parts = [np.ravel(self.kernel.diag(_plain(batch))) for _, batch in batches(X, 1)]
        return np.concatenate(parts, dtype=np.float64)

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        if not (slopes := np.zeros(len(self._parameters()))).size:
            return slopes
        if isinstance(pairs, Block):
            gradient = self._gradient(pairs.down.X, pairs.across.X)
            return np.asarray(np.einsum("ij,ijk->k", weights, gradient))
        for first in range(0, len(weights), _DIAGONAL_ROWS):
            span = slice(first, first + _DIAGONAL_ROWS)
            run = take_rows(pairs.side.X, span)
            gradient = self._gradient(run, None if pairs.with_noise else run)
            slopes += np.einsum("i,iik->k", weights[span], gradient)
        return slopes

    def _gradient(self, A: Rows, B: Rows | None) -> Floats:
        """Return each entry's slopes. Without B, they are those of k(A) with its white noise."""
        if B is None:
            return np.asarray(self.kernel(_plain(A), eval_gradient=True)[1])
        # A gradient exists only for a set of rows with itself, so the two sets are joined.
        count = A.shape[0]
        return self._gradient(join_rows(_plain(A), _plain(B)), None)[:count, count:]


def _plain(X: Rows) -> Rows:
    return as_dense(X).astype(np.float64, copy=False) if is_float_table(X) else X
