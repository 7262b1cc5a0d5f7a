"""A support vector classifier on a feature map."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.threads import limit_blas
from mercer._estimators.base import all_or_nothing
from mercer._estimators.classes import (
    AgainstRest,
    ClassWeight,
    find_classes,
    positive_classes,
)
from mercer._estimators.fields import (
    CLASSES,
    Count,
    Fields,
    Figures,
)
from mercer._estimators.low_rank.base import LINEAR, LowRankModel
from mercer._solvers.regression.hinge import (
    HingeSettings,
    HingeSolution,
    LabelledRows,
    one_against_rest,
)
from mercer._solvers.regression.statistics import LinearModel
from mercer._support.arrays import LAZY_FORMAT, MatrixLike, Rows
from mercer._support.parameters import check_flag, check_integer, check_positive
from mercer._support.progress import progress_bar


class LowRankSVC(AgainstRest, LowRankModel):
    """Minimises ½‖θ‖² + C · Σ wᵢ max(0, 1 − yᵢ(ψ(xᵢ)·θ + b))², for each class against the rest.

    It reads the rows a block at a time, in a few passes for each class.

    Parameters
    ----------
    C : the cost of a margin violation. A row's own is C × its weight × its class's weight.
    class_weight : a weight for each label, or "balanced" to give all classes the same total.
    tol : it stops when a step promises to lower the objective by less than this share.
    max_iter : the most Newton steps for each class.

    The other parameters are `LowRankRidge`'s.

    Attributes
    ----------
    classes_, features_ : the labels, and the fitted map.
    coef_, intercept_, objective_ : θ, b and the objective of each function: one for two classes.
    n_iter_ : the most steps that any took.
    """

    _is_flat = False

    _saved: ClassVar[Fields] = {
        **LowRankModel._saved,
        **CLASSES,
        "functions": LINEAR,
        "objective_": Figures("targets"),
        "n_iter_": Count(),
    }

    def __init__(
        self,
        features: Any = None,
        C: float = 1.0,
        class_weight: ClassWeight = None,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.C = C
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y."""
        settings = self._settings()
        rows, y = self._check_examples(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        positives, costs = positive_classes(len(factors)), factors[labels] * weights
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            design = self._fit_map(X, rows, y, weights)
            labelled = LabelledRows(design, labels, positives, costs)
            penalty = design.basis.penalty(design.threads)
            solutions = list(
                one_against_rest(labelled, penalty, settings, design.threads, progress)
            )
        return self._adopt(solutions)

    def _settings(self) -> HingeSettings:
        return HingeSettings(
            alpha=0.5 / check_positive("C", self.C),
            intercept=check_flag("fit_intercept", self.fit_intercept),
            tol=check_positive("tol", self.tol),
            max_iter=check_integer("max_iter", self.max_iter, at_least=1),
        )

    def _check_examples(self, X: MatrixLike, y: ArrayLike) -> tuple[Rows, NDArray[Any]]:
        rows, labels = self._check_training(X, y, form=LAZY_FORMAT)
        return rows, labels

    def _adopt(self, solutions: Sequence[HingeSolution]) -> Self:
        self._functions = LinearModel(
            *map(np.hstack, zip(*(each.model for each in solutions), strict=True))
        )
        self.objective_ = self.C * np.array([each.objective for each in solutions])
        self.n_iter_ = max(each.n_iter for each in solutions)
        if not all(each.converged for each in solutions):
            warnings.warn(
                f"Newton's method stopped after {self.n_iter_} steps. Raise max_iter, or lower C.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _model(self) -> LinearModel:
        return self._functions
