"""Encode the columns of a file as the matrix that a kernel takes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mercer._support.arrays import Floats, MatrixLike, Rows, as_dense, check_rows, column_names
from mercer._support.columns import UsedColumns
from mercer._support.parameters import check_choice
from mercer._tables.levels import MISSING, MISSING_WORDS, UNSEEN, find_levels, places
from mercer._tables.names import counted, listed, match_names
from mercer._tables.scaling import dense_scaling, sparse_factors

# Below this share of non-zeros, a matrix is kept sparse.
_ONE_HOT_DENSITY, _FILE_DENSITY = 0.1, 0.5


@dataclass(eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Picks a data frame's columns by name, scales the numbers and one-hot encodes the rest.

    Parameters
    ----------
    features : sequence of str
        The columns to use.
    categorical : sequence of str, default=()
        The features that hold categories.
    header : sequence of str, default=()
        All the columns of the training file. They identify new columns that have no names.
    target : str or None, default=None
        The target column of the training file, which new data may lack.
    named : bool, default=True
        False if the training file had no header. Columns are then always taken by position.
    missing : {"error", "fill"}, default="error"
        "fill" replaces a missing value by the median, or by the commonest category.
    scale : {"standard", "minmax", "none"}, default="standard"
        How the numeric columns are scaled.

    Attributes
    ----------
    categories_ : list
        For each feature, its categories as they were typed, or `None` if it holds numbers.
    fills_ : list
        For each feature, the value that replaces a missing one, or `None`.
    offsets_, factors_ : ndarray of shape (n_features,)
        A number x becomes (x − offset) · factor.
    """

    features: Sequence[str]
    categorical: Sequence[str] = ()
    header: Sequence[str] = ()
    target: str | None = None
    named: bool = True
    missing: str = "error"
    scale: str = "standard"

    @property
    def width(self) -> int:
        return sum(1 if levels is None else len(levels) for levels in self.categories_)

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        fills = check_choice("missing", self.missing, ("error", "fill")) == "fill"
        count, categorical = len(self.features), set(self.categorical)
        self.n_features_in_, self.feature_names_in_ = count, np.array(self.features, dtype=object)
        self.categories_: list[list[str] | None] = []
        self.fills_: list[float | str | None] = []
        self.offsets_, self.factors_ = np.zeros(count), np.ones(count)
        for at, (name, cells) in enumerate(zip(self.features, self._columns(X), strict=True)):
            levels = find_levels(cells) if name in categorical else None
            self.categories_.append(levels)
            self.fills_.append(_typical(name, cells, levels) if fills else None)
            if levels is None:
                scaling = dense_scaling(self._numbers(at, cells)[:, None], self.scale)
                [self.offsets_[at]], [self.factors_[at]] = scaling
        return self

    def transform(self, X: MatrixLike) -> Rows:
        """Return the encoded rows. An unseen category becomes all zeros, with a warning."""
        check_is_fitted(self)
        columns = self._columns(X)
        shape = len(columns[0]), len(columns)
        values, indices, start = np.empty(shape), np.empty(shape, np.int64), 0
        for at, (levels, cells) in enumerate(zip(self.categories_, columns, strict=True)):
            if levels is None:
                values[:, at] = (self._numbers(at, cells) - self.offsets_[at]) * self.factors_[at]
                indices[:, at], start = start, start + 1
            else:
                codes = self._codes(at, levels, cells)
                values[:, at], indices[:, at] = codes >= 0, start + np.maximum(codes, 0)
                start += len(levels)
        if start == len(columns):
            return values
        starts = np.arange(0, values.size + 1, len(columns))
        matrix = sparse.csr_array((values.ravel(), indices.ravel(), starts), (shape[0], start))
        return matrix if len(columns) < _ONE_HOT_DENSITY * start else matrix.toarray()

    def names_for(self, names: Sequence[str] | None, count: int) -> Sequence[str]:
        """Return the names that these columns had in the training file."""
        if names is not None and self.named:
            return names
        untargeted = [name for name in self.header if name != self.target]
        for layout in (self.header, untargeted, self.features):
            if len(layout) == count:
                return layout
        raise ValueError(
            f"Without names, columns are matched by position, but there are {count} and the "
            f"training file had {len(self.header or self.features)}. Only its target may be absent."
        )

    def _columns(self, X: MatrixLike) -> list[Any]:
        import pandas as pd

        if not isinstance(X, pd.DataFrame) and (given := column_names(X)):
            X = pd.DataFrame({name: np.asarray(X[name]) for name in given})
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(as_dense(X))
        is_named = any(isinstance(name, str) for name in frame.columns)
        names = self.names_for([*map(str, frame.columns)] if is_named else None, frame.shape[1])
        return [frame.iloc[:, at] for at in match_names([*self.feature_names_in_], names)]

    def _numbers(self, at: int, cells: Any) -> Floats:
        values = _as_floats(self.feature_names_in_[at], cells)
        return self._filled(at, values, np.isnan(values), self.fills_[at])

    def _codes(self, at: int, levels: list[str], cells: Any) -> Any:
        codes, fill = places(levels, cells), self.fills_[at]
        if (unseen := codes == UNSEEN).any():
            warnings.warn(
                f"Column {self.feature_names_in_[at]!r} has an unseen category in "
                f"{counted(unseen.sum(), 'row')}: {listed(find_levels(cells[unseen]))}. It counts "
                f"as none of the {len(levels):,} from training.",
                stacklevel=2,
            )
        code = levels.index(fill) if isinstance(fill, str) else None
        return self._filled(at, codes, codes == MISSING, code)

    def _filled(self, at: int, values: Any, is_missing: Any, fill: Any) -> Floats:
        if not is_missing.any():
            return np.asarray(values)
        if fill is None:
            raise ValueError(
                f"Column {self.feature_names_in_[at]!r} has "
                f"{counted(is_missing.sum(), 'missing value')}, the first at position "
                f"{is_missing.argmax()}. Fill them in, or fit the model with --missing fill."
            )
        return np.asarray(np.where(is_missing, fill, values))


