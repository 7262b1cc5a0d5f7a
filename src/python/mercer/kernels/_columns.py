"""A kernel on some columns of the rows, which are given by number or by name."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np

from mercer._engine.program import Steps
from mercer._engine.transforms import Selection
from mercer._support.arrays import Floats
from mercer._support.columns import require_columns
from mercer._support.readings import Reading
from mercer.kernels._base import Sampler
from mercer.kernels._combinations import AfterTransform

_MAX_LISTED = 20  # the names of columns in an error


@dataclass(frozen=True, kw_only=True, repr=False)
class OnColumns(AfterTransform):
    """The kernel kernel(x[columns], z[columns]), which `Kernel.on` returns.

    Parameters
    ----------
    kernel : Kernel
        The kernel that sees only these columns.
    columns : sequence of int or str, mask or slice
        The columns. A slice must have an end. Names need rows that are a data frame.
    """

    columns: tuple[int | str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(columns=_as_columns(self.columns))

    @property
    def _transform(self) -> Selection:
        return Selection(self._numbers(None))

    @property
    def _has_names(self) -> bool:
        return str in map(type, self.columns)

    def _numbers(self, names: Sequence[Any] | None) -> list[int]:
        places: dict[Any, list[int]] = {}
        for at, name in enumerate(() if names is None or not self._has_names else names):
            places.setdefault(name, []).append(at)
        return [_place_of(each, places) if isinstance(each, str) else each for each in self.columns]

    def _inner_names(self, names: Sequence[Any] | None) -> Sequence[Any] | None:
        if names is None:
            return None
        require_columns(numbers := self._numbers(names), len(names))
        return [names[at] for at in numbers]

    def _by_position(self, names: Sequence[Any] | None) -> Self:
        kernel = super()._by_position(names)
        return kernel.with_params(columns=self._numbers(names)) if self._has_names else kernel

    def _readings(self) -> list[Reading]:
        return [each.on(self._numbers(None)) for each in self.kernel._readings()]

    def __repr__(self) -> str:
        return f"{self._operand()}.on({list(self.columns)})"

    def _is_definite_on(self, width: int | None) -> bool:
        return self.kernel._is_definite_on(len(self.columns))

    def _steps(self) -> Steps | None:
        return None if self._has_names else super()._steps()

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        own = sampler.draw(self.kernel, count, self._transform._output_width(width))
        return self._transform._backward(np.empty((count, width)), own, 1)


def _place_of(name: str, places: dict[Any, list[int]]) -> int:
    if len(found := places.get(name, [])) == 1:
        return found[0]
    if found:
        problem = f"{len(found)} of the columns that it gets have that name."
    elif any(isinstance(each, str) for each in places):
        near = difflib.get_close_matches(name, list(map(str, places)), 1)
        known = ", ".join(map(repr, islice(places, _MAX_LISTED)))
        known += ", ..." if len(places) > _MAX_LISTED else ""
        problem = f"it gets only {known}." + (f" Did you mean {near[0]!r}?" if near else "")
    else:
        problem = (
            "the columns that it gets have no names. Pass a data frame, or use column numbers. In "
            'a pipeline, call set_output(transform="pandas"). A matrix in `after` drops the names.'
        )
    raise ValueError(f"The kernel is on column {name!r}, but {problem}")


def _as_columns(columns: Any) -> tuple[int | str, ...]:
    items: Any = [] if isinstance(columns, slice) else np.atleast_1d(np.asarray(columns, object))
    if any(isinstance(each, str) for each in items) and all(
        isinstance(each, str | Integral) and not isinstance(each, bool) for each in items
    ):
        return tuple(str(each) if isinstance(each, str) else int(each) for each in items)
    if isinstance(columns, slice) and all(
        isinstance(end, Integral) and int(end) >= 0 for end in (columns.start or 0, columns.stop)
    ):
        columns = range(columns.stop)[columns]
    numbers = np.atleast_1d(columns)
    if numbers.ndim == 1 and numbers.dtype == bool:
        numbers = np.flatnonzero(numbers)
    if numbers.ndim != 1 or numbers.size == 0 or numbers.dtype.kind not in "iu":
        raise ValueError(
            "columns must be column numbers or names, a mask, or a numeric slice with an end; "
            f"got {columns!r}."
        )
    return tuple(numbers.tolist())
