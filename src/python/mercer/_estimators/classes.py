"""A classifier's labels and their weights."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from mercer._estimators.fields import Sizes, State, require
from mercer._estimators.links import Highest
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    canonical_if_sparse,
    check_weights,
    is_frame,
    is_sparse,
    take_rows,
    unboxed,
)
from mercer._support.parameters import check_real

ClassWeight: TypeAlias = Mapping[Any, float] | str | None

TARGET_TYPES = ("auto", "classes", "numbers")

_MAX_GUESSED_CLASSES = 20
_MAX_SCORES = 2**21  # `predict` holds at most this many decision values at a time


class Classes(NamedTuple):
    names: NDArray[Any]
    class_weights: Floats
    labels: Indices  # each row's class, as an index into `names`
    weights: Floats  # the sample weights; zero for a row whose class was left out


def distinct_labels(y: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Return the sorted labels, and each row's index among them."""
    # scikit-learn's check takes longer than a small fit, so only doubtful labels go through it.
    if y.ndim == 1 and y.dtype.kind in "biufU":
        names, labels = np.unique(y, return_inverse=True)
        are_whole = y.dtype.kind != "f" or all(
            each.is_integer() and abs(each) < 2**63 for each in map(float, names)
        )
        if are_whole and 2 * len(names) <= len(y):
            return names, labels
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def holds_classes(y: NDArray[Any], target_type: str) -> bool:
    """Say whether a target holds classes. "auto" takes text, or a few whole numbers, as classes."""
    if target_type != "auto":
        return target_type == "classes"
    y = unboxed(y)
    if y.dtype.kind not in "iuf":
        return True
    return len(np.unique(y)) <= _MAX_GUESSED_CLASSES and bool((y == np.round(y)).all())


def find_classes(
    y: NDArray[Any], sample_weight: ArrayLike | None, class_weight: ClassWeight
) -> Classes:
    """Return the classes of the labels y, without any class whose total weight is zero."""
    weights = check_weights(sample_weight, len(y))
    names, labels = distinct_labels(y)
    totals = np.bincount(labels, weights).astype(np.float64)
    factors = _class_weights(class_weight, names, totals)
    kept = totals * factors > 0
    if len(names) > 1 and kept.all():
        return Classes(names, factors, labels, weights.copy())
    if kept.sum() < 2:
        raise ValueError(
            f"A classifier needs at least two classes with a positive weight; got {kept.sum()} "
            f"class: {names[kept].tolist()}."
        )
    places = np.maximum(np.cumsum(kept) - 1, 0)
    return Classes(names[kept], factors[kept], places[labels], np.where(kept[labels], weights, 0))


def positive_classes(count: int) -> list[int]:
    """Return the classes that get a function against the rest. Of two, only the second does."""
    return [1] if count == 2 else list(range(count))


def require_classes_for(functions: int, names: NDArray[Any]) -> None:
    """Refuse a `classes_` that the user has replaced by one of another length."""
    if np.ndim(names) != 1 or len(names) < 2 or len(positive_classes(len(names))) != functions:
        raise ValueError(f"classes_ does not match the model's {functions} functions.")


def signs_against_rest(labels: Indices, count: int) -> Floats:
    """Return targets of ±1, with a column for each of `positive_classes`."""
    return np.where(labels[:, None] == positive_classes(count), 1.0, -1.0)


class AgainstRest(ClassifierMixin):
    """A one-against-the-rest classifier. Its `_values(X)` has a column per positive class."""

    classes_: NDArray[Any]

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of the rows of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows, or their kernel values against the training rows if it is "precomputed".

        Returns
        -------
        ndarray of shape (n_queries, n_classes) or (n_queries,)
            A column for each class. With two classes, one value that is positive for the second.
        """
        values: Floats = self._values(X)
        columns = values.reshape(len(values), -1)
        require_classes_for(columns.shape[1], self.classes_)
        return self._link().decision_function(columns)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the class with the highest decision value for each row of X."""
        count = len(getattr(self, "classes_", ()))
        labels = []
        for part in _unchecked_batches(X, _MAX_SCORES // (count + 1) + 1):
            scores = self.decision_function(part)
            labels.append(self._link().predict(scores.reshape(len(scores), -1)))
        return np.concatenate(labels)

    def _link(self) -> Highest:
        return Highest(self.classes_)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        require(sizes["classes"] >= 2, "it has fewer than two classes")
        expected = len(positive_classes(sizes["classes"]))
        functions = sizes.get("targets", expected)
        require(functions == expected, f"it has {functions} functions for its classes")


def _unchecked_batches(X: MatrixLike, size: int) -> Iterator[MatrixLike]:
    """Yield the unchecked input in batches of rows, or whole if it cannot be sliced."""
    count = len(X) if isinstance(X, list) else 0
    if (isinstance(X, np.ndarray) and X.ndim) or is_sparse(X) or is_frame(X):
        count = X.shape[0] if hasattr(X, "shape") else 0
    if count <= size:
        yield X
        return
    X = canonical_if_sparse(X)
    for start in range(0, count, size):
        yield take_rows(X, slice(start, start + size))


def _class_weights(class_weight: ClassWeight, classes: NDArray[Any], totals: Floats) -> Floats:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown = class_weight.keys() - set(labels)
        # A fold may lack a class, but an unknown label beside an unweighted class is a mistake.
        if unknown and set(labels) - class_weight.keys():
            raise ValueError(f"class_weight has {list(unknown)}, but the classes are {labels}.")
        given = [class_weight.get(label, 1.0) for label in labels]
        return np.array([check_real("class_weight", weight, at_least=0) for weight in given])
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise ValueError(f'class_weight must be None, "balanced" or a dict; got {class_weight!r}.')
    share = totals.sum() / np.count_nonzero(totals)
    balanced: Floats = np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)
    return balanced
