"""What a machine needs to predict as LIBSVM does, when it comes from one of LIBSVM's files."""

import numpy as np
from scipy import sparse

from mercer._support.arrays import Floats, Indices, Rows, as_dense


class Importable:
    """Attributes that most models lack. A fit clears them, and may then set `_origin`."""

    # The row around which the kernel's linear terms are taken, if the rows are far from zero.
    _origin: Rows | None = None
    # The places in `classes_` of the file's labels. Ties go to the first, and the iteration that
    # couples probabilities stops early enough to depend on the order.
    _label_order: Indices | None = None
    # The file leaves out zeros, so it does not show how many features there were.
    _takes_any_width = False
    # A regressor's or one-class machine's probability line, kept only to be written back.
    _calibration: Floats | None = None
    # A classifier from a file of format 1 predicts by its votes, as it did when it was saved.
    _always_votes = False

    def _forget_extras(self) -> None:
        for name in (
            "_origin",
            "_label_order",
            "_takes_any_width",
            "_calibration",
            "_always_votes",
        ):
            vars(self).pop(name, None)


def pair_numbers(first: Indices, second: Indices, count: int) -> Indices:
    """The places of these pairs of classes in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    numbers: Indices = low * (2 * count - low - 3) // 2 + high - 1
    return numbers


def reordered_pairs(order: Indices) -> tuple[Indices, Floats]:
    """For each pair of the classes in this order: its old number, and −1 if it is turned round."""
    count = len(order)
    first, second = (order[side] for side in np.triu_indices(count, 1))
    return pair_numbers(first, second, count), np.where(first < second, 1.0, -1.0)


def kernel_values(X: Rows, width: int) -> Rows:
    """The columns of X that hold a precomputed kernel, of which the model needs `width`.

    LIBSVM's data files put a serial number first, and so does a matrix that is read from one.
    """
    if X.shape[1] < width:
        raise ValueError(
            f"X has {X.shape[1]} columns, but needs one for each training row, and row {width} is "
            "a support vector."
        )
    first = as_dense(X[:, :1])[:, 0]
    counts_rows = len(first) > 1 and first[0] % 1 == 0 and (np.diff(first) == 1).all()
    return X[:, 1:] if counts_rows and X.shape[1] > width else X


def widened(X: Rows, width: int) -> Rows:
    """With columns of zeros on the right, which take no memory."""
    if X.shape[1] >= width:
        return X
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
