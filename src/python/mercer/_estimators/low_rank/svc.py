"""A support vector classifier on a feature map."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import AgainstRest, ClassWeight, find_classes, positive_classes
from mercer._estimators.fields import CLASSES, Count, Fields, Figures
from mercer._estimators.low_rank.base import LINEAR, LowRankModel
from mercer._solvers.regression import hinge
from mercer._solvers.regression.outliers import LinearModel
from mercer._support.arrays import LAZY_FORMAT, MatrixLike, Rows
from mercer._support.parameters import Message, check_flag, check_integer, check_positive
from mercer._support.progress import Progress, progress_bar


@dataclass(eq=False, repr=False)
class LowRankSVC(AgainstRest, LowRankModel):
    """A support vector classifier on a feature map ψ.

    For each class against the rest, it minimises ½‖θ‖² + C · Σ wᵢ max(0, 1 − yᵢ(ψ(xᵢ)·θ + b))². It
    reads the rows a block at a time, in a few passes for each class.

    Parameters
    ----------
    features : transformer, default=None
        The feature map ψ. A clone of it is fitted, unless it is a `FrozenEstimator`. `None` means
        up to 1,000 uniform landmarks of an RBF kernel with gamma="scale".
    C : float, default=1.0
        The cost of a margin violation. A row's own cost is C × its weight × its class's weight.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    fit_intercept : bool, default=True
        Whether there is a constant term b. It is not penalised.
    tol : float, default=1e-8
        The fit stops when a step would lower the objective by less than this share.
    max_iter : int, default=200
        The most Newton steps for each class.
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
    objective_ : ndarray of shape (n_functions,)
        The final objective of each function.
    n_iter_ : int
        The most steps that any function took.
    """

    _is_flat = False

    features: Any = None
    C: float = 1.0
    class_weight: ClassWeight = None
    _: KW_ONLY
    fit_intercept: bool = True
    tol: float = 1e-8
    max_iter: int = 200
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[Fields] = {
        **LowRankModel._saved,
        **CLASSES,
        "functions": LINEAR.at("_linear"),
        "objective_": Figures("targets"),
        "n_iter_": Count(),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the map, and then the labels y.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        settings = self._settings()
        rows, y = self._check_examples(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        signs = hinge.Signs(labels, positive_classes(len(factors)))
        with progress_bar(type(self).__name__, self.verbose) as progress:
            design = self._fit_map(X, rows, y, weights)
            examples = hinge.LabelledRows(design, signs, factors[labels] * weights)
            self._solve(examples, settings, progress)
        return self

    def _settings(self) -> hinge.HingeSettings:
        return hinge.HingeSettings(
            alpha=0.5 / check_positive("C", self.C),
            intercept=check_flag("fit_intercept", self.fit_intercept),
            tol=check_positive("tol", self.tol),
            max_iter=check_integer("max_iter", self.max_iter, at_least=1),
        )

    def _check_examples(self, X: MatrixLike, y: ArrayLike) -> tuple[Rows, NDArray[Any]]:
        rows, labels = self._check_training(X, y, form=LAZY_FORMAT)
        return rows, labels

    def _solve(
        self, examples: hinge.Examples, settings: hinge.HingeSettings, progress: Progress
    ) -> None:
        threads = self._threads()
        penalty = self._basis.penalty(threads)
        solutions = list(hinge.one_against_rest(examples, penalty, settings, threads, progress))
        self._linear = LinearModel.joined(*(each.model for each in solutions))
        self.objective_ = self.C * np.array([each.objective for each in solutions])
        self.n_iter_ = max(each.n_iter for each in solutions)
        if not all(each.converged for each in solutions):
            problem = f"Newton's method stopped after {self.n_iter_} steps."
            message = Message(problem, max_iter="raise {}", C="lower {}")
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
