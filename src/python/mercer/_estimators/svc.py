"""Support vector classification."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from mercer._arrays import Floats, Indices, MatrixLike, check_weights, read_only
from mercer._base import KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.svm import SupportVectorMachine
from mercer._expansion import Groups
from mercer._native import core
from mercer._parameters import check_choice, check_flag, check_real
from mercer._solvers.dual import classification


class SVC(ClassifierMixin, SupportVectorMachine):
    """A soft-margin support vector classifier, one against one for more than two classes.

    Parameters
    ----------
    C : the cost of a margin violation. A row's own is C × its weight × its class's weight.
    kernel : a name, a kernel object, or a function of two blocks of rows.
    degree, gamma, coef0 : of a named kernel. gamma is a number, "scale", "median" or "auto".
    shrinking : whether to set aside rows that have settled.
    tol : the largest KKT gap that counts as converged.
    cache_size : the most memory for kernel rows, in MB.
    class_weight : a weight for each label, or "balanced" to give all classes the same total.
    verbose : whether to show a progress bar.
    max_iter : the most pair updates for each pair of classes. -1 is a generous automatic limit.
    decision_function_shape : "ovr" for a column per class, "ovo" for one per pair of classes.
    break_ties : whether tied votes go to the widest margins, instead of the first class.
    random_state : not used, since the fit is deterministic.
    fit_intercept : False drops the bias, and with it the constraint Σαᵢyᵢ = 0.
    precision : of the kernel values. "auto" uses float32 and checks the result in float64.
    max_time : seconds after which the whole fit stops, with a usable model and a warning.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_ :
        with the shapes and signs of scikit-learn's `SVC`.
    objective_, kkt_gap_, n_iter_ : for each pair of classes, the dual objective (with LIBSVM's
        sign), the final gap and the number of pair updates.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomStateLike = None,
        fit_intercept: bool = True,
        precision: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.precision = precision
        self.max_time = max_time
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y. A weight of k counts as k copies of the row."""
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        X, y = self._check_training(X, y)
        settings = self._settings(X.shape[0])
        labels, weights = self._find_classes(y, check_weights(sample_weight, X.shape[0]))
        merged = self._merge(X, labels.astype(np.float64), weights)
        class_costs = self.C * self.class_weight_
        bounds = class_costs[labels[merged.rows]] * merged.weights
        count = len(self.classes_)
        members = np.split(
            np.arange(len(bounds)), np.searchsorted(labels[merged.rows], range(1, count))
        )

        # scikit-learn's decision is positive for the first of a pair, but for the second of two.
        pairs = [(1, 0)] if count == 2 else list(combinations(range(count), 2))
        problems = [
            classification(members[first], members[second], bounds, intercept=self.fit_intercept)
            for first, second in pairs
        ]
        solved = self._solve(X, merged, problems, settings)
        self.n_iter_ = np.array([solution.steps for solution in solved.solutions], np.int32)

        # A row has a coefficient against each of the other classes, in their order.
        coef = np.zeros((count - 1, len(bounds)))
        for (first, second), solution in zip(pairs, solved.solutions, strict=True):
            coef[second - (second > first), members[first]] = solution.coef[: len(members[first])]
            coef[first - (first > second), members[second]] = solution.coef[len(members[first]) :]
        support, coef = merged.spread(coef, class_costs[labels] * weights)
        order = np.lexsort((support, labels[support]))
        self.n_support_ = read_only(np.bincount(labels[support], minlength=count).astype(np.int32))
        self._keep_model(X, support[order], coef[:, order], solved)
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """The signed margin of each row: positive for `classes_[1]` if there are two classes."""
        scores: Floats = self._map_decisions(X, self._scores)
        return scores

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The class that wins the most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        winners = self._map_decisions(X, self._winners)
        labels: NDArray[Any] = self.classes_[winners]
        return labels

    def _scores(self, decisions: Floats) -> Floats:
        if len(self.classes_) == 2:
            return decisions[:, 0]
        if self.decision_function_shape == "ovo":
            return decisions
        votes, margins = core.tally_votes(decisions, len(self.classes_))
        # The margins are squeezed into (−⅓, ⅓), so they order tied classes and no others.
        scores: Floats = votes + margins / (3 * (np.abs(margins) + 1))
        return scores

    def _winners(self, decisions: Floats) -> Indices:
        if len(self.classes_) == 2:
            return (decisions[:, 0] >= 0).astype(np.int64)
        if self.break_ties:
            scores = self._scores(decisions)
        else:
            scores, _ = core.tally_votes(decisions, len(self.classes_))
        winners: Indices = scores.argmax(axis=1)
        return winners

    def _groups(self) -> Groups:
        count = len(self.classes_)
        pair_of = np.zeros((count, count), np.int64)
        pair_of[np.triu_indices(count, 1)] = range(count * (count - 1) // 2)
        others = (pair_of + pair_of.T)[~np.eye(count, dtype=bool)].reshape(count, count - 1)
        return Groups(np.cumsum(self.n_support_, dtype=np.int64), others)

    def _find_classes(self, y: ArrayLike, weights: Floats) -> tuple[Indices, Floats]:
        """Sets `classes_` and `class_weight_`, without any class that has no weight.

        Returns each row's class, and its weight, which is zero if its class was left out.
        """
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        totals = np.bincount(labels, weights).astype(np.float64)
        class_weight = self._weight_of_each(classes, totals)
        kept = totals * class_weight > 0
        if kept.sum() < 2:
            raise ValueError(
                f"A classifier needs at least two classes with a positive weight; got {kept.sum()} "
                f"class: {classes[kept].tolist()}."
            )
        self.classes_, self.class_weight_ = classes[kept], class_weight[kept]
        return (np.cumsum(kept) - 1)[labels], np.where(kept[labels], weights, 0)

    def _weight_of_each(self, classes: NDArray[Any], totals: Floats) -> Floats:
        if self.class_weight is None:
            return np.ones(len(classes))
        if isinstance(self.class_weight, Mapping):
            labels = classes.tolist()
            unknown = self.class_weight.keys() - set(labels)
            # A fold may lack a class, but an unknown label beside an unweighted one is a slip.
            if unknown and set(labels) - self.class_weight.keys():
                raise ValueError(f"class_weight has {list(unknown)}, but the classes are {labels}.")
            given = [self.class_weight.get(label, 1.0) for label in labels]
            return np.array([check_real("class_weight", weight, at_least=0) for weight in given])
        if not (isinstance(self.class_weight, str) and self.class_weight == "balanced"):
            raise ValueError(
                f'class_weight must be None, "balanced" or a dict; got {self.class_weight!r}.'
            )
        share = totals.sum() / np.count_nonzero(totals)
        balanced: Floats = np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)
        return balanced
