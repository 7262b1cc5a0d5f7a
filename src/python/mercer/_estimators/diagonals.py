"""k(x, x) of new rows, which a precomputed matrix does not hold."""

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.sources import Source, StoredSource
from mercer._support.arrays import Floats, Rows
from mercer.kernels._blocks import diagonal_of


def own_values(source: Source, X: Rows, diagonal: ArrayLike | None, threads: int) -> Floats:
    if not isinstance(source, StoredSource):
        if diagonal is not None:
            raise ValueError('diagonal is only for kernel="precomputed".')
        return diagonal_of(source, X, threads)
    values = np.asarray(np.nan if diagonal is None else diagonal, np.float64)
    if values.shape != X.shape[:1] or not np.isfinite(values).all():
        raise ValueError(
            f"With a precomputed kernel this needs diagonal=, the finite k(x, x) of each of the "
            f"{X.shape[0]} new rows."
        )
    return values
