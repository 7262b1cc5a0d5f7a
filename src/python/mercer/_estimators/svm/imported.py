"""What a machine needs to predict as LIBSVM does, when it comes from one of LIBSVM's files."""

import numpy as np
from scipy import sparse

from mercer._arrays import Floats, Indices, Rows


class Importable:
    """A fit sets none of these."""

    # The places in `classes_` of the file's labels. Ties go to the first, and the iteration that
    # couples probabilities stops early enough to depend on the order.
    _label_order: Indices | None = None
    # The file leaves out zeros, so it does not show how many features there were.
    _takes_any_width = False
    # A regressor's or one-class machine's probability line, kept only to be written back.
    _calibration: Floats | None = None

    def _forget_import(self) -> None:
        for name in ("_label_order", "_takes_any_width", "_calibration"):
            vars(self).pop(name, None)


def reordered_pairs(order: Indices) -> tuple[Indices, Floats]:
    """For each pair of the classes in this order: its old number, and −1 if it is turned round."""
    count = len(order)
    first, second = (order[side] for side in np.triu_indices(count, 1))
    low, high = np.minimum(first, second), np.maximum(first, second)
    return low * (2 * count - low - 3) // 2 + high - 1, np.where(first < second, 1.0, -1.0)


def widened(X: Rows, width: int) -> Rows:
    """With columns of zeros on the right, which take no memory."""
    if X.shape[1] >= width:
        return X
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
