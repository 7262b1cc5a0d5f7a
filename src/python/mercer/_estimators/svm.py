"""What the support vector machines share: solving their duals, and their fitted function."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mercer._arrays import Floats, Indices, MatrixLike, Rows, as_dense, native_input, read_only
from mercer._base import Derived, KernelEstimator
from mercer._expansion import Expansion, Groups
from mercer._native import core
from mercer._parameters import check_choice, check_flag, check_integer, check_positive
from mercer._solvers.copies import MergedRows
from mercer._solvers.dual import DualProblem, DualSolution, SolverSettings, solve_duals
from mercer._sources import Leaf, ProgramSource
from mercer._threads import limit_blas, thread_count
from mercer.kernels import Linear
from mercer.kernels._gamma import Sample

_MAX_STEPS = int(np.iinfo(np.int32).max)  # n_iter_ is int32, as in scikit-learn
_PRECISIONS = ("auto", "float32", "float64")
_CENTRED_LINEAR = Leaf("centred_dot", "power")

_REMEDIES = {
    "step_limit": "it ran out of steps. Scale the features, lower C, or raise max_iter",
    "time_limit": "it ran out of time. Raise max_time",
    "rounding": "rounding errors hide any further progress. Scale the features, or raise tol",
}


class Solved(NamedTuple):
    solutions: list[DualSolution]
    origin: Floats | None  # where the intercepts hold, if not at zero


class SupportVectorMachine(KernelEstimator):
    C: float
    tol: float
    cache_size: float
    shrinking: bool
    max_iter: int
    max_time: float | None
    precision: str
    fit_intercept: bool
    verbose: bool | int
    n_jobs: int | None
    n_support_: NDArray[np.int32]

    @property
    def coef_(self) -> Rows:
        """The weight of each feature in each decision function; for the linear kernel only."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return self._expansion().weights

    def _settings(self, row_count: int) -> SolverSettings:
        """Checks the arguments, and starts the clock."""
        check_positive("C", self.C)
        check_flag("fit_intercept", self.fit_intercept)
        max_steps = check_integer("max_iter", self.max_iter, at_least=-1)
        if max_steps == -1:  # far beyond what a sound problem needs, but not for ever
            max_steps = max(10_000_000, 20_000 * row_count)
        seconds = math.inf if self.max_time is None else check_positive("max_time", self.max_time)
        return SolverSettings(
            tolerance=check_positive("tol", self.tol),
            max_steps=min(max_steps, _MAX_STEPS),
            cache_bytes=int(min(check_positive("cache_size", self.cache_size) * 1e6, 2**62)),
            deadline=time.monotonic() + seconds,
            precision=check_choice("precision", self.precision, _PRECISIONS),
            shrinking=check_flag("shrinking", self.shrinking),
        )

    def _merge(self, X: Rows, targets: Floats, weights: Floats) -> MergedRows:
        # Looking for copies would read all of a precomputed matrix, which a fit seldom has to.
        features = None if self._has_kernel("precomputed") else X
        return MergedRows(features, targets, weights, thread_count(self.n_jobs))

    def _solve(
        self, X: Rows, merged: MergedRows, problems: Sequence[DualProblem], settings: SolverSettings
    ) -> Solved:
        """Solves problems that are posed on the merged rows, and records how that went."""
        self._kernel = self._resolve_kernel(Sample(X, merged.rows, merged.weights))
        if isinstance(self._kernel, Linear) and self.fit_intercept:
            # With Σβ = 0 a shift changes only the intercept, and far from the origin x·z would
            # spend its digits on the shift.
            points = core.Points(native_input(X), merged.rows, None)
            gram, origin = ProgramSource([_CENTRED_LINEAR]).of_points(points), points.centre()
        else:
            gram, origin = self._kernel._source().square(X, merged.rows), None
        label = type(self).__name__ if self.verbose else None
        threads = thread_count(self.n_jobs)
        solutions = solve_duals(gram, problems, settings, threads, progress_label=label)

        self.objective_ = np.array([solution.objective for solution in solutions])
        self.kkt_gap_ = np.array([solution.gap for solution in solutions])
        self.fit_status_ = int(self.kkt_gap_.max() > settings.tolerance)
        if self.fit_status_:
            worst = solutions[self.kkt_gap_.argmax()]
            warnings.warn(
                f"The solver stopped after {worst.steps:,} steps at a KKT gap of {worst.gap:.3g}, "
                f"above tol={self.tol:g}: {_REMEDIES[worst.stop]}.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return Solved(solutions, origin)

    def _keep_model(self, X: Rows, support: Indices, dual_coef: Floats, solved: Solved) -> None:
        self.shape_fit_ = X.shape
        self.support_ = read_only(support.astype(np.int32))
        self.support_vectors_ = read_only(self._kernel._source().centres(X, support))
        self.dual_coef_ = read_only(type(X)(dual_coef) if sparse.issparse(X) else dual_coef)
        self.intercept_ = np.array([solution.intercept for solution in solved.solutions])
        self._packed: Derived[Expansion] = Derived()
        if solved.origin is not None:
            self.intercept_ = self.intercept_ - self.coef_ @ solved.origin
        read_only(self.intercept_)

    def _groups(self) -> Groups | None:
        return None

    def _expansion(self) -> Expansion:
        def make() -> Expansion:
            centres, coef = self.support_vectors_, as_dense(self.dual_coef_).T
            return Expansion(
                self._kernel, centres, self.support_, coef, self.intercept_, self._groups()
            )

        state = (self.support_vectors_, self.support_, self.dual_coef_, self.intercept_)
        return self._packed.get((*state, self.n_support_), make)

    def _map_decisions(self, X: MatrixLike, convert: Callable[[Floats], Rows]) -> Rows:
        """Joins what `convert` makes of the decision values of each batch of rows."""
        X = self._check_queries(X)
        precision = check_choice("precision", self.precision, _PRECISIONS)
        float32_error = math.inf if precision == "float32" else 0
        if precision == "auto" and X.dtype == np.float32:
            float32_error = self.tol / 10  # the model itself is only settled to tol
        with limit_blas(self.n_jobs):
            decisions = self._expansion().in_batches(X, thread_count(self.n_jobs), float32_error)
            return np.concatenate([convert(batch) for batch in decisions])
