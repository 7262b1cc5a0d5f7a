"""Support vector regression."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from mercer._engine.dual import DualProblem, DualSolution
from mercer._estimators.base import all_or_nothing
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.training import Training
from mercer._solvers.dual import nu_regression, regression
from mercer._support.arrays import Floats, MatrixLike, Rows, check_targets, check_weights
from mercer._support.parameters import check_flag, check_fraction, check_positive, check_real


class _Regressor(RegressorMixin, SupportVectorMachine):
    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the targets y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y)
        return self._fit(X, y, sample_weight)

    def predict(self, X: MatrixLike) -> Floats:
        """The fitted function at each row."""
        return self._decisions(X)

    def _allowed_gap(self, training: Training) -> float:
        # The gap has the targets' unit, and small ones would all be within tol of each other.
        # A tol that the caller has already made small enough stays.
        deviation = training.target_deviation
        return min(self.tol, deviation * max(10 * self.tol, 1e-8))

    def _score_size(self, training: Training, solution: DualSolution) -> float:
        return max(training.target_deviation, self.tol)

    def _prepare(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> Training:
        return self._unlabelled(X, check_targets(y), check_weights(sample_weight, len(y)))


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(_Regressor):
    """Support vector regression: an error costs C for each unit by which it exceeds `epsilon`.

    The other parameters and the attributes are those of `SVC`, for a single problem.
    """

    C: float = 1.0
    epsilon: float = 0.1
    fit_intercept: bool = True

    _UNBOUNDED = (
        "C=inf asks for a function within epsilon of every target, but this kernel has none, or "
        "only one too wild to find. Use a finite C, or a larger epsilon."
    )

    def _problems(self, training: Training) -> list[DualProblem]:
        epsilon = check_real("epsilon", self.epsilon, at_least=0)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        targets, bounds = training.targets[training.merged.rows], training.bounds(self._cost())
        return [regression(targets, bounds, epsilon, intercept=intercept)]


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(_Regressor):
    """Support vector regression that finds its own `epsilon`.

    At most a share `nu` of the rows end outside the tube, and at least that share are support
    vectors. The other parameters and the attributes are those of `SVR`.
    """

    nu: float = 0.5
    C: float = 1.0

    def _problems(self, training: Training) -> list[DualProblem]:
        targets = training.targets[training.merged.rows]
        bounds = training.bounds(check_positive("C", self.C))
        return [nu_regression(targets, bounds, check_fraction("nu", self.nu))]
