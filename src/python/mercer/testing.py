"""Checks for people who write a kernel."""

import copy
import pickle
from contextlib import suppress
from typing import Any

import numpy as np

from mercer._support.arrays import MatrixLike, column_names, is_sparse, take_rows
from mercer.kernels import Kernel, Transformed
from mercer.kernels._blocks import Block, BlockFunction, Side, values_of
from mercer.kernels._custom import as_kernel
from mercer.kernels._gamma import Sample, with_data_scales
from mercer.kernels._mercer import check_matrix, default_tolerance

__all__ = ["check_kernel"]


def check_kernel(
    kernel: Kernel | BlockFunction,
    X: MatrixLike | None = None,
    *,
    positive_definite: bool | None = None,
) -> None:
    """Raise an `AssertionError` that names the cause, unless the estimators can rely on a kernel.

    Estimators ask for blocks of any shape, in any order, and cache them. So a block must have the
    right shape and finite values, and an entry must depend on its two rows alone. The kernel must
    be symmetric, and leave its input as it is.

    Parameters
    ----------
    kernel : Kernel or callable
        A kernel, or a function of two blocks of rows.
    X : array-like, default=None
        A few dozen typical rows, of any type. By default they are random positive numbers, or
        random strings for a kernel on strings.
    positive_definite : bool, default=None
        Whether the kernel must also be positive definite. By default this is required if the kernel
        claims it, or has a part written in Python.
    """
    kernel = as_kernel(kernel)._by_position(column_names(X))
    if positive_definite is None:
        positive_definite = kernel.is_positive_definite or kernel._steps() is None
    rows = kernel._check_rows(_default_rows(kernel) if X is None else X, "X")
    kernel = with_data_scales(kernel, Sample.unweighted(rows))

    def block(down: Any, across: Any) -> Any:
        A, B = (copy.deepcopy(take_rows(rows, chosen)) for chosen in (down, across))
        before = _contents(A), _contents(B)
        try:
            values = values_of(kernel, Block(Side.of(A), Side.of(B))).copy()
        except ValueError as error:
            raise AssertionError(f"On {len(down)} × {len(across)} rows: {error}") from error
        if (_contents(A), _contents(B)) != before:
            raise AssertionError("The kernel changes the rows that it is given.")
        return values

    everything = np.arange(rows.shape[0])
    K = block(everything, everything)
    result = check_matrix(K, default_tolerance(kernel))
    shuffled = np.random.default_rng(0).permutation(everything)
    some = shuffled[: len(shuffled) // 3 + 1]
    for down, across in [
        (shuffled, everything),
        (some, shuffled),
        (some[:1], some),
        (some, some[:1]),
    ]:
        error = np.abs(block(down, across) - K[np.ix_(down, across)]).max()
        if error > 100 * result.tol * np.abs(K).max():
            raise AssertionError(
                f"An entry depends on more than its two rows: in a block of {len(down)} × "
                f"{len(across)}, one differs by {error:.3g} from the whole matrix's."
            )
    if not result.is_symmetric or (positive_definite and not result):
        raise AssertionError(repr(result))


def _default_rows(kernel: Kernel) -> MatrixLike:
    random, kinds = np.random.default_rng(0), {each.kind for each in kernel._readings()}
    if "strings" in kinds:
        if kinds - {"strings", "objects"} or _width(kernel):
            raise ValueError("This kernel reads a table with strings, so pass some rows as X.")
        letters = list(
            next((each.alphabet for each in kernel._readings() if each.alphabet), "ACGT")
        )
        return ["".join(random.choice(letters, length)) for length in range(40)]
    return random.uniform(0.1, 2, (40, _width(kernel) or 4))


def _width(kernel: Kernel) -> int:
    """Return a number of features that suits the kernel's columns, transforms or scales."""
    params = kernel.get_params(deep=False)
    if "columns" in params:
        return 1 + int(np.abs(params["columns"]).max())
    if isinstance(kernel, Transformed):
        return kernel._input_width
    widths = [_width(part) for part in params.values() if isinstance(part, Kernel)]
    widths += [len(scales) for scales in params.values() if isinstance(scales, tuple)]
    return max(widths, default=0)


def _contents(rows: Any) -> bytes | None:
    """Return the rows as bytes, or None if they cannot be pickled and so cannot be compared."""
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(rows.toarray() if is_sparse(rows) else rows)
    return None
