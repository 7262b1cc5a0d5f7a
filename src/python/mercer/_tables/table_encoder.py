"""The transformer from a raw table to the matrix that a kernel takes."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.classes import TARGET_TYPES
from mercer._estimators.summary import Facts, Summarised
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_weights,
    is_frame,
    take_rows,
)
from mercer._support.parameters import check_choice, check_flag, check_integer
from mercer._support.pickling import Versioned
from mercer._support.summary import Summary
from mercer._support.warnings import warn
from mercer._support.wording import counted, listed
from mercer._tables.encoding import CATEGORY, IGNORED, Encoding
from mercer._tables.learning import Learner
from mercer._tables.levels import find_levels
from mercer._tables.names import FileLayout, match_names
from mercer._tables.quantities import NUMBER
from mercer._tables.raw import RawTable, Texts
from mercer._tables.scale_names import SCALES
from mercer._tables.summary import MOST_COLUMNS, column_name, describe_column, encoding_facts
from mercer._tables.target_means import target_columns

Columns: TypeAlias = str | int | Sequence[str | int] | None


@dataclass(eq=False, repr=False)
class TableEncoder(TransformerMixin, Versioned, Summarised):
    """Turn a table of numbers, categories, text, dates and gaps into a matrix for a kernel.

    It takes a pandas, polars or Arrow frame, or an array, and decides from each column's values how
    to encode it. Columns that are constant or only identify the rows are left out. `summary` says
    what was done to each column.

    Parameters
    ----------
    categorical : list of str or int, default=None
        The columns that hold categories, whatever they look like, by name or by position.
    ignore : list of str or int, default=None
        The columns to leave out.
    numeric : list of str or int, default=None
        The columns that hold numbers, even if they look like row numbers or like codes.
    dayfirst : bool, default=None
        Whether 01/02/2024 is the first of February. With `None`, the column's other dates must
        show it.
    scale : {"robust", "standard", "minmax", "positive", "none"}, default="robust"
        "robust" standardises a column, and shortens its tails beyond three deviations. "standard"
        and "minmax" are linear. "positive" is "minmax" with 0 for a value below the range.
    missing : {"fill", "error"}, default="fill"
        Whether a gap is filled and marked by an indicator, or is an error.
    max_levels : int, default=64
        The most levels of a column that get a one-hot output of their own. A column with more is
        also described by each level's frequency and, if `y` is given, by its mean target.
    target_type : {"auto", "classes", "numbers"}, default="auto"
        What `y` holds. "auto" takes text, or up to 20 distinct whole numbers, as classes.
    sparse_output : bool, default=False
        Whether to return a CSR array instead of a dense one.

    Attributes
    ----------
    kinds_ : ndarray of str of shape (n_features_in_,)
        What each column holds: "number", "date", "time", "duration" or "category". A column that
        is left out is "identifier", "constant", "empty" or "ignored".
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : ndarray of str of shape (n_features_in_,)
        Their names, if all are strings.
    """

    categorical: Columns = None
    ignore: Columns = None
    _: KW_ONLY
    numeric: Columns = None
    dayfirst: bool | None = None
    scale: str = "robust"
    missing: str = "fill"
    max_levels: int = 64
    target_type: str = "auto"
    sparse_output: bool = False

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Decide what each column holds, and learn its scale or its levels.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,), default=None
            The labels or targets. They encode a column with more than `max_levels` levels, and
            tell a time index from a count of the rows.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the scales, counts and means.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(
        self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Rows:
        """Fit, and encode the training rows so that none holds anything of its own target.

        The result differs from that of `fit` and `transform` only in the target means, which here
        come from other rows. The parameters are those of `fit`.
        """
        table, places, own_means = self._fit(X, y, sample_weight)
        return self._encoding.transform(table, places, own_means)

    def transform(self, X: MatrixLike) -> Rows:
        """Encode new rows.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The raw table. A frame's columns are matched by name. It may have other columns too, and
            may lack those that were left out.

        Returns
        -------
        matrix : ndarray of shape (n_samples, n_outputs)
            The encoded rows, in float64.
        """
        encoding, table = self._fitted(), RawTable(X)
        on_unseen = self._warn_of_unseen if self._layout else None
        return encoding.transform(table, self._places(table), on_unseen=on_unseen)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Return the outputs' names, such as "age", "age_missing" and "city_Paris"."""
        encoding = self._fitted()
        names = encoding.names
        if input_features is not None:
            names = [str(name) for name in np.asarray(input_features, object)]
            if len(names) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(names)}."
                )
            if hasattr(self, "feature_names_in_") and names != encoding.names:
                raise ValueError("input_features is not equal to feature_names_in_.")
        found: dict[str, None] = {}
        for at, name in enumerate(names):
            for _, end in encoding.outputs(at):
                output = f"{name}_{end}" if end else name
                while output in found:  # A level may be called "missing".
                    output += "_"
                found[output] = None
        return np.array(list(found), object)

    def summary(self) -> Summary:
        """Return a line for each column, which says what was done to it.

        With over 100 columns, those that are treated alike share a line.
        """
        encoding = self._fitted()
        if self.n_features_in_ > MOST_COLUMNS:
            return Summary._of(self._input_facts().items())
        columns = range(self.n_features_in_)
        return Summary._of(
            (column_name(encoding, x), describe_column(encoding, x)) for x in columns
        )

    def _input_facts(self) -> Facts:
        return encoding_facts(self._encoding, self._layout)

    @property
    def kinds_(self) -> NDArray[Any]:
        return np.array(self._fitted().kinds, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.input_tags.string = True
        return tags

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        return twin._for_file(self._layout) if self._layout else twin

    @property
    def _layout(self) -> FileLayout | None:
        return vars(self).get("_file_layout")

    def _for_file(self, layout: FileLayout) -> Self:
        """Use only the file's features, and find them in any table that has the file's columns."""
        self._file_layout = layout
        return self

    def _for_fold(self) -> Self:
        """Return a clone that reads each column as this one does, but learns all else anew."""
        twin: Self = clone(self)
        twin._template = self._fitted()
        return twin

    @property
    def _width(self) -> int:
        return int(self._encoding.starts[-1])

    @property
    def _sources(self) -> Indices:
        """The position of each output's input column."""
        return np.repeat(np.arange(self.n_features_in_), np.diff(self._encoding.starts))

    @property
    def _roles(self) -> NDArray[np.str_]:
        """Each output's role: "number", "gap", "level", "cycle", "frequency" or "target"."""
        outputs = map(self._encoding.outputs, range(self.n_features_in_))
        return np.array([role for column in outputs for role, _ in column])

    def _in_units(self, output: int, values: ArrayLike) -> Floats:
        """Return values of a "number" output in the input's units, or in seconds."""
        return self._encoding.in_units(self._sources[output], np.asarray(values, np.float64))

    def _fitted(self) -> Encoding:
        if "_encoding" not in vars(self):
            check_is_fitted(self, "_encoding")
        return self._encoding

    def _fit(
        self, X: MatrixLike, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[RawTable, Indices, dict[int, Floats]]:
        target_type = check_choice("target_type", self.target_type, TARGET_TYPES)
        dayfirst = None if self.dayfirst is None else check_flag("dayfirst", self.dayfirst)
        max_levels = check_integer("max_levels", self.max_levels, at_least=1)
        table = weighed = RawTable(X)
        labels, places = table.names, np.arange(table.width)
        if self._layout:
            labels = list(self._layout.features)
            places = np.array(match_names(labels, self._names_in_file(table, self._layout)))
        encoding = self._blank_encoding(labels, len(places))

        weights, rows = None, np.arange(table.rows)
        if sample_weight is not None:
            weights = check_weights(sample_weight, table.rows)
            rows, weights = np.flatnonzero(weights), weights[weights > 0]
            weighed = table if len(rows) == table.rows else table.take(rows)

        @cache
        def targets() -> Floats:
            if len(y) != table.rows:
                raise ValueError(f"y has {len(y):,} rows, but X has {table.rows:,}.")
            known = y if is_frame(y) or hasattr(y, "dtype") else np.asarray(y, object)
            return target_columns(take_rows(known, rows), target_type, weights)

        given = None if y is None else targets
        learner = Learner(encoding, weighed, places, weights, given, dayfirst, max_levels)
        learner.learn()
        own_means = learner.own_means
        for at, own in own_means.items() if weighed is not table else ():
            own_means[at] = encoding.means(at, table.column(places[at]))
            own_means[at][rows] = own

        self._encoding, self._has_labels = encoding, labels is not None
        self.n_features_in_ = len(places)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.pop("_template", None)
        if labels is not None and all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, object)
        return table, places, own_means

    def _blank_encoding(self, labels: list[Any] | None, count: int) -> Encoding:
        names = [f"x{at}" for at in range(count)] if labels is None else list(map(str, labels))
        kinds = [""] * count
        chosen = {"categorical": CATEGORY, "numeric": NUMBER, "ignore": IGNORED}
        for parameter, kind in chosen.items():
            for at in _positions(parameter, getattr(self, parameter), labels, count):
                if kinds[at] == CATEGORY and kind == NUMBER:
                    raise ValueError(f"Column {names[at]!r} is in both categorical and numeric.")
                kinds[at] = kind
        if set(kinds) == {IGNORED}:
            raise ValueError("ignore lists every column, so there is nothing to encode.")
        match_names([name for name, x in zip(names, kinds, strict=True) if x != IGNORED], names)
        template: Encoding | None = vars(self).get("_template")
        return Encoding(
            names=names,
            kinds=list(template.kinds) if template else kinds,
            scale=check_choice("scale", self.scale, SCALES),
            takes_gaps=check_choice("missing", self.missing, ("fill", "error")) == "fill",
            is_sparse=check_flag("sparse_output", self.sparse_output),
            fills=np.zeros(count),
            offsets=np.zeros(count),
            factors=np.ones(count),
            has_gaps=np.zeros(count, bool),
            has_words=template.has_words.copy() if template else np.zeros(count, bool),
            calendars=list(template.calendars) if template else [None] * count,
            categories=[None] * count,
        )

    @staticmethod
    def _names_in_file(table: RawTable, layout: FileLayout) -> Sequence[str]:
        labels = table.names or []
        is_named = any(isinstance(label, str) for label in labels)
        return layout.names_for(list(map(str, labels)) if is_named else None, table.width)

    def _places(self, table: RawTable) -> Indices:
        """Return the position in the table of each training column that is used."""
        encoding, labels, names = self._encoding, table.names, None
        if self._layout:
            names = self._names_in_file(table, self._layout)
        elif labels is not None and self._has_labels:
            # The default labels 0, 1, ... of a frame are not names.
            is_default = hasattr(self, "feature_names_in_") and labels == [*range(table.width)]
            names = None if is_default else list(map(str, labels))
        if names is None and table.width != self.n_features_in_:
            raise ValueError(
                f"X has {table.width} features, but TableEncoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        places = np.arange(self.n_features_in_)
        if names is not None and names != encoding.names:
            places[encoding.used] = match_names([encoding.names[x] for x in encoding.used], names)
        return places

    def _warn_of_unseen(self, at: int, column: Texts, is_unseen: NDArray[np.bool_]) -> None:
        unseen = find_levels([column.texts[code] for code in np.unique(column.codes[is_unseen])])
        warn(
            f"Column {self._encoding.names[at]!r} has an unseen category in "
            f"{counted(is_unseen.sum(), 'row')}: {listed(unseen)}. It counts as a rare one."
        )


def _positions(parameter: str, given: Any, labels: list[Any] | None, count: int) -> list[int]:
    """Return the columns that a parameter lists. A number is a position, unless it is a label."""
    if given is None:
        return []
    by_label: dict[Any, list[int]] = {}
    for at, label in enumerate(labels or ()):
        by_label.setdefault(label, []).append(at)
    positions = []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        is_flag = isinstance(each, bool | np.bool_)
        if not is_flag and isinstance(each, Hashable) and each in by_label:
            positions += by_label[each]
        elif not is_flag and isinstance(each, Integral) and -count <= int(each) < count:
            positions.append(int(each) % count)
        else:
            known = f"X has no names, so give a position from 0 to {count - 1}."
            if labels is not None:
                known = f"The columns are {listed(list(map(str, labels)))}."
            raise ValueError(f"{parameter} lists {each!r}, which is not a column. {known}")
    return positions
