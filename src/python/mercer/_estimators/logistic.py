"""Logistic regression, on the whole kernel matrix or on a feature map."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelLike, all_or_nothing
from mercer._estimators.classes import ClassWeight, find_classes, positive_classes
from mercer._estimators.dual_model import DualFunction, DualModel
from mercer._estimators.features.monomial_form import ExactFeatures, column_offsets, feature_count
from mercer._estimators.links import Softmax
from mercer._estimators.low_rank.classifier import LowRankClassifier
from mercer._estimators.newton import NewtonClassifier
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.newton.examples import Examples, LabelledRows, Signs
from mercer._solvers.newton.loop import NewtonSettings
from mercer._solvers.newton.losses import logistic
from mercer._solvers.newton.on_features import solve_on_features
from mercer._solvers.newton.on_gram import GramProblem, solve_on_gram
from mercer._solvers.regression.design_matrix import DesignMatrix
from mercer._solvers.regression.primal import primal_bytes
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows
from mercer._support.memory import memory_budget
from mercer._support.parameters import Message
from mercer._support.progress import Progress, progress_bar
from mercer.kernels._gamma import Sample

# A kernel's exact features keep more digits than its matrix. They are also about as fast, if they
# are few or have several rows each.
_FEW_FEATURES = 1000
_ROWS_PER_FEATURE = 10


def _suits_features(width: float, rows: int, functions: int, memory: float) -> bool:
    is_tall = width < min(rows, max(_FEW_FEATURES, rows / _ROWS_PER_FEATURE))
    return is_tall and functions * primal_bytes(int(width), 1) <= memory


class _Logistic(NewtonClassifier):
    """The link from decision values to probabilities."""

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return each class's probability, with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of `predict_proba`. It stays finite where that rounds to 0."""
        values = self.decision_function(X)
        return self._link().predict_log_proba(values.reshape(len(values), -1))

    def _link(self) -> Softmax:
        return Softmax(self.classes_)


@dataclass(eq=False, repr=False)
class KernelLogisticRegression(_Logistic, DualModel):
    """Logistic regression with a kernel.

    It minimises ½‖f‖² − C · Σ wᵢ log p(yᵢ | xᵢ). With two classes, f is the log odds of the second.
    With more, there is a function for each class, and p is their softmax.

    Parameters
    ----------
    C : float, default=1.0
        The cost of the log loss. A row's own cost is C × its weight × its class's weight.
    kernel : str, Kernel or callable, default="rbf"
        A name, a kernel object, or a function of two blocks of rows.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel.
    degree : float, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant term of a named kernel.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    fit_intercept : bool, default=True
        Whether each function has a constant term. That term is not penalised.
    tol : float, default=1e-8
        The fit stops when a step would lower the objective by less than this share.
    max_iter : int, default=200
        The most Newton steps.
    max_memory : float, default=None
        The solver's memory, in MB. `None` means half of what the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    dual_coef_ : ndarray of shape (n_samples, n_functions)
        The weight of each training row. There is one function for two classes, and otherwise one
        for each class.
    intercept_ : ndarray of shape (n_functions,)
        The constant term of each function, or 0.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows. A copy of another row replaces each row of weight 0.
    n_iter_ : int
        The number of Newton steps.
    """

    C: float = 1.0
    _: KW_ONLY
    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    class_weight: ClassWeight = None
    fit_intercept: bool = True
    tol: float = 1e-8
    max_iter: int = 200
    max_memory: float | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **DualModel._saved,
        **fields.CLASSES,
        "n_iter_": fields.Count(),
        **fields.CONVERGED,
    }

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        _Logistic._check_saved(state, sizes)
        DualModel._check_saved(state, sizes)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y.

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
        self
        """
        settings, memory = self._settings(), memory_budget(self.max_memory)
        X, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        rows, signs = np.flatnonzero(weights), Signs(labels, positive_classes(len(factors)))
        self._kernel = self._resolve_kernel(Sample.weighted(X, weights))
        weights, width = factors[labels] * weights, feature_count(self._kernel, X.shape)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            if _suits_features(width, len(rows), len(signs.positives), memory):
                function = self._on_features(X, signs, weights, settings, progress)
            else:
                function = self._on_gram(X, rows, signs, weights, settings, memory, progress)
        self._keep(X, rows, function, is_flat=False)
        return self

    def _values(self, X: MatrixLike) -> Floats:
        values = super()._values(X)
        if np.shape(self.intercept_) != values.shape[1:]:
            raise ValueError("intercept_ must have one entry for each of the model's functions.")
        return values

    def _on_features(
        self, X: Rows, signs: Signs, weights: Floats, settings: NewtonSettings, progress: Progress
    ) -> DualFunction:
        offset, threads = column_offsets(X), thread_count(self.n_jobs)
        basis = ExactFeatures(self._kernel, offset)
        examples = LabelledRows(DesignMatrix(basis, X, threads), signs, weights)
        penalty = basis.penalty(threads)
        model, outcome = solve_on_features(examples, logistic, penalty, settings, threads, progress)
        self._record([outcome])
        slopes = logistic(examples.values(model), signs.labels).slope
        return DualFunction(
            -self.C * weights[:, None] * slopes, model.intercept, model.coef, offset
        )

    def _on_gram(
        self,
        X: Rows,
        rows: Indices,
        signs: Signs,
        weights: Floats,
        settings: NewtonSettings,
        memory: float,
        progress: Progress,
    ) -> DualFunction:
        gram = self._kernel._reused_gram(X, thread_count(self.n_jobs), rows, memory / 4)
        functions = len(signs.positives)
        problem = GramProblem(gram, logistic, signs.labels[rows], weights[rows], functions)
        try:
            found = solve_on_gram(problem, settings, memory, progress)
        except NotPositiveDefiniteError:
            text = "The kernel matrix is not positive definite, so the log loss has no minimum."
            raise ValueError(Message(text, kernel="change the {}", C="lower {}")) from None
        self._record([found.outcome])
        return DualFunction(found.coef, found.intercept)


@dataclass(eq=False, repr=False)
class LowRankLogisticRegression(_Logistic, LowRankClassifier):
    """Logistic regression on a feature map ψ.

    It minimises ½‖θ‖² − C · Σ wᵢ log p(yᵢ | xᵢ). With two classes, ψ(x)·θ + b is the log odds of
    the second. With more, there is such a function for each class, and p is their softmax. It reads
    the rows a block at a time.

    Parameters
    ----------
    features : transformer, default=None
        The feature map ψ. A clone of it is fitted, unless it is a `FrozenEstimator`. `None` means
        up to 1,000 uniform landmarks of an RBF kernel with gamma="scale".
    C : float, default=1.0
        The cost of the log loss. A row's own cost is C × its weight × its class's weight.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    fit_intercept : bool, default=True
        Whether there is a constant term b. It is not penalised.
    tol : float, default=1e-8
        The fit stops when a step would lower the objective by less than this share.
    max_iter : int, default=200
        The most Newton steps.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    features_ : transformer
        The fitted map.
    coef_ : ndarray of shape (n_functions, n_outputs)
        The weights θ. There is one function for two classes, and otherwise one for each class.
    intercept_ : ndarray of shape (n_functions,)
        The constant term b of each function.
    n_iter_ : int
        The number of Newton steps.
    """

    def _solve(self, examples: Examples, settings: NewtonSettings, progress: Progress) -> None:
        threads = self._threads()
        penalty = self._basis.penalty(threads)
        found = solve_on_features(examples, logistic, penalty, settings, threads, progress)
        self._linear = found.model
        self._record([found.outcome])
