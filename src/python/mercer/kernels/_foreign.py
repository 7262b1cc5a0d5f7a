"""A Gaussian-process kernel of scikit-learn's that has no native form."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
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
from mercer.kernels._base import Kernel
from mercer.kernels._custom import block_diagonal

# A gradient comes only as a whole square, so its diagonal takes small ones.
_DIAGONAL_ROWS = 32


@dataclass(frozen=True, repr=False)
class Foreign(Kernel):
    """It has the parameters of `kernel`, and is learnt through that one's theta and gradient."""

    kernel: Any

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, theirs.Kernel):
            raise ValueError(f"kernel must be one of scikit-learn's; got {self.kernel!r}.")

    def __repr__(self) -> str:
        return repr(self.kernel)

    @property
    def is_white(self) -> bool:
        return type(self.kernel) is theirs.WhiteKernel

    @property
    def theta_values(self) -> list[float]:
        """The parameters that are not fixed, of which theta holds the logarithms."""
        with np.errstate(divide="ignore"):
            return [float(value) for value in np.exp(self.kernel.theta)]

    def hyperparameters(self) -> Iterator[tuple[float, Floats, Kernel]]:
        """The value, the bounds and the derivative of each of those."""
        with np.errstate(divide="ignore"):
            bounds = np.exp(self.kernel.bounds)
        gradient = _Gradient(self.kernel)
        for place, value in enumerate(self.theta_values):
            yield value, bounds[place], _Slope(gradient, place)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.kernel.get_params(deep))

    def with_params(self, **changes: Any) -> Self:
        kernel = deepcopy(self.kernel)
        if "theta_values" in changes:
            kernel.theta = np.log(changes.pop("theta_values"))
        kernel.set_params(**changes)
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

    def _block(self, A: Rows, B: Rows) -> Any:
        return self.kernel(_plain(A), _plain(B))

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self._block, X)

    def _with_noise(self, X: Rows, diagonal: Floats) -> Floats:
        parts = [np.ravel(self.kernel.diag(_plain(batch))) for _, batch in batches(X, 1)]
        return np.concatenate(parts, dtype=np.float64)


def _plain(X: Rows) -> Rows:
    return as_dense(X).astype(np.float64, copy=False) if is_float_table(X) else X


class _Gradient:
    """scikit-learn gives all derivatives at once, so the last block's are kept for the others."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._last: tuple[object, object, Floats] | None = None

    def square(self, X: Rows) -> Floats:
        return np.asarray(self._kernel(_plain(X), eval_gradient=True)[1])

    def between(self, A: Rows, B: Rows) -> Floats:
        """A gradient exists only for a set of rows with itself, so the two sets are joined."""
        joined, count = join_rows(_plain(A), _plain(B)), A.shape[0]
        rows = np.asarray(joined)  # it keeps any objects alive, whose addresses are in the key
        key = count, rows.shape, rows.tobytes()
        if self._last is None or self._last[0] != key:
            self._last = key, rows, self.square(joined)[:count, count:].copy()
        return self._last[2]


@dataclass(frozen=True)
class _Slope(Kernel):
    gradient: _Gradient
    place: int

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        return self.gradient.between(A, B)[:, :, self.place]

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self._block, X)

    def _with_noise(self, X: Rows, diagonal: Floats) -> Floats:
        starts = range(0, X.shape[0], _DIAGONAL_ROWS)
        runs = (take_rows(X, slice(first, first + _DIAGONAL_ROWS)) for first in starts)
        return np.concatenate([self.gradient.square(run).diagonal()[self.place] for run in runs])
