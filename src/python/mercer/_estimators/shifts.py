"""For methods that no shift of the rows changes: a linear kernel around one of the rows.

Far from zero, x·z would spend its digits on the shift. A model keeps its origin, since its offsets
hold for that origin alone.
"""

import numpy as np
from sklearn.utils.extmath import row_norms

from mercer._arrays import Indices, Rows, read_only, take_rows
from mercer._sources import ShiftedLinear, Source
from mercer.kernels import Cosine, Kernel

_SAMPLE_ROWS = 64


def choose_origin(kernel: Kernel, X: Rows, rows: Indices) -> Rows | None:
    """A row of median length, which is no outlier and is as sparse as the others."""
    if not kernel._source().is_linear or isinstance(kernel, Cosine):
        return None
    sample = rows[:: max(len(rows) // _SAMPLE_ROWS, 1)]
    order = np.argsort(row_norms(take_rows(X, sample).astype(np.float64)), kind="stable")
    return read_only(take_rows(X, sample[order[[len(order) // 2]]]))


def source_around(kernel: Kernel, origin: Rows | None) -> Source:
    return kernel._source() if origin is None else ShiftedLinear(kernel._steps() or [], origin)
