"""Cross-validated choice of an SVM's parameters."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._arrays import Floats, MatrixLike, check_weights
from mercer._base import all_or_nothing
from mercer._estimators import grids
from mercer._estimators.folds import weighted_folds
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.fold_scorer import report_failure
from mercer._estimators.svm.one_vs_one import ClassifierOptions
from mercer._estimators.svm.options import SolverOptions
from mercer._estimators.svm.regressors import SVR
from mercer._estimators.svm.training import Training
from mercer._estimators.svm.trials import Trials
from mercer._parameters import check_positive, check_real
from mercer._progress import part_of, progress_bar
from mercer._solvers.dual import DualProblem
from mercer.kernels import Kernel

_REFIT_SHARE = 0.05


@dataclass(kw_only=True, eq=False, repr=False)
class _Search(SolverOptions):
    Cs: int | ArrayLike = 7
    gammas: int | ArrayLike = 7
    cv: Any = None
    scoring: Any = None
    fit_intercept: bool = True

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every point of the grid, and fit the best on all rows.

        The weights count in the scores too. `groups` goes to the splitter.
        """
        rows, y = self._check_training(X, y)
        settings = self._settings(len(y))
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or one scorer; got {self.scoring!r}.")
        machine = self._machine()._with_input_of(self)
        training = machine._prepare(rows, y, sample_weight)
        self.scorer_ = check_scoring(machine, self.scoring)
        problems = machine._problems(training)
        kernels, grid = self._grid(machine, training, problems[0])
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        # Splitters and scorers may ask for columns by name.
        table = X if hasattr(X, "iloc") else rows
        weights = check_weights(sample_weight, len(y))
        folds = weighted_folds(splitter, table, y, groups, weights)
        trials = Trials(
            self._machine(),
            self.scoring,
            table,
            y,
            None if sample_weight is None else weights,
            kernels,
            grid,
            folds,
            settings,
        )

        with progress_bar(type(self).__name__, self.verbose) as progress:
            searching = part_of(progress, 0, 1 - _REFIT_SHARE)
            scores, stopped, failure = trials.run(machine, training, problems, searching)
            self._warn_if_stopped(stopped, "A fit within the search")
            report_failure(failure, scores)
            self.n_splits_ = len(folds)
            self.cv_results_ = grids.tabulate(grid, scores.reshape(-1, len(folds)))
            self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
            self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
            self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
            best = self._machine()._with_input_of(self).set_params(**self.best_params_)
            if self.max_time is not None:
                best.max_time = max(settings.seconds, 1e-9)
            best._fit(rows, y, sample_weight)
            self.best_estimator_ = best.set_params(max_time=self.max_time)
        self.n_iter_ = self.best_estimator_.n_iter_
        grids.warn_if_on_edge(grid, self.cv_results_)
        return self

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The prediction of `best_estimator_`."""
        predictions: NDArray[Any] = self._best().predict(X)
        return predictions

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _machine(self) -> Any:
        """An unfitted machine with the arguments that it shares with the search."""
        machine = SVC() if is_classifier(self) else SVR()
        shared = machine.get_params(deep=False).keys() & self.get_params(deep=False).keys()
        return machine.set_params(**{name: getattr(self, name) for name in shared - {"verbose"}})

    def _grid(
        self, machine: SupportVectorMachine, training: Training, problem: DualProblem
    ) -> tuple[list[Kernel], grids.Grid]:
        """The kernel for each gamma, and the values of each parameter."""
        kernel, gammas = grids.gamma_axis(machine, self.gammas, training.sample)

        def cost_range() -> tuple[float, float]:
            unit = self._target_unit(training)
            if not gammas:
                unit /= grids.kernel_spread(training.matrix(kernel, problem).gram, training.sample)
            return unit / 4, unit * 1024

        grid = {"C": grids.axis("Cs", self.Cs, cost_range, partial(check_positive, "C"))}
        grid |= self._other_axes(training)
        if not gammas:
            return [kernel], grid
        grid["gamma" if isinstance(self.kernel, str) else "kernel__gamma"] = gammas
        return [kernel.with_params(gamma=gamma) for gamma in gammas], grid

    def _target_unit(self, training: Training) -> float:
        return 1.0

    def _other_axes(self, training: Training) -> dict[str, list[float]]:
        return {}


@dataclass(kw_only=True, eq=False, repr=False)
class SVCCV(ClassifierMixin, ClassifierOptions, _Search):
    """An `SVC` whose C and gamma are chosen by cross-validation.

    Parameters
    ----------
    Cs, gammas : the values to try; or a count, for that many over a range that suits the data.
        `gammas` may hold "scale" and "median". A kernel object keeps its own gamma, unless
        `gammas` has values.
    cv : a number of folds (5 by default), a scikit-learn splitter, or a list of splits.
    scoring : the name of a score, or a scorer. Accuracy by default.

    The other parameters are `SVC`'s. "scale", "median" and "balanced" are resolved once, on all
    rows. It warns if the best point is on the edge of the grid.

    Attributes
    ----------
    best_estimator_ : the best `SVC`, fitted on all rows. It makes the predictions.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, scorer_ : as in `GridSearchCV`.
    """

    @property
    def classes_(self) -> NDArray[Any]:
        classes: NDArray[Any] = self._best().classes_
        return classes

    def decision_function(self, X: MatrixLike) -> Floats:
        """The decision function of `best_estimator_`."""
        scores: Floats = self._best().decision_function(X)
        return scores

    @available_if(ClassifierOptions._has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """The probabilities of `best_estimator_`."""
        probabilities: Floats = self._best().predict_proba(X)
        return probabilities

    @available_if(ClassifierOptions._has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """The logarithm of `predict_proba`."""
        logarithms: Floats = self._best().predict_log_proba(X)
        return logarithms


@dataclass(kw_only=True, eq=False, repr=False)
class SVRCV(RegressorMixin, _Search):
    """An `SVR` whose C, gamma and epsilon are chosen by cross-validation.

    `epsilons` is the values to try, or a count. The ranges of C and epsilon follow the targets'
    standard deviation. The score is R² by default, and all else is as in `SVCCV`.
    """

    epsilons: int | ArrayLike = 3

    def _target_unit(self, training: Training) -> float:
        return training.target_deviation

    def _other_axes(self, training: Training) -> dict[str, list[float]]:
        unit, check = self._target_unit(training), partial(check_real, "epsilon", at_least=0)
        return {
            "epsilon": grids.axis("epsilons", self.epsilons, lambda: (unit / 50, unit / 2), check)
        }
