"""Predict as `svm-predict` does, for a model that `read_libsvm_model` made.

The importer converts all that it can. Most of the rest depends on the rows to predict, so it is
kept in three attributes, which a model that mercer fitted never has:

- `_takes_any_width`: the file leaves out zeros, so it does not show the number of features.
- `_label_order`: the places in `classes_` of the file's labels, in the file's order.
- `_calibration`: a regressor's or one-class SVM's probability line, kept only to be written back.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mercer._estimators.svm.one_vs_one import OneVsOne, pair_numbers
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, as_dense, check_rows
from mercer.kernels import Kernel


@dataclass
class LibsvmOneVsOne(OneVsOne):
    """A link that takes the classes in the file's order.

    Ties go to the first label. The iteration that couples the probabilities also stops early enough
    to depend on the order.
    """

    order: Indices

    def most_votes(self, decisions: Floats) -> Indices:
        if self.class_count == 2 and self.order[0] == 1:
            return (decisions[:, 0] > 0).astype(np.int64)
        if self.class_count == 2 or self.break_ties:
            return super().most_votes(decisions)
        pairs, signs = reordered_pairs(self.order)
        return self.order[super().most_votes(decisions.take(pairs, axis=1) * signs)]

    def most_probable(self, decisions: Floats) -> Indices:
        return np.asarray(self.order[self.probabilities(decisions)[:, self.order].argmax(axis=1)])

    def probabilities(self, decisions: Floats) -> Floats:
        if self.class_count == 1:
            return np.ones((len(decisions), 1))
        if self.class_count == 2:
            return super().probabilities(decisions)
        pairs, signs = reordered_pairs(self.order)
        decisions, offsets = decisions.take(pairs, axis=1) * signs, self.offsets[pairs] * signs
        found = self._couple(decisions, self.slopes[pairs], offsets)
        return found.take(np.argsort(self.order), axis=1)


def reordered_pairs(order: Indices) -> tuple[Indices, Floats]:
    """Return the old number of each pair of the reordered classes, and −1 if it is reversed."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    return pair_numbers(first, second, len(order)), np.where(first < second, 1.0, -1.0)


def match_widths(
    X: MatrixLike, kernel: Kernel, centres: Rows, width: int
) -> tuple[Rows, Rows | None]:
    """Return the checked rows, and wider centres if the rows have more than `width` columns."""
    X = check_rows(X, "X")
    if kernel._rows_are_features:
        return widened(X, width), widened(centres, X.shape[1]) if X.shape[1] > width else None
    if X.shape[1] < width:
        raise ValueError(
            f"X has {X.shape[1]} columns, but needs one for each training row, and row {width} is "
            "a support vector."
        )
    # LIBSVM's data files put a serial number before the kernel values, and X may come from one.
    first = as_dense(X[:, :1])[:, 0]
    has_serials = len(first) > 1 and first[0] % 1 == 0 and (np.diff(first) == 1).all()
    return X[:, 1:] if has_serials and X.shape[1] > width else X, None


def widened(X: Rows, width: int) -> Rows:
    """Return X with columns of zeros on the right, which take no memory."""
    if X.shape[1] >= width:
        return X
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
