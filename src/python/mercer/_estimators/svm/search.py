"""Cross-validated choice of an SVM's parameters."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._engine.scales import robust_deviation, tempered
from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import all_or_nothing
from mercer._estimators.fields import (
    INPUTS,
    NUMBER,
    TABLE,
    AnyOf,
    Count,
    Fields,
    Integers,
    Part,
    Rebuilt,
)
from mercer._estimators.search import grids
from mercer._estimators.search.adaptive_grid import AdaptiveGrid, Point
from mercer._estimators.search.folds import Splitting, without
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.fold_scorer import report_failure
from mercer._estimators.svm.one_vs_one import ClassifierOptions
from mercer._estimators.svm.options import SolverOptions
from mercer._estimators.svm.regressors import SVR
from mercer._estimators.svm.schedule import Schedule
from mercer._estimators.svm.training import Training
from mercer._estimators.svm.trials import Trials
from mercer._support.arrays import Floats, MatrixLike, check_weights, is_frame
from mercer._support.parameters import check_positive, check_real
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample
from mercer.kernels._named import gamma_for

# The range of C, and the values that are tried for another scale of the data, in its unit.
_LOWEST_COST, _HIGHEST_COST = 1 / 4, 1024
_PROBED_COSTS = (1, 16)
# While gamma is tuned, a kernel's variance in this range needs no other range of C.
_USUAL_VARIANCES = (1e-3, 1e2)


@dataclass(kw_only=True, eq=False, repr=False)
class _Search(Splitting, SolverOptions):
    Cs: int | ArrayLike = 7
    gammas: int | ArrayLike = 7
    cv: Any = None
    scoring: Any = None
    fit_intercept: bool = True

    @all_or_nothing
    def fit(
        self,
        /,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score the points of the grid, and fit the best on all rows.

        The weights count in the scores too. `groups`, and routed metadata, go to the splitter.
        """
        arguments = self._split_arguments(sample_weight, groups, params)
        rows, y = self._check_training(X, y)
        settings = self._settings(len(y))
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or one scorer; got {self.scoring!r}.")
        machine = self._machine()._with_input_of(self)
        training = machine._prepare(rows, y, sample_weight)
        self.scorer_ = check_scoring(machine, self.scoring)
        # Splitters and scorers may ask for columns by name.
        table = X if is_frame(X) else rows
        weights = check_weights(sample_weight, len(y))

        def refit(point: Point, seconds: float) -> SupportVectorMachine:
            model = self._machine()._with_input_of(self)
            model.set_params(**dict(zip(found.axes, point, strict=True)))
            model.max_time = None if self.max_time is None else max(seconds, 1e-9)
            fitted: SupportVectorMachine = model._fit(rows, y, sample_weight)
            fitted.max_time = self.max_time
            return fitted

        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            kernel, found, probes = self._plan(machine, training)
            size = math.prod(map(len, found.grid.values()))
            folds = self._folds(table, y, weights, arguments, size)
            scored = None if sample_weight is None else weights
            if found.axes["C"].is_automatic and not is_classifier(self):
                # An error has no limit, so that one far or heavy row could decide the choice.
                sample = Sample(rows, np.flatnonzero(weights), weights[weights > 0])
                far = grids.far_rows(kernel, sample, thread_count(self.n_jobs))
                folds = without(folds, sample.rows[far], weights)
                scored = None if scored is None else grids.scoring_weights(scored)
            trials = Trials(
                self._machine(),
                self.scoring,
                table,
                y,
                weights,
                scored,
                [kernel],
                {},
                folds,
                settings,
                (),
            )
            schedule = Schedule(trials, machine, training, found, probes, refit, progress)
            if self.max_time is None:
                best, self.best_estimator_ = schedule.run()
            else:
                best, self.best_estimator_ = schedule.run_in_time(
                    self._start(found, probes, kernel, training)
                )
        if not schedule.is_cut_short:
            report_failure(schedule.failure, np.array(list(found.scores.values())))
            found.require_a_score()
            found.warn_if_on_edge()
        self.n_splits_ = len(folds)
        self.cv_results_ = found.results()
        self.best_params_ = dict(zip(found.axes, best, strict=True))
        self.best_index_ = self.cv_results_["params"].index(self.best_params_)
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_iter_ = self.best_estimator_.n_iter_
        return self

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The prediction of `best_estimator_`."""
        predictions: NDArray[Any] = self._best().predict(X)
        return predictions

    @property
    def coef_(self) -> Any:
        """The weights of `best_estimator_`; for the linear kernel only."""
        return self._best().coef_

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _machine(self) -> Any:
        """An unfitted machine with the arguments that it shares with the search."""
        machine = SVC() if is_classifier(self) else SVR()
        shared = machine.get_params(deep=False).keys() & self.get_params(deep=False).keys()
        return machine.set_params(**{name: getattr(self, name) for name in shared - {"verbose"}})

    def _plan(
        self, machine: SupportVectorMachine, training: Training
    ) -> tuple[Kernel, AdaptiveGrid, list[Point]]:
        """Return the kernel at the middle gamma, the axes, and points far outside the grid."""
        kernel, gammas = grids.gamma_axis(machine, self.gammas, training.sample)
        axes = self._other_axes(training)
        if gammas:
            axes["gamma" if isinstance(self.kernel, str) else "kernel__gamma"] = gammas
            kernel = kernel.with_params(gamma=gammas.middle)
        probed: list[float] = []

        def cost_range() -> list[float]:
            unit, *others = self._cost_units(kernel, training, is_tuned=gammas is not None)
            probed.extend(other * cost for other in others for cost in _PROBED_COSTS)
            return [unit * _LOWEST_COST, unit * _HIGHEST_COST, *probed]

        Cs = axes["C"] = grids.axis("Cs", self.Cs, cost_range, partial(check_positive, "C"))
        found = AdaptiveGrid(axes)
        _, *middle = (axis.middle for axis in found.axes.values())
        outside = sorted({Cs.nearest(cost) for cost in probed} - set(Cs.values))
        probes = [(cost, *middle) for cost in outside]
        if gammas and kernel._gamma_metric and len(gammas.values) > 1:
            # A wide kernel is nearly linear, and so sees narrow columns beside a broad one.
            widest = min(gammas.values)
            ratio = gammas.middle / widest
            high = [cost for cost in outside if cost > max(Cs.values)]
            probes += [(Cs.nearest(cost * ratio), *middle[:-1], widest) for cost in high]
            if high and gammas.is_automatic:
                # At such a cost, even that kernel may swing wildly along the broad column.
                wider = gammas.nearest(widest / ratio)
                probes.append((Cs.nearest(high[0] * ratio), *middle[:-1], wider))
        return kernel, found, probes

    def _cost_units(self, kernel: Kernel, training: Training, *, is_tuned: bool) -> list[float]:
        """Return the unit of C for the data as a whole, and then for its other scales."""
        usual, heavy = grids.weight_levels(training.merged.weights)
        # Class weights keep their effect on each other: only their mean moves the range.
        of_classes = training.bounds(1).sum() / training.merged.weights.sum()
        unit = self._target_unit(training) / (usual * of_classes)
        if not (is_tuned and kernel._gamma_metric):
            variance = grids.kernel_variance(kernel, training.sample)
            is_usual = is_tuned and _USUAL_VARIANCES[0] < variance < _USUAL_VARIANCES[1]
            unit /= 1 if is_usual else variance
        ratios = [usual / heavy]
        if not self._has_kernel("precomputed"):
            ratios += grids.variance_ratios(training.sample)
        is_far = [max(ratio, 1 / ratio) > grids.SAME_SCALE for ratio in ratios]
        return [unit, *(unit * ratio for ratio, far in zip(ratios, is_far, strict=True) if far)]

    def _start(
        self, found: AdaptiveGrid, probes: list[Point], kernel: Kernel, training: Training
    ) -> Point:
        """Return the untuned machine's point, or else one of the grid that suits the data."""
        unit, values = self._target_unit(training), []
        for at, (name, axis) in enumerate(found.axes.items()):
            if name == "C":
                untuned, fitting = 1.0, min(axis.values) / _LOWEST_COST if axis.is_automatic else 1
            elif name == "epsilon":
                untuned, fitting = 0.1, unit / 10
            else:
                untuned = fitting = gamma_for(kernel, "scale", training.sample)
            low, high = min(axis.values), max(axis.values)
            planned = [low, high, *(probe[at] for probe in probes)]
            is_within = axis.is_automatic and low < high and min(planned) <= untuned <= max(planned)
            values.append(untuned if is_within else min(max(axis.nearest(fitting), low), high))
        return tuple(values)

    def _target_unit(self, training: Training) -> float:
        return 1.0

    def _other_axes(self, training: Training) -> dict[str, grids.Axis]:
        return {}


