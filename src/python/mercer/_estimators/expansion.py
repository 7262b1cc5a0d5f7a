"""The fitted function of a kernel model: f(x) = Σ coef[n] · k(centres[n], x) + intercept."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from mercer._engine.gram import Gram
from mercer._engine.near import NearGram
from mercer._estimators.linear_weights import LinearWeights
from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    Values,
    as_dense,
    batches,
    canonical_if_sparse,
    has_finite_sum,
    is_sparse,
    read_only,
    row_width,
)
from mercer._support.memory import require_room
from mercer._support.progress import Progress, ignore_progress
from mercer.kernels import Kernel, Linear

_FLOAT32_ROUNDOFF = float(np.finfo(np.float32).eps) / 2

# The terms that a prediction skips add up to at most this share of the largest possible term. That
# is about the rounding error of the sum.
_NEGLIGIBLE = 1e-14
# A row is predicted again with all its terms, unless each output is this many times that error.
_SAFE_RESULT = 1e6

# A fitted function takes rows and a thread count, and returns a column for each output.
Function: TypeAlias = Callable[[Rows, int], Floats]


class Groups(NamedTuple):
    """Runs of centres that each affect only some outputs, such as one class's support vectors.

    In the run that stops at ends[g], coef[:, c] feeds the output outputs[g, c].
    """

    ends: Indices
    outputs: Indices


class Expansion:
    """A function with several outputs that share their centres. Threads may share it.

    `indices` are the centres' places among the training rows, which a precomputed kernel needs.
    `coef` has a row for each centre. Without `groups`, it has a column for each output.
    """

    def __init__(
        self,
        kernel: Kernel,
        centres: Rows,
        indices: Indices,
        coef: Values,
        intercept: Floats,
        groups: Groups | None = None,
    ) -> None:
        self.kernel, self.centres, self.intercept = kernel, canonical_if_sparse(centres), intercept
        self.indices, self.coef = indices, np.ascontiguousarray(coef, dtype=np.float64)
        self.groups = groups or Groups(np.array([len(coef)]), np.arange(coef.shape[1])[None])
        ends, outputs = self.groups
        shapes = (ends[-1], outputs.shape[1]), (outputs.max(initial=-1) + 1,)
        if (coef.shape, intercept.shape) != shapes or len(ends) != len(outputs):
            raise ValueError(
                f"The fitted attributes do not agree: the coefficients have shape {coef.shape} and "
                f"the intercepts {intercept.shape}, where {shapes[0]} and {shapes[1]} are needed."
            )
        # With explicit features, one weight vector for each output can replace all the centres.
        self.linear: LinearWeights | None = None
        if isinstance(kernel, Linear) or (kernel._is_linear() and len(intercept) <= len(coef)):
            self.linear = LinearWeights(kernel, self.centres, self.coef_by_output())
        else:
            self._against = kernel._against(self.centres, indices)

    def __call__(
        self,
        X: Rows,
        threads: int,
        float32_error: float = 0,
        convert: Callable[[Floats], Rows] = np.asarray,
    ) -> Floats:
        """Return f(X), with a column for each output. Its working memory does not grow with X.

        `convert` is applied to each batch of values before they are joined. The kernel values are
        float64, unless the error of float32, about eps · Σ|coef| · max|k|, is within
        `float32_error`.
        """
        count, float32_limit = len(self.intercept), 0.0
        if float32_error and 1e-15 < self._largest_coef_sum < 1e15:
            float32_limit = float32_error / (_FLOAT32_ROUNDOFF * self._largest_coef_sum)

        def evaluate(_: slice, batch: Rows) -> Rows:
            if self.linear is not None:
                values = self.linear(batch, threads)
            else:
                values = self._sums(self._against(batch, threads), float32_limit)
            if not has_finite_sum(values):
                raise ValueError("The prediction overflows. Scale the features.")
            values += self.intercept
            return convert(values)

        if X.shape[0] == 1:  # Planning the batches would take as long as this row.
            return np.asarray(evaluate(slice(1), X))
        program = self.kernel._program()
        workspace = self.linear.workspace if self.linear else 0
        workspace += program.workspace(row_width(X)) if program else 0
        return np.asarray(map_batches(evaluate, X, count + workspace))

    def _sums(self, gram: Gram, float32_limit: float) -> Floats:
        """Return the function without its intercept, from the matrix k(centres, rows)."""

        def sums_on(matrix: Gram) -> Floats:
            return matrix.weighted_sums(self.coef, *self.groups, len(self.intercept), float32_limit)

        near = NearGram.of(gram, _NEGLIGIBLE)
        if near is None or not (error := _NEGLIGIBLE * near.largest * self._coef_scale) < math.inf:
            return sums_on(gram)
        sums = sums_on(near.within(error))
        # Far from an output's centres, the tiny terms still decide its sign and its rank.
        faint = np.flatnonzero(np.abs(sums + self.intercept).min(axis=1) < _SAFE_RESULT * error)
        sums[faint] = sums_on(gram.subset(None, faint))
        return sums

    def coef_by_output(self) -> sparse.csr_array:
        """Return the coefficients without groups: a row for each output, a column per centre."""
        centre, column = np.nonzero(self.coef)
        output = self.groups.outputs[np.searchsorted(self.groups.ends, centre, "right"), column]
        shape = (len(self.intercept), len(self.coef))
        return sparse.csr_array((self.coef[centre, column], (output, centre)), shape=shape)

    @cached_property
    def weights(self) -> Rows:
        """A linear kernel's `coef_`: a row for each output, which is sparse if the centres are."""
        linear = self.linear or LinearWeights(self.kernel, self.centres, self.coef_by_output())
        weights = linear.by_output()
        if is_sparse(weights) and is_sparse(self.centres):
            return read_only(type(self.centres)(weights))
        return read_only(as_dense(weights))

    @cached_property
    def _coef_scale(self) -> float:
        """The largest coefficient of the output whose coefficients are smallest, but not zero."""
        largest = abs(self.coef_by_output()).max(axis=1).data
        return float(largest.min()) if len(largest) else 0.0

    @cached_property
    def _largest_coef_sum(self) -> float:
        ends, outputs = self.groups
        sums = [np.abs(run).sum(axis=0) for run in np.split(self.coef, ends[:-1])]
        return float(np.bincount(outputs.ravel(), np.ravel(sums), 1).max())


def map_batches(
    function: Callable[[slice, Rows], Rows],
    X: Rows,
    outputs: int,
    progress: Progress = ignore_progress,
) -> Rows:
    """Return the joined results of `function(rows, X[rows])`, holding one batch at a time.

    `outputs` is how many numbers the function needs for each row.
    """
    result, count = None, X.shape[0]
    for rows, batch in batches(X, outputs):
        part = function(rows, batch)
        if len(part) == count:
            return part
        if result is None:
            shape = (count, *part.shape[1:])
            require_room(shape, part.itemsize, "The result", "Pass fewer rows at a time.")
            result = np.empty(shape, part.dtype)
        result[rows] = part
        progress(rows.stop / count)
    return result
