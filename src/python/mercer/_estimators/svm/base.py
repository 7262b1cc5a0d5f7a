"""What the support vector machines share: the course of a fit, and the fitted function.

A machine says how it reads its targets (`_prepare`) and which dual problems they pose
(`_problems`). The problems are posed on the merged rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from mercer._engine.dual import DualProblem, DualSolution, SolverSettings, Stage, solve_duals
from mercer._engine.duplicates import MergedRows
from mercer._engine.threads import thread_count
from mercer._estimators.centring import kernel_around, linear_terms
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
from mercer._estimators.svm.imported import Importable, kernel_values, widened
from mercer._estimators.svm.options import PRECISIONS, SolverOptions
from mercer._estimators.svm.training import EarlierFit, Matrix, Training
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    as_dense,
    check_rows,
    is_single,
    read_only,
)
from mercer._support.derived import Derived
from mercer._support.parameters import check_choice, check_flag
from mercer._support.progress import progress_bar
from mercer.kernels import Linear

_MAX_ROWS = 2**31 - 1  # support_ is int32, as in scikit-learn
_ROUNDOFF = float(np.finfo(np.float64).eps) / 2

# The gap is that of the worst row. At this many times the scores, no row can be trusted.
_SWAMPED = 1e3


def check_cost(C: object) -> float:
    if not isinstance(C, Real) or not float(C) > 0:
        raise ValueError(f"C must be a number above 0, or inf for a hard margin; got {C!r}.")
    return float(C)


def _pairs(sizes: Sizes) -> int:
    return math.comb(sizes.get("classes", 2), 2)


@dataclass(kw_only=True, eq=False, repr=False)
class SupportVectorMachine(Importable, SolverOptions):
    gamma: float | str = "scale"
    warm_start: bool = False

    _UNBOUNDED = "The problem has no solution."

    _saved: ClassVar[Fields] = {
        **KERNEL,
        "shape_fit_": Instance(tuple),
        "support_": Integers("rows", below="stored rows"),
        "support_vectors_": Centres("rows"),
        "n_support_": Integers(lambda sizes: sizes.get("classes", 1), total="rows"),
        "dual_coef_": Reals(lambda sizes: sizes.get("classes", 2) - 1, "rows", may_be_sparse=True),
        "intercept_": Reals(_pairs),
        "objective_": Figures(_pairs),
        "kkt_gap_": Figures(_pairs),
        "fit_status_": Count(),
        "n_iter_": AnyOf(Integers(_pairs), Count()),
        "fitted_cost": NUMBER,
        "fitted_units": Figures(_pairs),
        "tolerance": NUMBER,
        "takes_any_width": Sometimes(FLAG),
        "calibration": Sometimes(Reals("marks")),
        "origin": Sometimes(Reals(1, "features", may_be_sparse=True)),
    }

    @property
    def coef_(self) -> Rows:
        """The weight of each feature in each decision function; for the linear kernel only."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return self._expansion().weights

    def _prepare(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> Training:
        raise NotImplementedError

    def _problems(self, training: Training) -> list[DualProblem]:
        raise NotImplementedError

    def _cost(self) -> float:
        """What multiplies the weights to give the bounds."""
        return check_cost(getattr(self, "C", 1.0))

    def _cells(self, training: Training, problems: Sequence[DualProblem]) -> Indices:
        """Where each variable of each problem goes in the merged rows' flattened `dual_coef_`."""
        return problems[0].rows

    def _class_names(self) -> list[Any]:
        return []

    def _allowed_gap(self, training: Training) -> float:
        return self.tol

    def _score_size(self, training: Training, solution: DualSolution) -> float:
        """The size of a typical value of the fitted function, in the gap's unit."""
        return solution.gap_unit

    def _course(self, training: Training) -> list[Stage]:
        return [Stage(self._allowed_gap(training))]

    def _units(self, solutions: Sequence[DualSolution]) -> Floats:
        """What each problem's solution is divided by, to give the model."""
        return np.ones(len(solutions))

    def _intercept(self, solution: DualSolution) -> float:
        return solution.intercept

    def _calibrate(
        self,
        training: Training,
        problems: Sequence[DualProblem],
        stages: Sequence[Stage],
        solutions: Sequence[Sequence[DualSolution]],
    ) -> None:
        """Uses the stages of the course after the first."""

    def _fit(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> Self:
        earlier = self._earlier_model() if check_flag("warm_start", self.warm_start) else None
        training = self._prepare(X, y, sample_weight)
        settings = self._settings(len(training.weights))
        problems = self._problems(training)
        cells = self._cells(training, problems)
        matrix = training.matrix(
            self._resolve_kernel(training.sample), problems[0], thread_count(self.n_jobs)
        )
        course = self._course(training)
        attempts = [problems]
        if earlier is not None and earlier.classes == self._class_names():
            attempts.insert(0, earlier.start(problems, training, cells, self._cost()))
        for attempt in attempts:  # a start that is far too large also looks unbounded
            solutions, *later_stages = self._solve(matrix, attempt, course, settings)
            if all(solution.stop != "unbounded" for solution in solutions):
                break
        else:
            raise ValueError(self._UNBOUNDED)
        for each in solutions:
            if each.stop == "rounding" and each.gap > _SWAMPED * self._score_size(training, each):
                raise ValueError(
                    f"The kernel's values are too large for float64: their rounding errors leave a "
                    f"KKT gap of {each.gap:.3g}, which swamps the model. Centre and scale the "
                    "features, and look for wild values."
                )
        self._adopt(training, training.weights, matrix, cells, solutions)
        if self.fit_status_:
            gaps = zip(solutions, self.kkt_gap_, strict=True)
            self._warn_if_stopped([each._replace(gap=gap) for each, gap in gaps], "The solver")
        if later_stages:
            self._calibrate(training, problems, course[1:], later_stages)
        return self

    def _training(
        self, X: Rows, labels: Indices, targets: Floats, weights: Floats, class_weights: Floats
    ) -> Training:
        if len(weights) > _MAX_ROWS:
            raise ValueError(f"X has {len(weights):,} rows, but an SVM takes up to {_MAX_ROWS:,}.")
        # Looking for copies would read all of a precomputed matrix, which a fit seldom has to.
        features = None if self._has_kernel("precomputed") else X
        merged = MergedRows(features, targets, weights, thread_count(self.n_jobs))
        return Training(X, labels, targets, weights, class_weights, merged)

    def _unlabelled(self, X: Rows, targets: Floats, weights: Floats) -> Training:
        return self._training(X, np.zeros(len(weights), np.int64), targets, weights, np.ones(1))

    def _solve(
        self,
        matrix: Matrix,
        problems: Sequence[DualProblem],
        course: Sequence[Stage],
        settings: SolverSettings,
    ) -> list[list[DualSolution]]:
        with progress_bar(type(self).__name__, self.verbose) as progress:
            return solve_duals([matrix.gram], problems, [course], settings, progress)[0]

    def _adopt(
        self,
        training: Training,
        weights: Floats,
        matrix: Matrix,
        cells: Indices,
        solutions: Sequence[DualSolution],
    ) -> None:
        """Becomes the model of these solutions. `weights` are zero for rows that were held out."""
        X, labels, classes = training.X, training.labels, len(training.class_weights)
        shape = (max(classes - 1, 1), len(training.merged.rows))
        values = np.concatenate([solution.values for solution in solutions])
        coef: Rows = np.bincount(cells, values, math.prod(shape)).reshape(shape)
        self._fitted_cost = self._cost()
        bounds = training.class_weights[labels] * weights
        bounds[bounds > 0] *= self._fitted_cost
        support, coef = training.merged.spread(coef, bounds)
        order = np.lexsort((support, labels[support]))

        self._forget_extras()
        self._kernel, units = matrix.kernel, self._units(solutions)
        self._fitted_units = units
        # How far the model's values are settled.
        self._tolerance = self._allowed_gap(training) * min(solutions[0].gap_unit / units[0], 1)
        self.shape_fit_ = X.shape
        self.n_support_ = read_only(np.bincount(labels[support], None, classes).astype(np.int32))
        self.support_ = read_only(support[order].astype(np.int32))
        self.support_vectors_ = read_only(self._kernel._centres(X, support[order]))
        coef = coef[:, order] / self._by_coefficient(units)
        self.dual_coef_ = read_only(type(X)(coef) if sparse.issparse(X) else coef)
        self.intercept_ = np.array([self._intercept(solution) for solution in solutions]) / units
        self._packed: Derived[Expansion] = Derived()
        if matrix.origin is not None:
            self._leave_origin(matrix.origin)
        read_only(self.intercept_)

        self.objective_ = np.array([solution.objective for solution in solutions]) / units**2
        self.kkt_gap_ = np.array([solution.gap for solution in solutions]) / units
        self.fit_status_ = int(any(solution.stop != "converged" for solution in solutions))
        steps = np.array([solution.steps for solution in solutions], np.int32)
        self.n_iter_ = steps if classes > 1 else int(steps[0])

    def _leave_origin(self, origin: Rows) -> None:
        """Moves the intercepts to zero. A model far from zero still predicts around `origin`."""
        shifts, size = self._shifts(origin)
        self.intercept_ = self.intercept_ + shifts
        if _ROUNDOFF * size * abs(self.dual_coef_).sum(axis=1).max() > self._tolerance / 1e4:
            self._origin = origin

    def _shifts(self, origin: Rows) -> tuple[Floats, float]:
        """Return −w·origin for each problem, without forming w, and k(origin, origin)."""
        if not len(self.support_):
            return np.zeros(len(self.intercept_)), 0.0
        linear = kernel_around(linear_terms(self._kernel) or self._kernel, origin)
        zero = sparse.csr_array(origin.shape)
        at_zero, [size] = (
            linear._between(zero, X, 1).to_array()[0] for X in (self.support_vectors_, zero)
        )
        outputs = np.repeat(self._groups().outputs, self.n_support_, axis=0).T
        terms = as_dense(self.dual_coef_) * at_zero
        return np.asarray(np.bincount(outputs.ravel(), terms.ravel()), np.float64), size

    def _earlier_model(self) -> EarlierFit | None:
        if not hasattr(self, "support_") or math.isnan(self._fitted_cost):  # NaN if imported
            return None
        coef = as_dense(self.dual_coef_) * self._by_coefficient(self._fitted_units)
        return EarlierFit(self.support_, coef, self._fitted_cost, self._class_names())

    def _groups(self) -> Groups:
        return Groups(self.n_support_.astype(np.int64), np.zeros((1, 1), np.int64))

    def _by_coefficient(self, of_problems: Floats) -> Floats:
        """A value for each problem, laid out like `dual_coef_`."""
        return np.repeat(of_problems[self._groups().outputs], self.n_support_, axis=0).T

    def _expansion_on(self, centres: Rows) -> Expansion:
        coef, groups = as_dense(self.dual_coef_).T, self._groups()
        kernel, intercept = kernel_around(self._kernel, self._origin), self.intercept_
        if self._origin is not None:
            intercept = intercept - self._shifts(self._origin)[0]
        return Expansion(kernel, centres, self.support_, coef, intercept, groups)

    def _expansion(self) -> Expansion:
        state = (self.support_vectors_, self.support_, self.dual_coef_, self.intercept_)
        groups = (self.n_support_, vars(self).get("classes_"))
        return self._packed.get(state + groups, lambda: self._expansion_on(self.support_vectors_))

    def _meet(self, X: MatrixLike) -> tuple[Rows, Expansion]:
        """The checked rows, and the fitted function for rows of their width."""
        if not self._takes_any_width:
            return self._check_queries(X), self._expansion()
        X, width = check_rows(X, "X"), self.n_features_in_
        if self._has_kernel("precomputed"):
            X = kernel_values(X, width)
        elif X.shape[1] > width:
            return X, self._expansion_on(widened(self.support_vectors_, X.shape[1]))
        return widened(X, width), self._expansion()

    def _map_decisions(self, X: MatrixLike, convert: Callable[[Floats], Rows]) -> Rows:
        """Joins what `convert` makes of the decision values of each batch of rows."""
        X, expansion = self._meet(X)
        precision = check_choice("precision", self.precision, PRECISIONS)
        float32_error = math.inf if precision == "float32" else 0
        if precision == "auto" and is_single(X):
            float32_error = self._tolerance / 10  # the model itself is only settled that far
        return expansion(X, thread_count(self.n_jobs), float32_error, convert)

    def _decisions(self, X: MatrixLike) -> Floats:
        """Of a machine with one problem."""
        values: Floats = self._map_decisions(X, lambda values: values[:, 0])
        return values
