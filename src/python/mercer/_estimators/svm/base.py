"""The fit and the prediction that all support vector machines share.

An estimator validates its input into a `TrainingSet` and poses its dual problems. `_train` then
builds the Gram, solves, and keeps the support vectors. They make an `Expansion`, which is the
fitted function. A prediction applies a link, such as a vote, to that function's values.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from mercer._engine.dual import DualProblem, DualProblems, DualSolutions, SolverSettings, Stage
from mercer._engine.gram import Gram
from mercer._engine.threads import thread_count
from mercer._estimators.centring import along_origin, kernel_around
from mercer._estimators.expansion import Expansion, Groups
from mercer._estimators.fields import (
    FLAG,
    KERNEL,
    NUMBER,
    AnyOf,
    Centres,
    Count,
    Fields,
    Figures,
    Instance,
    Integers,
    Reals,
    Sizes,
    Sometimes,
)
from mercer._estimators.summary import Facts, convergence
from mercer._estimators.svm.imported import match_widths
from mercer._estimators.svm.one_vs_one import pairs_of_each_class
from mercer._estimators.svm.options import PRECISIONS, SolverOptions
from mercer._estimators.svm.training_set import TrainingSet
from mercer._solvers import dual
from mercer._support.arrays import (
    Floats,
    MatrixLike,
    Rows,
    as_dense,
    is_single,
    is_sparse,
    read_only,
)
from mercer._support.derived import Derived
from mercer._support.parameters import check_choice, check_flag
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel

_ROUNDOFF = float(np.finfo(np.float64).eps) / 2

# The KKT gap is that of the worst row. If it is this many times the typical score, no row's score
# can be trusted.
_MAX_GAP_IN_SCORES = 1e3

# Only some models have these attributes, so each fit clears them. The class holds their defaults.
_OPTIONAL = ("_origin", "_takes_any_width", "_calibration", "_label_order", "_always_votes")


def _pair_count(sizes: Sizes) -> int:
    return math.comb(sizes.get("classes", 2), 2)


@dataclass(kw_only=True, eq=False, repr=False)
class SupportVectorMachine(SolverOptions):
    """The base of every SVM. It solves the dual problems, and keeps and evaluates the model."""

    gamma: float | str = "scale"
    warm_start: bool = False

    _UNBOUNDED_MESSAGE = "The problem has no solution."

    # The kernel is centred on this row, if the training rows are far from zero.
    _origin = None
    # `read_libsvm_model` sets these. `imported.py` explains them.
    _takes_any_width, _calibration = False, None

    _saved: ClassVar[Fields] = {
        **KERNEL,
        "shape_fit_": Instance(tuple),
        "support_": Integers("rows", below="stored rows"),
        "support_vectors_": Centres("rows"),
        "n_support_": Integers(lambda sizes: sizes.get("classes", 1), total="rows"),
        "dual_coef_": Reals(lambda sizes: sizes.get("classes", 2) - 1, "rows", may_be_sparse=True),
        "intercept_": Reals(_pair_count),
        "objective_": Figures(_pair_count),
        "kkt_gap_": Figures(_pair_count),
        "fit_status_": Count(),
        "n_iter_": AnyOf(Integers(_pair_count), Count()),
        "fitted_cost": NUMBER,
        "fitted_units": Figures(_pair_count).at("_margins"),
        "tolerance": NUMBER,
        "takes_any_width": Sometimes(FLAG),
        "calibration": Sometimes(Reals("marks")),
        "origin": Sometimes(Reals(1, "features", may_be_sparse=True)),
    }

    @property
    def coef_(self) -> Rows:
        """The weight of each feature in each decision function, for the linear kernel only."""
        self._require_linear_kernel()
        return self._function().weights

    def _fit_facts(self, unit: float) -> Facts:
        facts = super()._fit_facts(unit)
        if math.isnan(self._fitted_cost):  # A LIBSVM file says nothing of the fit.
            return facts | {"model": type(self).__name__}
        converged = convergence(not self.fit_status_, self.n_iter_)
        return facts | {"rows": f"{self.shape_fit_[0]:,}", "converged": converged}

    def _cost(self) -> float:
        """Return C, which is 1 for an estimator that has none."""
        C = getattr(self, "C", 1.0)
        if not isinstance(C, Real) or not float(C) > 0:
            raise ValueError(f"C must be a number above 0, or inf for a hard margin; got {C!r}.")
        return float(C)

    def _train(
        self, data: TrainingSet, problems: Sequence[DualProblem], folds: Sequence[Stage] = ()
    ) -> list[DualSolutions]:
        """Build the Gram, solve the problems and keep the model. Return the folds' solutions."""
        settings = self._settings(len(data.weights))
        kernel, gram, origin = data.gram(self._resolve_kernel(data.sample), problems[0])
        path = [Stage(data.tolerance(self.tol)), *folds]
        # A warm start that is far too large also looks unbounded, so a cold start follows it.
        for attempt in filter(None, [self._warm_started(data, problems), problems]):
            solutions, *fold_solutions = self._solve(gram, attempt, path, settings)
            if all(solution.stop != "unbounded" for solution in solutions.unconverged()):
                break
        else:
            raise ValueError(self._UNBOUNDED_MESSAGE)
        require_precision(data, solutions, self.tol)
        del gram  # so that the support vectors can take the memory of its copies of the rows
        self._keep(data, data.weights, kernel, origin, problems, solutions)
        if self.fit_status_:
            gaps = zip(solutions, self.kkt_gap_, strict=True)
            self._warn_if_stopped([each._replace(gap=gap) for each, gap in gaps], "The solver")
        return fold_solutions

    def _warm_started(
        self, data: TrainingSet, problems: Sequence[DualProblem]
    ) -> Sequence[DualProblem]:
        """Return the problems with the last fit as their start, or none if that is not wanted.

        Rows are matched by number. The solver makes any start feasible, so no start is wrong.
        """
        if not (check_flag("warm_start", self.warm_start) and hasattr(self, "support_")):
            return []
        is_imported = math.isnan(self._fitted_cost)
        if is_imported or list(getattr(self, "classes_", [])) != list(data.class_names):
            return []
        last = as_dense(self.dual_coef_) * self._margins[self._problem_of_coef()]
        coef, present = np.zeros((len(last), len(data.weights))), self.support_ < len(data.weights)
        coef[:, self.support_[present]] = last[:, present]
        ratio = self._cost() / self._fitted_cost if math.isfinite(self._fitted_cost) else 1
        # The solver decides whether β should grow with C. If β's norm is fixed, it must grow, so it
        # is scaled here.
        if ratio < 1 or problems[0].norm is not None:
            coef *= ratio
        start = data.merged.totals(coef).ravel()[data.cells(problems)]
        batch = DualProblems.of(problems)
        return replace(batch, joined=batch.joined._replace(start=start))

    def _solve(
        self,
        gram: Gram,
        problems: Sequence[DualProblem],
        path: Sequence[Stage],
        settings: SolverSettings,
    ) -> list[DualSolutions]:
        with progress_bar(type(self).__name__, self.verbose) as progress:
            return dual.solve(gram, problems, path, settings, progress)

    def _keep(
        self,
        data: TrainingSet,
        weights: Floats,
        kernel: Kernel,
        origin: Rows | None,
        problems: Sequence[DualProblem],
        solutions: DualSolutions,
    ) -> None:
        """Set the fitted attributes. `weights` are zero for the rows that a fold held out."""
        X, labels, classes = data.X, data.labels, len(data.class_weights)
        for name in _OPTIONAL:
            self.__dict__.pop(name, None)
        self._kernel, self._fitted_cost = kernel, self._cost()
        margins = self._margins = dual.margins(problems, solutions)
        # The model's values are only accurate to this.
        self._tolerance = data.tolerance(self.tol) * min(solutions[0].gap_unit / margins[0], 1)
        self._packed: Derived[Expansion] = Derived()

        # Each merged row's coefficients are shared among its copies.
        shape = (max(classes - 1, 1), len(data.merged.rows))
        values = solutions.values
        coef: Rows = np.bincount(data.cells(problems), values, math.prod(shape)).reshape(shape)
        bounds = data.class_weights[labels] * weights
        bounds[bounds > 0] *= self._fitted_cost
        support, coef = data.merged.spread(coef, bounds)
        order = np.argsort(labels[support] * len(labels) + support)
        support, coef = support[order], coef[:, order]

        self.shape_fit_ = X.shape
        self.n_support_ = read_only(np.bincount(labels[support], None, classes).astype(np.int32))
        self.support_ = read_only(support.astype(np.int32))
        self.support_vectors_ = read_only(self._kernel._centres(X, support))
        if problems[0].gap_unit == "margin":
            coef /= margins[self._problem_of_coef()]
        self.dual_coef_ = read_only(type(X)(coef) if is_sparse(X) else coef)
        intercept = solutions.field("intercept") / margins
        if origin is not None:
            # `intercept_` is for the plain kernel. If that is imprecise, predictions stay centred.
            shifts, size = self._intercept_shifts(origin)
            intercept += shifts
            if _ROUNDOFF * size * abs(coef).sum(axis=1).max() > self._tolerance / 1e4:
                self._origin = origin
        self.intercept_ = read_only(intercept)

        self.objective_ = solutions.field("objective") / margins**2
        self.kkt_gap_ = solutions.field("gap") / margins
        self.fit_status_ = int(bool(solutions.unconverged()))
        steps = solutions.field("steps").astype(np.int64)
        self.n_iter_ = steps.astype(np.int32) if classes > 1 else int(steps[0])

    def _groups(self) -> Groups:
        """Return which problem each class's support vectors serve, in each row of `dual_coef_`."""
        count, ends = len(self.n_support_), self.n_support_.cumsum(dtype=np.int64)
        if count > 1 or hasattr(self, "classes_"):  # an imported classifier may have one class
            return Groups(ends, pairs_of_each_class(count))
        return Groups(ends, np.zeros((1, 1), np.int64))

    def _problem_of_coef(self) -> Rows:
        """Return the number of the problem for each entry of `dual_coef_`."""
        return self._groups().outputs.repeat(self.n_support_, axis=0).T

    def _intercept_shifts(self, origin: Rows) -> tuple[Floats, float]:
        """Return −w·φ(origin) for each problem, without forming w, and also ‖φ(origin)‖²."""
        if not len(self.support_):
            return np.zeros(len(self._margins)), 0.0
        offsets, size = along_origin(self._kernel, origin, self.support_vectors_)
        terms = as_dense(self.dual_coef_) * -offsets
        shifts = np.bincount(self._problem_of_coef().ravel(), terms.ravel())
        return np.asarray(shifts, np.float64), size

    def _function(self) -> Expansion:
        """Return the fitted function, which has an output for each problem."""
        state = self.support_vectors_, self.support_, self.dual_coef_, self.intercept_
        return self._packed.get(
            (*state, self.n_support_), lambda: self._function_on(self.support_vectors_)
        )

    def _function_on(self, centres: Rows) -> Expansion:
        kernel, intercept = kernel_around(self._kernel, self._origin), self.intercept_
        if self._origin is not None:
            intercept = np.array(intercept, np.float64)  # in place, a wrong shape cannot broadcast
            intercept -= self._intercept_shifts(self._origin)[0]
        coef = as_dense(self.dual_coef_).T
        return Expansion(kernel, centres, self.support_, coef, intercept, self._groups())

    def _function_rows(self, X: MatrixLike) -> Rows:
        if self._takes_any_width:
            X = match_widths(X, self._kernel, self.support_vectors_, self.n_features_in_)[0]
        return self._check_queries(X)

    def _predict(self, X: MatrixLike, link: Callable[[Floats], Rows] | None = None) -> Any:
        """Return the link applied to the function's values, or their only column without a link."""
        centres = None
        if self._takes_any_width:
            X, centres = match_widths(X, self._kernel, self.support_vectors_, self.n_features_in_)
        else:
            X = self._check_queries(X)
        function = self._function() if centres is None else self._function_on(centres)
        precision = check_choice("precision", self.precision, PRECISIONS)
        float32_error = math.inf if precision == "float32" else 0
        if precision == "auto" and is_single(X):
            float32_error = self._tolerance / 10  # the model itself is no more accurate
        threads = thread_count(self.n_jobs)
        return function(X, threads, float32_error, link or (lambda values: values[:, 0]))


def require_precision(data: TrainingSet, solutions: DualSolutions, tol: float) -> None:
    """Raise a ValueError if rounding errors are far larger than the function's typical values."""
    for each in (each for each in solutions.unconverged() if each.stop == "rounding"):
        score = max(data.target_deviation, tol) if data.is_regression else each.gap_unit
        if each.gap > _MAX_GAP_IN_SCORES * score:
            raise ValueError(
                f"The kernel's values are too large for float64: their rounding errors leave a "
                f"KKT gap of {each.gap:.3g}, which swamps the model. Centre and scale the "
                "features, and look for wild values."
            )
