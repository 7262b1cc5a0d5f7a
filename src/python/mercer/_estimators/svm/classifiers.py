"""Support vector classification, with one dual problem for each pair of classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._engine.dual import DualProblem, DualProblems, DualSolutions
from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import find_classes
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
from mercer._estimators.svm.imported import LibsvmOneVsOne
from mercer._estimators.svm.one_vs_one import OneVsOne, Votes, require_few_classes
from mercer._estimators.svm.options import ClassifierOptions
from mercer._estimators.svm.training_set import TrainingSet
from mercer._solvers.dual import classification, nu_classification
from mercer._solvers.platt import fit_sigmoids, platt_folds
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, read_only
from mercer._support.parameters import (
    Message,
    ParameterError,
    check_choice,
    check_flag,
    check_fraction,
)
from mercer.kernels import Kernel


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, ClassifierOptions, SupportVectorMachine):
    """What `SVC` and `NuSVC` share. They differ only in their `_problems`."""

    # `read_libsvm_model` sets this. `imported.py` explains it.
    _label_order = cast("Indices | None", None)  # an annotation would make it a parameter
    # A classifier from a file of format 1 predicts by its votes, as it did when it was saved.
    _always_votes = False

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
        """Fit the classifier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square matrix if the kernel is "precomputed".
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, y = self._check_training(X, y)
        return self._fit(self._training_set(X, y, sample_weight))

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of the rows of X.

        Returns
        -------
        scores : ndarray
            With two classes, the shape is (n_samples,), and a positive value favours `classes_[1]`.
            Otherwise there is a column for each class or pair, as `decision_function_shape` says.
        """
        return np.asarray(self._predict(X, self._link().decision_function))

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the class that wins the most pairs, or with `probability=True` the most probable.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A value from `classes_` for each row of X.
        """
        return np.asarray(self._predict(X, self._link().predict))

    @available_if(ClassifierOptions._has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class. It needs a fit with `probability=True`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        link = self._link()
        if len(self.probA_) == 0 and len(self.intercept_) > 0:
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        return np.asarray(self._predict(X, link.predict_proba))

    @available_if(ClassifierOptions._has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def _training_set(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> TrainingSet:
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        classes = find_classes(y, sample_weight, self.class_weight)
        require_few_classes(len(classes.names), len(y))
        return self._merged(X, classes.weights, classes=classes)

    def _fit(self, data: TrainingSet) -> Self:
        problems = self._problems(data)
        if not self._wants_probabilities():
            self._train(data, problems)
            return self
        random = None if self.random_state is None else check_random_state(self.random_state)
        counts = data.merged.observations(data.X, data.weights, data.threads)
        folds = platt_folds(data.members, counts, self.tol, random)
        solutions = self._train(data, problems, folds)
        A, B = fit_sigmoids(problems, folds, solutions, data.merged.weights, self._margins).T
        # As in LIBSVM, A and B give the first class's probability, from a decision value that is
        # positive for that class.
        self.probA_ = read_only(A.copy())
        self.probB_ = read_only(-B if len(self.classes_) == 2 else B.copy())
        return self

    def _keep(
        self,
        data: TrainingSet,
        weights: Floats,
        kernel: Kernel,
        origin: Rows | None,
        problems: Sequence[DualProblem],
        solutions: DualSolutions,
    ) -> None:
        self.classes_, self.class_weight_ = data.class_names, data.class_weights
        self.probA_, self.probB_ = np.empty(0), np.empty(0)
        super()._keep(data, weights, kernel, origin, problems, solutions)

    def _link(self) -> Votes:
        if not hasattr(self, "classes_"):  # a quick test, since the full check is slow
            check_is_fitted(self, "classes_")
        if len(self.classes_) != len(self.n_support_):
            raise ValueError("The fitted attributes do not agree: n_support_ is not by class.")
        slopes, offsets = np.asarray(self.probA_), np.asarray(self.probB_)
        if slopes.shape != offsets.shape or len(slopes) not in (0, len(self.intercept_)):
            raise ValueError("probA_ and probB_ must have one value for each pair of classes.")
        parts = len(self.classes_), slopes, offsets, self.break_ties, self.n_jobs
        order = self._label_order
        pairs = OneVsOne(*parts) if order is None else LibsvmOneVsOne(*parts, order)
        votes = not (self._wants_probabilities() and len(slopes)) or self._always_votes
        return Votes(self.classes_, pairs, self.decision_function_shape == "ovo", not votes)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        require(sizes["classes"] >= 1, "it has no class")  # LIBSVM's files may have only one
        require(
            sizes["sigmoids"] in (0, math.comb(sizes["classes"], 2)),
            "probA_ does not match the pairs of classes",
        )
        order = state.get("label_order")
        require(order is None or len(set(order)) == len(order), "label_order repeats a class")


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(Classifier):
    """A soft-margin support vector classifier. More than two classes are fitted one against one.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation; `inf` allows none. Each row's cost is C times its weight
        times its class's weight.
    kernel : str, Kernel or callable, default="rbf"
        The name of a kernel, a kernel object, or a function of two blocks of rows.
    degree : int, default=3
        The degree of the named kernel "poly".
    gamma : float, "scale", "median" or "auto", default="scale"
        The coefficient of a named kernel, or the rule that chooses it.
    coef0 : float, default=0.0
        The constant term of the named kernels "poly" and "sigmoid".
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives all classes the same total weight.
    fit_intercept : bool, default=True
        Whether to fit a bias. False also drops the constraint Σαᵢyᵢ = 0.
    probability : bool, default=False
        Whether to fit what `predict_proba` needs. `predict` then gives the most probable class,
        and `decision_function` does not change.
    random_state : int or RandomState, default=None
        The seed that shuffles the folds for the probabilities. With None, the folds are fixed.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        "ovr" gives a column for each class, and "ovo" one for each pair of classes.
    break_ties : bool, default=True
        Whether tied votes go to the class with the widest margins. With False, they go to the first
        class, as in LIBSVM.
    tol : float, default=1e-3
        The largest KKT gap that counts as converged.
    max_iter : int, default=-1
        The most steps for each pair of classes. -1 sets a generous automatic limit.
    max_time : float, default=None
        The seconds after which the whole fit stops, with a usable model and a warning.
    warm_start : bool, default=False
        Whether a fit starts from the last fit's solution. Rows are matched by number.
    precision : {"auto", "float32", "float64"}, default="auto"
        The precision of the kernel values. "auto" uses float32 and checks the result in float64.
    shrinking : bool, default=True
        Whether the solver sets aside the rows whose coefficients have stopped changing.
    cache_size : float, default=200
        The most memory for kernel rows, in MB.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    class_weight_ : ndarray of shape (n_classes,)
        The weight of each class.
    support_ : ndarray of shape (n_SV,)
        The numbers of the training rows that are support vectors, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors. It is empty if the kernel is "precomputed".
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        The support vectors' coefficients, with the layout and signs of scikit-learn's `SVC`.
    intercept_ : ndarray of shape (n_pairs,)
        The bias for each pair of classes.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        The weight of each feature, for the linear kernel only.
    probA_ : ndarray of shape (n_pairs,)
        The slopes of Platt's sigmoids. It is empty unless `probability=True`.
    probB_ : ndarray of shape (n_pairs,)
        Their offsets.
    objective_ : ndarray of shape (n_pairs,)
        The dual objective, with LIBSVM's sign.
    kkt_gap_ : ndarray of shape (n_pairs,)
        The final KKT gap.
    n_iter_ : ndarray of shape (n_pairs,)
        The number of steps, of SMO or of Newton's method.
    fit_status_ : int
        0 if every problem converged, and otherwise 1.
    """

    C: float = 1.0
    fit_intercept: bool = True

    _UNBOUNDED_MESSAGE = (
        "C=inf asks for a hard margin, but the classes are not separable with this kernel, or only "
        "by a margin too narrow to find. Use a finite C."
    )

    def _problems(self, data: TrainingSet) -> DualProblems:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        bounds = data.bounds(self._cost())
        return classification(data.class_sizes, data.pairs, bounds, intercept=intercept)


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(Classifier):
    """A support vector classifier that takes `nu` instead of C.

    `SVC` describes the shared parameters and the attributes. This class takes every parameter of
    `SVC` except `C` and `fit_intercept`.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at most this fraction of the weight violates the margin, and at
        least this fraction is on support vectors.
    """

    nu: float = 0.5

    def _problems(self, data: TrainingSet) -> DualProblems:
        nu, bounds = check_fraction("nu", self.nu), data.bounds(1)
        totals = np.bincount(data.merged_labels, bounds)
        light, *_, heavy = np.argsort(totals, kind="stable")
        largest = 2 * totals[light] / (totals[light] + totals[heavy])
        if nu > largest * (1 + 1e-12):
            names = data.class_names[[light, heavy]].tolist()
            problem = (
                f"is infeasible: the classes {names} have the total weights "
                f"{totals[light]:g} and {totals[heavy]:g}, so the largest feasible nu is "
                f"{_rounded_down(largest):g}."
            )
            raise ParameterError(Message(problem, "nu", f"{nu:g}"))
        return nu_classification(data.class_sizes, data.pairs, bounds, nu)


def _rounded_down(value: float) -> float:
    """Round down to six digits, so that the printed number is feasible too."""
    step = 10.0 ** (np.floor(np.log10(value)) - 5)
    return float(np.floor(value * (1 + 1e-13) / step) * step)
