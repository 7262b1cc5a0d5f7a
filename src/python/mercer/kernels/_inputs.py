"""From a caller's unchecked rows to a kernel's matrix, and back to their precision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._engine.gram import Gram
from mercer._support.arrays import MatrixLike, Rows, Values, column_names, is_single
from mercer._support.objects import holds_objects
from mercer._support.readings import has_text, read_rows
from mercer.kernels._gamma import Sample, with_data_scales

if TYPE_CHECKING:
    from mercer.kernels._base import Kernel


def special_rows(
    readers: Sequence[Kernel],
    X: MatrixLike,
    names: Sequence[Any] | None,
    name: str = "X",
    *,
    as_objects: bool = False,
) -> Rows | None:
    """Return X as these kernels read it, or None if it is to be checked as a table of numbers.

    `names` are the names of its columns. `object_rows` describes `as_objects`.
    """
    if not (readers and (has_text(X) or any(each._takes_objects() for each in readers))):
        return None
    readings = [each for kernel in readers for each in kernel._by_position(names)._readings()]
    return read_rows(X, readings, name, as_objects=as_objects)


def lazy_matrix(
    kernel: Kernel, X: MatrixLike, Y: MatrixLike | None, threads: int
) -> tuple[Gram, np.dtype[Any]]:
    """Return k(X, Y) for unchecked input, and its dtype, which is float32 if both sides are."""
    given = [(X, "X")] if Y is None or Y is X else [(X, "X"), (Y, "Y")]
    names = [each for side, _ in given if (each := column_names(side)) is not None]
    numbered = kernel._by_position(names[0] if names else None)
    if names and names[0] != names[-1] and (numbered is not kernel or _are_reordered(*names)):
        raise ValueError(
            "X and Y need the same columns in the same order; got "
            f"{names[0]!r:.200} and {names[-1]!r:.200}."
        )
    sides = [numbered._check_rows(*side, numbered._query_format()) for side in given]
    if len(set(map(holds_objects, sides))) > 1:
        sides = [numbered._check_rows(*side, as_objects=True) for side in given]
    measured = [with_data_scales(numbered, Sample.unweighted(side)) for side in sides]
    gram = measured[0]._between(sides[0], sides[1] if len(sides) > 1 else None, threads)
    if measured[0] != measured[-1]:
        # Either side may hold the training rows, and a guess would silently give another kernel.
        raise ValueError(
            'Give sigma a number to compare two sets of series. With sigma="scale", the kernel is '
            f"{measured[0]!r:.300} on X, but {measured[-1]!r:.300} on Y. Use the one that belongs "
            "to the training rows for all of your matrices."
        )
    return gram, np.dtype(np.float32 if all(map(is_single, sides)) else np.float64)


def _are_reordered(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Return whether two different lists hold the same names. Numbers do not count as names."""
    return all(isinstance(name, str) for name in first) and set(first) == set(second)


def narrowed(values: Values, dtype: np.dtype[Any]) -> Values:
    """Convert values to the input's dtype. They may have been computed in float64."""
    if values.dtype == dtype:
        return values
    try:
        with np.errstate(over="raise", under="ignore"):
            return values.astype(dtype)
    except FloatingPointError:
        raise ValueError(
            "The kernel overflows float32 on this data. Pass float64, or scale the features."
        ) from None
