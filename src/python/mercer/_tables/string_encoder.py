"""Take the one column that a string kernel reads from a table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone

from mercer._estimators.summary import Facts, Summarised
from mercer._support.arrays import MatrixLike, Rows, column_names, frame_columns
from mercer._support.pickling import Versioned
from mercer._support.readings import Reading, read_rows
from mercer._support.wording import listed
from mercer._tables.names import FileLayout, match_names


@dataclass(eq=False, repr=False)
class StringEncoder(TransformerMixin, Versioned, Summarised):
    """Returns the strings of the column `name`, or its input if that is already a list of them.

    The other arguments describe the training file, as in `FileLayout`.
    """

    name: str
    header: list[str]
    target: str | None = None
    named: bool = True

    _width = None  # a string has no features

    @property
    def _layout(self) -> FileLayout:
        return FileLayout([self.name], self.header, self.target, self.named)

    @property
    def feature_names_in_(self) -> Rows:
        return np.array([self.name], object)

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        self.n_features_in_ = 1
        return self

    def _input_facts(self) -> Facts:
        others = [name for name in self.header if name not in (self.name, self.target)]
        return {"strings": f"column {self.name!r}"} | (
            {"ignored": listed(others)} if others else {}
        )

    def _for_fold(self) -> Any:
        return clone(self)

    def transform(self, X: MatrixLike) -> Rows:
        if (names := column_names(X)) is not None:
            are_names = all(isinstance(each, str) for each in names)
            known = self._layout.names_for(names if are_names else None, len(names))
            X = frame_columns(X, match_names([self.name], known))
        return read_rows(X, [Reading("strings", max_length=None)])
