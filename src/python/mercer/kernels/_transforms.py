"""Kernels on transformed rows, and the public warp."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.threads import thread_count
from mercer._engine.transforms import PiecewiseLinear, Projection
from mercer._support.arrays import Floats, Indices, MatrixLike, as_dense, check_rows
from mercer._support.pickling import Versioned
from mercer._support.readings import Reading
from mercer.kernels._base import Sampler
from mercer.kernels._combinations import AfterTransform


class Warp(Versioned, PiecewiseLinear):
    """A monotone, piecewise linear function of each column, for `Kernel.after`.

    It is linear between a column's knots, and constant beyond the first and the last. A column with
    one knot is a constant. A warp is immutable, and equals any other with the same numbers.

    Parameters
    ----------
    knots : sequence of sequences of float
        An increasing sequence for each column. Their lengths may differ.
    values : sequence of sequences of float
        The value at each knot. Within a column, they must not decrease.

    Examples
    --------
    >>> Warp(knots=[[0, 1, 10], [0, 1]], values=[[0, 1, 2], [0, 5]])([[5.5, 3]])
    array([[1.5, 5. ]])
    """

    def __init__(self, *, knots: Iterable[ArrayLike], values: Iterable[ArrayLike]) -> None:
        (starts, inputs), (others, outputs) = _joined("knots", knots), _joined("values", values)
        if len(starts) != len(others):
            raise ValueError(
                f"A warp has knots for {len(starts) - 1} columns, but values for {len(others) - 1}."
            )
        for column in np.flatnonzero(np.diff(starts) != np.diff(others))[:1]:
            counts = np.diff(starts)[column], np.diff(others)[column]
            raise ValueError("Column {} has {} knots, but {} values.".format(column, *counts))
        _require_rising("knots", inputs, starts, strictly=True)
        _require_rising("values", outputs, starts, strictly=False)
        super().__init__(starts, inputs, outputs)

    @property
    def knots(self) -> tuple[Floats, ...]:
        """The knots of each column, as read-only arrays."""
        return tuple(np.split(self._knots, self._starts[1:-1]))

    @property
    def values(self) -> tuple[Floats, ...]:
        """The values of each column, as read-only arrays."""
        return tuple(np.split(self._values, self._starts[1:-1]))

    def __call__(self, X: MatrixLike) -> Any:
        """Return the warped rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows.

        Returns
        -------
        ndarray or sparse matrix of shape (n, d)
            It is float64. It is sparse if X is, and every column's function is 0 at 0.
        """
        result = self._apply(check_rows(X, "X"), thread_count(None))
        return result if isinstance(result, np.ndarray) else result.copy()  # it shares X's indices

    def __repr__(self) -> str:
        return f"Warp(<{len(self._starts) - 1} columns, {len(self._knots)} knots>)"

    def _state(self) -> dict[str, Any]:
        """Return what a model file holds of this warp. The keys are the file format."""
        # A file shares identical arrays, but loaded transforms do not. With copies, a loaded model
        # saves to the same bytes.
        knots, values = self._knots.copy(), self._values.copy()
        return {"counts": np.diff(self._starts), "knots": knots, "values": values}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Warp":
        ends = np.cumsum(state["counts"])[:-1]
        return cls(knots=np.split(state["knots"], ends), values=np.split(state["values"], ends))


def _real_array(values: Any) -> Floats | None:
    try:
        array = np.asarray(as_dense(values))
        return array.astype(np.float64, copy=False) if array.dtype.kind in "biufO" else None
    except (TypeError, ValueError):
        return None


def _joined(name: str, sequences: Any) -> tuple[Indices, Floats]:
    """Return where each column starts and where the last one ends, and all of their numbers."""
    columns: list[Floats] = []
    for given in sequences if isinstance(sequences, Iterable) else [sequences]:
        if (column := _real_array(given)) is None or column.ndim != 1 or not len(column):
            raise ValueError(
                f"{name} must hold a sequence of at least one number for each column, but column "
                f"{len(columns)} has {given!r:.80}."
            )
        columns.append(column)
    if not columns:
        raise ValueError(f"{name} must hold at least one column.")
    return np.cumsum([0, *map(len, columns)], dtype=np.int64), np.concatenate(columns)


def _require_rising(name: str, numbers: Floats, starts: Indices, *, strictly: bool) -> None:
    with np.errstate(all="ignore"):
        steps = np.diff(numbers, prepend=0)
    steps[starts[:-1]] = 1
    least, rule = (np.finfo(np.float64).tiny, "increase") if strictly else (0, "not decrease")
    for is_wrong, problem in [
        (~np.isfinite(numbers), "be finite, but it has {1}"),
        (steps < least, f"{rule}, but {{1}} follows {{0}}"),
        (np.isinf(steps), "differ by a finite number, but {1} follows {0}"),
    ]:
        for at in np.flatnonzero(is_wrong)[:1]:
            column = np.searchsorted(starts, at, "right") - 1
            found = problem.format(numbers[at - 1], numbers[at])
            raise ValueError(f"The {name} of column {column} must {found}.")


def _as_transform(transform: Any) -> Warp | Projection:
    if isinstance(transform, Warp | Projection):
        return transform
    if (matrix := _real_array(transform)) is None or matrix.ndim == 0:
        raise ValueError(
            f"transform must be a matrix of real numbers or a Warp; got {transform!r:.80}."
        )
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(
            "The matrix must have a row for each feature and at least one column; got shape "
            f"{matrix.shape}."
        )
    for row, column in np.argwhere(~np.isfinite(matrix))[:1]:
        raise ValueError(
            f"The matrix must be finite, but row {row} has {matrix[row, column]} in column "
            f"{column}."
        )
    return Projection(matrix)


@dataclass(frozen=True, kw_only=True, repr=False)
class Transformed(AfterTransform):
    """The kernel kernel(f(x), f(z)), which `Kernel.after` returns.

    Parameters
    ----------
    kernel : Kernel
        The kernel that sees the transformed rows.
    transform : array-like of shape (n_features, k) or Warp
        The function f. A matrix stands for f(x) = x @ matrix. It is copied, and
        `np.asarray(kernel.transform)` gives it back.
    """

    transform: Warp | Projection

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(transform=_as_transform(self.transform))
        if any(each._row_kind == "strings" for each in self.kernel._walk()):
            raise ValueError(f"after transforms numbers, but {self.kernel!r} reads strings.")

    def __repr__(self) -> str:
        return f"{self._operand()}.after({self.transform!r})"

    @property
    def _transform(self) -> Warp | Projection:
        return self.transform

    @property
    def _input_width(self) -> int:
        transform = self.transform
        return len(transform._starts) - 1 if isinstance(transform, Warp) else len(transform.matrix)

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        if isinstance(self.transform, Projection):
            state["params"]["transform"] = self.transform.matrix.copy()  # as a warp does
        return state

    def _is_definite_on(self, width: int | None) -> bool:
        return self.kernel._is_definite_on(self.transform._output_width(self._input_width))

    def _inner_names(self, names: Sequence[Any] | None) -> Sequence[Any] | None:
        return names if isinstance(self.transform, Warp) else None

    def _takes_objects(self) -> bool:
        return False

    def _readings(self) -> list[Reading]:
        return [Reading("vectors")]

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        # ω·(x @ matrix) is (matrix @ ω)·x, which is also the chain rule for slopes.
        assert isinstance(self.transform, Projection)
        own = sampler.draw(self.kernel, count, self.transform._output_width(width))
        return self.transform._backward(None, own, 1)
