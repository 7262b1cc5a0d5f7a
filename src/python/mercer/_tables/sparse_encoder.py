"""Scale the features of a LIBSVM file."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.summary import Facts, Summarised
from mercer._support.arrays import Floats, MatrixLike, Rows, check_rows
from mercer._support.columns import UsedColumns
from mercer._support.pickling import Versioned
from mercer._support.warnings import warn
from mercer._support.wording import counted
from mercer._tables.scaling import dense_scaling, sparse_factors

# Below this share of non-zeros, a matrix is kept sparse.
_FILE_DENSITY = 0.5


@dataclass(eq=False, repr=False)
class SparseEncoder(TransformerMixin, Versioned, Summarised):
    """Scales the features of a LIBSVM file, and takes a matrix of any width.

    Absent features are zero, and those past the training file's last are ignored with a warning.
    Only a matrix that is mostly non-zero is shifted; any other stays sparse.

    `first_index` is the file's number for column 0. `scale` is as in `TableEncoder`.
    """

    scale: str = "standard"
    first_index: int = 1

    @property
    def _width(self) -> int:
        return self.n_features_in_

    def _input_facts(self) -> Facts:
        storage = ", kept sparse" if self.offsets_ is None else ""
        features = f"{self.n_features_in_:,}, counted from {self.first_index}"
        return {"features": features, "scaling": self.scale + storage}

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        X = sparse.csr_array(check_rows(X, "X"), dtype=np.float64)
        self.n_features_in_: int = X.shape[1]
        self.offsets_: Floats | None = None
        self.factors_: Floats | None = None
        if self.scale != "none" and is_mostly_zero(X):
            # If nearly all columns are empty, the factors are a sparse row.
            used = UsedColumns(X)
            factors = sparse_factors(used.narrow(X), self.scale)
            self.factors_ = factors if used.count == X.shape[1] else used.widen(factors[None])
        elif self.scale != "none":
            self.offsets_, self.factors_ = dense_scaling(X.toarray(), self.scale)
        return self

    def _for_fold(self) -> Any:
        return clone(self)

    def transform(self, X: MatrixLike) -> Rows:
        check_is_fitted(self)
        X = with_width(check_rows(X, "X"), self.n_features_in_)
        if self.offsets_ is not None:
            X = (X.toarray() - self.offsets_) * self.factors_
            return np.maximum(X, 0) if self.scale == "positive" else X
        if self.factors_ is not None and X.nnz:
            row = self.factors_.reshape(1, -1)
            X.data *= row[np.zeros_like(X.indices), X.indices]
        return X


def is_mostly_zero(X: Any) -> bool:
    return bool(X.count_nonzero() < _FILE_DENSITY * X.shape[0] * X.shape[1])


def with_width(X: Rows, width: int) -> Any:
    """Return a sparse copy of this width, padded with zeros or cut."""
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    if len(extra := np.unique(X.indices[(X.indices >= width) & (X.data != 0)])):
        warn(
            f"Ignoring {counted(len(extra), 'feature')} beyond the {width:,} that the model was "
            "trained on."
        )
    X.resize(X.shape[0], width)
    return X
