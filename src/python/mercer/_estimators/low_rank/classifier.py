"""The fit that the classifiers on a feature map share. They differ in their loss."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike, NDArray

from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import ClassWeight, find_classes, positive_classes
from mercer._estimators.fields import CLASSES, CONVERGED, Count, Fields
from mercer._estimators.low_rank.base import LINEAR, LowRankModel
from mercer._estimators.newton import NewtonClassifier
from mercer._solvers.newton.examples import Examples, LabelledRows, Signs
from mercer._solvers.newton.loop import NewtonSettings
from mercer._support.arrays import LAZY_FORMAT, MatrixLike, Rows
from mercer._support.progress import Progress, progress_bar


@dataclass(eq=False, repr=False)
class LowRankClassifier(NewtonClassifier, LowRankModel):
    """A classifier on a feature map, whose `_solve` reads rows in memory or on a cluster."""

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
        "n_iter_": Count(),
        **CONVERGED,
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
        signs = Signs(labels, positive_classes(len(factors)))
        design = self._fit_map(X, rows, y, weights)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            examples = LabelledRows(design, signs, factors[labels] * weights)
            self._solve(examples, settings, progress)
        return self

    def _check_examples(self, X: MatrixLike, y: ArrayLike) -> tuple[Rows, NDArray[Any]]:
        rows, labels = self._check_training(X, y, form=LAZY_FORMAT)
        return rows, labels

    def _solve(self, examples: Examples, settings: NewtonSettings, progress: Progress) -> None:
        raise NotImplementedError
