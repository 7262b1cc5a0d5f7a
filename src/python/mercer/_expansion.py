"""The fitted function f(x) = Σ coef[n] · k(centre[n], x) + intercept."""

import math
from collections.abc import Callable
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
from mercer._native import core
from mercer._sources import Source
from mercer.kernels import Kernel, Linear

_FLOAT32_ROUNDOFF = float(np.finfo(np.float32).eps) / 2


class Groups(NamedTuple):
    """Runs of centres: in the run that stops at ends[g], coef[:, c] feeds output outputs[g, c]."""

    ends: Indices
    outputs: Indices


class Expansion:
    """Evaluates each centre once for all outputs, in memory that does not grow with the queries.

    It packs the centres on first use, and threads may share it. `indices` are the centres' places
    among the training rows; `coef` has a row for each.
    """

    def __init__(
        self,
        kernel: Kernel | Source,
        centres: Rows,
        indices: Indices,
        coef: Values,
        intercept: Floats,
        groups: Groups | None = None,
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
        output_of = np.repeat(outputs, np.diff(ends, prepend=0), axis=0)
        sums = np.bincount(output_of.ravel(), np.abs(self._coef).ravel(), 1)
        self._largest_coef_sum = float(sums.max())
        # A linear kernel collapses to a row of weights for each output, sparse if the centres are.
        self.weights: Rows | None = None
        if isinstance(kernel, Linear):
            weights = self._coef_by_output(output_of) @ centres
            self.weights = read_only(
                type(centres)(weights) if sparse.issparse(centres) else weights
            )
            self._weight_columns = (
                self.weights.T.tocsr() if sparse.issparse(centres) else self.weights.T
            )
        else:
            source = kernel if isinstance(kernel, Source) else kernel._source()
            self._against = source.against(centres, indices)

    def _coef_by_output(self, output_of: Indices) -> sparse.csr_array:
        centre, column = np.nonzero(self._coef)
        output = output_of[centre, column]
        shape = (self.output_count, len(self._coef))
        return sparse.csr_array((self._coef[centre, column], (output, centre)), shape=shape)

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
        error_per_magnitude = _FLOAT32_ROUNDOFF * self._largest_coef_sum
        coef_fits_float32 = 1e-15 < self._largest_coef_sum < 1e15
        magnitude = float32_error / error_per_magnitude if coef_fits_float32 else 0
        parts = []
        for _, batch in batches(X, self.output_count):
            if self.weights is not None:
                values = np.asarray(as_dense(batch @ self._weight_columns), dtype=np.float64)
            else:
                gram, (ends, outputs) = self._against(batch), self._groups
                values = core.weighted_sums(
                    gram, self._coef, ends, outputs, self.output_count, magnitude, threads
                )
            values += self._intercept
            if not math.isfinite(values.sum()):
                raise ValueError("The prediction overflows. Scale the features.")
            parts.append(convert(values))
        return np.concatenate(parts)
