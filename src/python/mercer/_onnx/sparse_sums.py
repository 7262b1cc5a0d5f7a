"""Sums over the entries of sparse rows, for which ONNX has no operator."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from mercer._onnx.control import by_rows
from mercer._onnx.elementary import with_column
from mercer._onnx.graph import Tensor, hstack

# Rows whose lengths are within this factor form one table, in which the shorter ones are padded.
_SPREAD = 1.4

_LEAST_ROWS = 16


def sums_over_entries(X: Tensor, Z: csr_array, term: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Return Σ term(X[i, c], Z[j, c]) over the entries c of each row j. term(0, 0) must be 0."""
    lengths = np.diff(Z.indptr)
    tiers = np.ceil(np.log(np.maximum(lengths, 1)) / np.log(_SPREAD))
    columns, values = np.append(Z.indices, [X.width]), np.append(Z.data, [0.0])

    def sums(rows: Tensor) -> Tensor:
        lines, parts = with_column(rows, 0).T, []
        for tier in np.unique(tiers):
            own = np.flatnonzero(tiers == tier)
            steps = np.arange(max(lengths[own].max(), 1))
            entries = np.where(steps < lengths[own, None], Z.indptr[own, None] + steps, -1)
            x = lines.take(X.graph.constant(columns[entries], np.int32))
            parts.append(term(x, x.like(values[entries][..., None])).sum())
        places = np.argsort(np.argsort(tiers, kind="stable"))
        return hstack(parts, axis=0).op("Squeeze", [1]).take(places).T

    return by_rows(sums, X, least_rows=_LEAST_ROWS)
