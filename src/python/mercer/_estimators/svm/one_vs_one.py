"""What the classifiers share: a problem for each pair of classes, votes, and probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._engine import loops
from mercer._engine.dual import DualProblem, DualSolution, Stage
from mercer._engine.threads import thread_count
from mercer._estimators.base import RandomStateLike, all_or_nothing
from mercer._estimators.classes import ClassWeight, find_classes
from mercer._estimators.expansion import Groups
from mercer._estimators.fields import (
    CLASSES,
    FLAG,
    Fields,
    Figures,
    Integers,
    Reals,
    Sizes,
    Sometimes,
    State,
    require,
)
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.imported import reordered_pairs
from mercer._estimators.svm.training import Training
from mercer._solvers.platt import fit_sigmoids, platt_folds
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, read_only
from mercer._support.memory import require_room
from mercer._support.parameters import check_choice, check_flag

_MAX_CLASSES = 2048
_BYTES_PER_VARIABLE = 100


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierOptions:
    class_weight: ClassWeight = None
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    random_state: RandomStateLike = None

    def _wants_probabilities(self) -> bool:
        # "deprecated" is scikit-learn's default, which arrives here with its `get_params`.
        return str(self.probability) != "deprecated" and check_flag("probability", self.probability)

    def _has_probabilities(self) -> bool:
        if str(self.probability) != "True":
            raise AttributeError("predict_proba is not available when probability=False.")
        return True


@dataclass(kw_only=True, eq=False, repr=False)
class OneVsOne(ClassifierMixin, ClassifierOptions, SupportVectorMachine):
    _saved: ClassVar[Fields] = {
        **CLASSES,
        **SupportVectorMachine._saved,
        "class_weight_": Figures("classes"),
        "probA_": Reals("sigmoids"),
        "probB_": Reals("sigmoids"),
        "label_order": Sometimes(Integers("classes", below="classes")),
        "always_votes": Sometimes(FLAG),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y)
        return self._fit(X, y, sample_weight)

    def decision_function(self, X: MatrixLike) -> Floats:
        """The signed margin of each row: positive for `classes_[1]` if there are two classes."""
        scores: Floats = self._map_decisions(X, self._scores)
        return scores

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The class that wins the most pairs; with `probability=True`, the most probable class."""
        check_is_fitted(self)
        is_calibrated = self._wants_probabilities() and len(self.probA_) > 0
        choose = self._likeliest if is_calibrated and not self._always_votes else self._winners
        labels: NDArray[Any] = self.classes_[self._map_decisions(X, choose)]
        return labels

    @available_if(ClassifierOptions._has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        check_is_fitted(self)
        if len(self.classes_) == 1:  # only a file of LIBSVM's has so few
            return np.ones((len(self.predict(X)), 1))
        if len(self.probA_) == 0:
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        probabilities: Floats = self._map_decisions(X, self._probabilities)
        return probabilities

    @available_if(ClassifierOptions._has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """The logarithm of `predict_proba`."""
        logarithms: Floats = np.log(self.predict_proba(X))
        return logarithms

    def _prepare(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> Training:
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        self.classes_, self.class_weight_, labels, weights = find_classes(
            y, sample_weight, self.class_weight
        )
        require_few_classes(len(self.classes_), len(labels))
        self.probA_, self.probB_ = np.empty(0), np.empty(0)
        return self._training(X, labels, labels.astype(np.float64), weights, self.class_weight_)

    def _class_names(self) -> list[Any]:
        return list(self.classes_)

    def _pairs(self) -> list[tuple[int, int]]:
        # scikit-learn's decision is positive for the first of a pair, but for the second of two.
        count = len(self.classes_)
        return [(1, 0)] if count == 2 else list(combinations(range(count), 2))

    def _members(self, training: Training) -> list[Indices]:
        """The merged rows of each class."""
        labels = training.merged_labels
        return np.split(np.arange(len(labels)), np.cumsum(np.bincount(labels))[:-1])

    def _cells(self, training: Training, problems: Sequence[DualProblem]) -> Indices:
        rows = np.concatenate([problem.rows for problem in problems])
        own = training.merged_labels[rows]
        sizes = [len(problem.rows) for problem in problems]
        other = np.repeat(np.sum(self._pairs(), axis=1), sizes) - own
        # A row has a coefficient against each of the other classes, in their order.
        cells: Indices = (other - (other > own)) * len(training.merged_labels) + rows
        return cells

    def _course(self, training: Training) -> list[Stage]:
        if not self._wants_probabilities():
            return [Stage(self.tol)]
        random = None if self.random_state is None else check_random_state(self.random_state)
        copies = training.merged.counts(training.weights)
        return [Stage(self.tol), *platt_folds(training.merged_labels, copies, self.tol, random)]

    def _calibrate(
        self,
        training: Training,
        problems: Sequence[DualProblem],
        stages: Sequence[Stage],
        solutions: Sequence[Sequence[DualSolution]],
    ) -> None:
        weights = training.merged.weights
        slopes, offsets = fit_sigmoids(problems, stages, solutions, weights, self._fitted_units).T
        # As in LIBSVM, they give the first class's probability, of a decision in its favour.
        self.probA_ = read_only(slopes.copy())
        self.probB_ = read_only(-offsets if len(self.classes_) == 2 else offsets.copy())

    def _scores(self, decisions: Floats) -> Floats:
        if len(self.classes_) == 2:
            return decisions[:, 0]
        if self.decision_function_shape == "ovo":
            return decisions
        return self._votes_and_margins(decisions)

    def _votes_and_margins(self, decisions: Floats) -> Floats:
        votes, margins = loops.tally_votes(decisions, len(self.classes_))
        # The margins are squeezed into (−⅓, ⅓), so they order tied classes and no others.
        scores: Floats = votes + margins / (3 * (np.abs(margins) + 1))
        return scores

    def _winners(self, decisions: Floats) -> Indices:
        count, order = len(self.classes_), self._label_order
        winners: Indices
        if count == 2:
            tie_goes_to_second = order is None or order[0] == 0
            is_second = decisions[:, 0] >= 0 if tie_goes_to_second else decisions[:, 0] > 0
            winners = is_second.astype(np.int64)
        elif self.break_ties:
            winners = self._votes_and_margins(decisions).argmax(axis=1)
        elif order is None:
            winners = loops.tally_votes(decisions, count)[0].argmax(axis=1)
        else:
            pairs, signs = reordered_pairs(order)
            votes, _ = loops.tally_votes(decisions.take(pairs, axis=1) * signs, count)
            winners = order[votes.argmax(axis=1)]
        return winners

    def _likeliest(self, decisions: Floats) -> Indices:
        order = np.arange(len(self.classes_)) if self._label_order is None else self._label_order
        winners: Indices = order[self._probabilities(decisions)[:, order].argmax(axis=1)]
        return winners

    def _probabilities(self, decisions: Floats) -> Floats:
        count, order, threads = len(self.classes_), self._label_order, thread_count(self.n_jobs)
        if not np.shape(self.probA_) == np.shape(self.probB_) == decisions.shape[1:]:
            raise ValueError("probA_ and probB_ must have one value for each pair of classes.")
        if count == 2 or order is None:
            slopes = -self.probA_ if count == 2 else self.probA_
            return loops.couple(decisions, slopes, self.probB_, count, threads)
        pairs, signs = reordered_pairs(order)
        decisions, offsets = decisions.take(pairs, axis=1) * signs, self.probB_[pairs] * signs
        coupled = loops.couple(decisions, self.probA_[pairs], offsets, count, threads)
        return coupled.take(np.argsort(order), axis=1)

    def _groups(self) -> Groups:
        return Groups(np.cumsum(self.n_support_, dtype=np.int64), _pairs_of(len(self.classes_)))

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        require(sizes["classes"] >= 1, "it has no class")  # LIBSVM's files may have only one
        require(
            sizes["sigmoids"] in (0, math.comb(sizes["classes"], 2)),
            "probA_ does not match the pairs of classes",
        )
        order = state.get("label_order")
        require(order is None or len(set(order)) == len(order), "label_order repeats a class")


def require_few_classes(count: int, rows: int) -> None:
    remedy = "If y is a quantity, use SVR. KernelRidgeClassifier and LowRankSVC take more classes."
    if count > _MAX_CLASSES:
        raise ValueError(f"y has {count:,} classes, but the limit is {_MAX_CLASSES:,}. {remedy}")
    require_room((count - 1, rows), _BYTES_PER_VARIABLE, "The pairs' variables", remedy)


@lru_cache(maxsize=4)
def _pairs_of(count: int) -> Indices:
    """The numbers of the pairs that each class is in."""
    pair_of = np.zeros((count, count), np.int64)
    pair_of[np.triu_indices(count, 1)] = range(count * (count - 1) // 2)
    pairs = (pair_of + pair_of.T)[~np.eye(count, dtype=bool)].reshape(count, count - 1)
    return np.asarray(read_only(pairs))