def _as_floats(name: str, cells: Any) -> Floats:
    import pandas as pd

    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype(str).str.strip()
        try:
            cells = pd.to_numeric(text.mask(text.str.lower().isin(MISSING_WORDS)))
        except ValueError as error:
            raise ValueError(f"Column {name!r} should hold numbers: {error}.") from None
    values: Floats = cells.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} is infinite at position {np.isinf(values).argmax()}.")
    return values


def _typical(name: str, cells: Any, levels: list[str] | None) -> float | str:
    values = _as_floats(name, cells) if levels is None else places(levels, cells)
    known = values[~np.isnan(values) if levels is None else values >= 0]
    if len(known) == 0:
        raise ValueError(f"Column {name!r} has no values.")
    return float(np.median(known)) if levels is None else levels[np.bincount(known).argmax()]


@dataclass(eq=False, repr=False)
class SparseEncoder(TransformerMixin, BaseEstimator):
    """Scales the features of a LIBSVM file, and takes a matrix of any width.

    Absent features are zero, and those past the training file's last are ignored with a warning.
    Only a matrix that is mostly non-zero is shifted; any other stays sparse.

    `first_index` is the file's number for column 0. `scale` is as in `TableEncoder`.
    """

    scale: str = "standard"
    first_index: int = 1

    @property
    def width(self) -> int:
        return self.n_features_in_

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

    def transform(self, X: MatrixLike) -> Rows:
        check_is_fitted(self)
        X = with_width(check_rows(X, "X"), self.n_features_in_)
        if self.offsets_ is not None:
            return (X.toarray() - self.offsets_) * self.factors_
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
        warnings.warn(
            f"Ignoring {counted(len(extra), 'feature')} beyond the {width:,} that the model was "
            "trained on.",
            stacklevel=2,
        )
    X.resize(X.shape[0], width)
    return X