def _search(machine: type) -> Fields:
    return {
        **INPUTS,
        "best_estimator_": Part(machine),
        "best_params_": TABLE,
        "best_score_": NUMBER,
        "best_index_": Count(),
        "cv_results_": TABLE,
        "n_splits_": Count(),
        "n_iter_": AnyOf(Integers("pairs"), Count()),
        "scorer_": Rebuilt(lambda search: check_scoring(search._machine(), search.scoring)),
    }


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
    max_time : seconds for the search and the final fit. It tries as many points as can converge in
        that time, and starts from the untuned machine.

    The other parameters are `SVC`'s. "scale", "median" and "balanced" are resolved once, on all
    rows. It goes past the edge of a range while that helps, and warns at the edge of a list.

    Attributes
    ----------
    best_estimator_ : the best `SVC`, fitted on all rows. It makes the predictions.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, scorer_ : as in `GridSearchCV`.
    """

    _saved: ClassVar[Fields] = _search(SVC)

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

    _saved: ClassVar[Fields] = _search(SVR)

    def _target_unit(self, training: Training) -> float:
        weights = tempered(training.merged.weights, grids.SAME_SCALE)
        return float(robust_deviation(training.targets[training.merged.rows], weights)) or 1.0

    def _other_axes(self, training: Training) -> dict[str, grids.Axis]:
        unit, check = self._target_unit(training), partial(check_real, "epsilon", at_least=0)
        return {
            "epsilon": grids.axis("epsilons", self.epsilons, lambda: (unit / 50, unit / 2), check)
        }
