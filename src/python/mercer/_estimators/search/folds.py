"""A search's splitter, the metadata that reaches it, and its folds as weights on all the rows."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import metadata_routing as routing

from mercer._support.arrays import Floats, Indices, Rows
from mercer._support.memory import require_room
from mercer._support.warnings import warn

# This is the memory for one split and its key in the results.
_BYTES_PER_SPLIT = 500


class Fold(NamedTuple):
    """One split. It lists the rows that do not train, so leave-one-out takes little memory."""

    test: Indices
    absent: Indices
    repeated: Indices  # a row that trains k times appears here k − 1 times

    def trained(self, weights: Floats) -> Floats:
        """Return the weight of every row in training."""
        counts = 1 + np.bincount(self.repeated, minlength=len(weights))
        counts[self.absent] = 0
        return counts * weights

    def tested(self, weights: Floats) -> Floats:
        return np.bincount(self.test, minlength=len(weights)) * weights


class Splitting(BaseEstimator):
    """An estimator that splits its rows as its `cv` parameter says."""

    cv: Any

    def get_metadata_routing(self) -> routing.MetadataRouter:
        """Return the routing of metadata: `fit` passes on what the splitter requests."""
        own = copy.deepcopy(super().get_metadata_routing())
        if own.fit.requests.get("groups", False) is None:  # left to the splitter
            own.fit.add_request(param="groups", alias=routing.UNUSED)
        router = routing.MetadataRouter(owner=type(self).__name__).add_self_request(own)
        if _is_splitter(self.cv):
            mapping = routing.MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def _split_arguments(
        self, sample_weight: ArrayLike | None, groups: ArrayLike | None, params: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the metadata for the splitter, among the arguments of `fit`."""
        arguments = {"groups": groups}
        if get_config()["enable_metadata_routing"] and _is_splitter(self.cv):
            given = {"sample_weight": sample_weight, "groups": groups}
            names = [name for name, value in given.items() if value is not None]
            wanted = routing.get_routing_for_object(self.cv).consumes("split", names)
            params = {**params, **{name: given[name] for name in wanted}}
            if params:
                arguments |= routing.process_routing(self, "fit", **params).splitter.split
        elif params:
            raise TypeError(
                f"fit got the unexpected arguments {sorted(params)}. Further metadata goes to a "
                "splitter that requests it, with enable_metadata_routing=True."
            )
        # scikit-learn's splitters that ignore groups say so themselves, but a list cannot.
        is_list = not (self.cv is None or np.isscalar(self.cv) or _is_splitter(self.cv))
        if is_list and groups is not None:
            warn("The groups parameter is ignored by a list of splits.")
        return arguments

    def _folds(
        self, X: Rows, y: ArrayLike, weights: Floats, arguments: Mapping[str, Any], scores: int
    ) -> list[Fold]:
        """Return the folds, after checking that there is memory for `scores` scores in each."""
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        if hasattr(splitter, "get_n_splits"):
            count = int(splitter.get_n_splits(X, y, arguments["groups"]))
            shape, remedy = (count, scores + _BYTES_PER_SPLIT // 8), "Use fewer splits or values."
            require_room(shape, 8, "The scores of the splits", remedy)
        extra = {name: value for name, value in arguments.items() if name != "groups"}
        splits = splitter.split(X, y, arguments["groups"], **extra)
        folds = [_fold(number, train, test, weights) for number, (train, test) in enumerate(splits)]
        if not folds:
            raise ValueError("cv gave no splits. A generator can be used only once.")
        return folds


def _is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and not isinstance(cv, str)


def _fold(number: int, train: ArrayLike, test: ArrayLike, weights: Floats) -> Fold:
    if np.size(train) == 0 or np.size(test) == 0:
        raise ValueError(f"Split {number} of cv has no training rows or no test rows.")
    numbers = np.arange(len(weights))
    counts = np.bincount(numbers[np.asarray(train)], minlength=len(numbers))
    tested, absent = numbers[np.asarray(test)], np.flatnonzero(counts == 0)
    if not (weights[counts > 0].any() and weights[tested].any()):
        raise ValueError(f"Split {number} of cv trains or tests on rows of no weight alone.")
    is_rest = np.array_equal(np.sort(tested), absent)
    return Fold(
        tested, tested if is_rest else absent, np.repeat(numbers, np.maximum(counts - 1, 0))
    )


def without_test_rows(folds: list[Fold], rows: Indices, weights: Floats) -> list[Fold]:
    """Remove these rows from each fold's test set, unless that would leave it with no weight."""
    is_kept = np.ones(len(weights), bool)
    is_kept[rows] = False
    changed = [
        fold if is_kept[fold.test].all() else fold._replace(test=fold.test[is_kept[fold.test]])
        for fold in folds
    ]
    return [
        new if weights[new.test].any() else old for old, new in zip(folds, changed, strict=True)
    ]
