"""The fitted function f(x) = Σ coef[n] · k(centre[n], x) + intercept."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._arrays import (
    Floats,
    Indices,
    Rows,
    Values,
    as_dense,
    batches,
    canonical_if_sparse,
    read_only,
)
from mercer._columns import UsedColumns
from mercer._linalg import matmul
from mercer._memory import require_room
from mercer._native import core
from mercer._sources import Source
from mercer.kernels import Kernel, Linear

_FEW_OUTPUTS = 8
# With rows · max|coef| · max|x|² below this, a plain sum costs a prediction under 1e-6.
_MAX_PLAIN_SUM = 1e10
_LEADING_BITS = 18
_TINY = np.finfo(np.float64).tiny
_FLOAT32_ROUNDOFF = float(np.finfo(np.float32).eps) / 2


class Groups(NamedTuple):
    """Runs of centres: in the run that stops at ends[g], coef[:, c] feeds output outputs[g, c]."""

    ends: Indices
    outputs: Indices


class LinearWeights:
    """What an expansion with a linear kernel collapses to: a weight for each feature and output."""

    def __init__(self, source: Source, centres: Rows, coef: sparse.csr_array) -> None:
        """`coef` has a row for each output. The weights are sparse if the features are."""
        self._features = source.linear_features(centres)
        self.workspace = self._features.workspace
        if self.workspace:
            self._columns = UsedColumns(self._features.of(centres[:1]))
            parts = batches(centres, self.workspace)
            weights = np.sum([coef[:, rows] @ self._features.of(X) for rows, X in parts], axis=0).T
        else:
            features = self._features.of(centres)
            self._columns = UsedColumns(features)
            is_full = 2 * coef.nnz > coef.shape[0] * coef.shape[1] and coef.shape[0] > _FEW_OUTPUTS
            left = coef.toarray() if is_full and not sparse.issparse(features) else coef
            weights = _precise_product(left, self._columns.narrow(features)).T
        self.matrix: Rows = weights.tocsr() if sparse.issparse(weights) else weights
        self._constants = self._features.constant * coef.sum(axis=1)

    def by_output(self) -> Rows:
        weights = self.matrix.T
        return self._columns.widen(weights.tocsr() if sparse.issparse(weights) else weights)

    def orthogonalise(self, outputs: Indices, threads: int) -> None:
        """Takes from these outputs' weights their part along those of all the earlier outputs."""
        self.matrix = np.array(as_dense(self.matrix), order="F")
        squares = np.einsum("ij,ij->j", self.matrix, self.matrix)
        for output in outputs:
            earlier, weights = self.matrix[:, :output], self.matrix[:, output]
            for _ in range(3):  # each pass leaves the rounding of what it took away
                overlaps = matmul(weights, earlier, threads) / np.maximum(squares[:output], _TINY)
                weights -= matmul(earlier, overlaps, threads)
            squares[output] = matmul(weights, weights, threads)

    def __call__(self, X: Rows, threads: int) -> Floats:
        features = self._columns.narrow(self._features.of(X))
        values = np.asarray(as_dense(times(features, self.matrix, threads)), np.float64)
        if self._features.constant:
            values += self._constants
        return values


def times(A: Rows, B: Rows, threads: int) -> Rows:
    return A @ B if sparse.issparse(A) or sparse.issparse(B) else matmul(A, B, threads)


def _precise_product(coef: Rows, features: Rows) -> Rows:
    """Return coef·features. A large column's sum cancels, and a query multiplies its error."""
    sizes = [_largest(coef), _largest(features)]
    if sizes[0] * sizes[1] * sizes[1] * coef.shape[1] < _MAX_PLAIN_SUM:
        return times(coef, features, 1)
    # Products of the leading bits add up without rounding, and the rest is far smaller.
    features = features.astype(np.float64, copy=False)
    left, right = map(_leading_bits, (coef, features), sizes)
    rest = times(left, features - right, 1) + times(coef - left, features, 1)
    return times(left, right, 1) + rest


def _largest(A: Rows) -> float:
    values = A.data if sparse.issparse(A) else A
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _leading_bits(A: Rows, largest: float) -> Rows:
    unit = math.ldexp(1, math.frexp(largest)[1] - _LEADING_BITS)
    if sparse.issparse(A):
        return type(A)((np.rint(A.data / unit) * unit, A.indices, A.indptr), A.shape)
    return np.rint(A / unit) * unit


class Expansion:
    """Evaluates each centre once for all outputs, in memory that does not grow with the queries.

    It packs the centres on first use, and threads may share it. `indices` are the centres' places
    among the training rows; `coef` has a row for each. `source` replaces the kernel's own.
    """

    def __init__(
        self,
        kernel: Kernel | Source,
        centres: Rows,
        indices: Indices,
        coef: Values,
        intercept: Floats,
        groups: Groups | None = None,
        source: Source | None = None,
    ) -> None:
        centres = canonical_if_sparse(centres)
        self._coef = np.ascontiguousarray(coef, dtype=np.float64)
        self._intercept = intercept
        self._groups = groups or Groups(np.array([len(coef)]), np.arange(coef.shape[1])[None])
        self.output_count = len(intercept)
        ends, outputs = self._groups
        shapes = (ends[-1], outputs.shape[1]), (outputs.max(initial=-1) + 1,)
        if (coef.shape, intercept.shape) != shapes or len(ends) != len(outputs):
            raise ValueError(
                f"The fitted attributes do not agree: the coefficients have shape {coef.shape} and "
                f"the intercepts {intercept.shape}, where {shapes[0]} and {shapes[1]} are needed."
            )
        self._centre_type = type(centres) if isinstance(kernel, Linear) else None
        source = source or (kernel if isinstance(kernel, Source) else kernel._source())
        self._limit_blas = source.limit_blas
        self.linear: LinearWeights | None = None
        if self._centre_type or (source.is_linear and self.output_count <= len(coef)):
            self.linear = LinearWeights(source, centres, self._coef_by_output())
        else:
            self._against = source.against(centres, indices)

    @cached_property
    def weights(self) -> Rows | None:
        """For the kernel x·z, a row for each output, which is sparse if the centres are."""
        if self._centre_type is None or self.linear is None:
            return None
        weights = self.linear.by_output()
        return read_only(self._centre_type(weights) if sparse.issparse(weights) else weights)

    def _coef_by_output(self) -> sparse.csr_array:
        centre, column = np.nonzero(self._coef)
        output = self._groups.outputs[np.searchsorted(self._groups.ends, centre, "right"), column]
        shape = (self.output_count, len(self._coef))
        return sparse.csr_array((self._coef[centre, column], (output, centre)), shape=shape)

    @cached_property
    def _largest_coef_sum(self) -> float:
        ends, outputs = self._groups
        sums = [np.abs(run).sum(axis=0) for run in np.split(self._coef, ends[:-1])]
        return float(np.bincount(outputs.ravel(), np.ravel(sums), 1).max())

    def __call__(
        self,
        X: Rows,
        threads: int,
        float32_error: float = 0,
        convert: Callable[[Floats], Rows] = np.asarray,
    ) -> Floats:
        """f of each row, with a column for each output, or what `convert` makes of each batch.

        It works in float64, unless the error of float32, about eps · Σ|coef| · max|k|, is within
        `float32_error`.
        """
        magnitude = 0.0
        if float32_error and 1e-15 < self._largest_coef_sum < 1e15:
            magnitude = float32_error / (_FLOAT32_ROUNDOFF * self._largest_coef_sum)

        def part(_: slice, batch: Rows) -> Rows:
            if self.linear is not None:
                values = self.linear(batch, threads)
            else:
                gram, (ends, outputs) = self._against(batch), self._groups
                values = core.weighted_sums(
                    gram, self._coef, ends, outputs, self.output_count, magnitude, threads
                )
            if not math.isfinite(values.sum()):
                raise ValueError("The prediction overflows. Scale the features.")
            values += self._intercept
            return convert(values)

        width = self.output_count + (self.linear.workspace if self.linear else 0)
        with self._limit_blas(threads):
            return np.asarray(in_batches(part, X, width))


def in_batches(function: Callable[[slice, Rows], Rows], X: Rows, outputs: int) -> Rows:
    """Joins the function's arrays for the batches of X, without holding them all at once."""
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
    return result
