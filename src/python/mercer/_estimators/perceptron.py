"""The kernel perceptron."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_consistent_length

from mercer._engine.duplicates import MergedRows
from mercer._engine.scales import outlying_rows, typical
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.classes import AgainstRest, find_classes, signs_against_rest
from mercer._estimators.expansion import Expansion
from mercer._estimators.summary import Facts
from mercer._solvers.perceptron import Perceptron, Visits
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    as_dense,
    check_weights,
    is_float_table,
    join_rows,
    read_only,
    require_known_targets,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer._support.parameters import check_flag, check_integer, check_positive, check_real
from mercer._support.progress import progress_bar
from mercer._support.readings import cell_kinds
from mercer._support.warnings import warn
from mercer.kernels._gamma import Sample

# The intercept's step is 1, as in the plain perceptron, while a typical k(x, x) is in this range.
# A linear kernel depends most on the intercept, so its range is narrower.
_MIN_DIAGONAL, _MAX_LINEAR_DIAGONAL, _MAX_DIAGONAL = 0.1, 500, 1e5
# The kernel is centred only if that makes a typical k(x, x) this many times smaller.
_MIN_CENTRING_GAIN = 100
# A kernel that is not linear is slower when centred, so its squared distances must also be below
# this share of k(x, x).
_NEAR = 1e-3


@dataclass(kw_only=True, eq=False, repr=False)
class KernelPerceptron(AgainstRest, KernelEstimator):
    """The perceptron in a kernel's feature space.

    Each class has a function against the rest. After a mistake on a row x, k(x, ·) is added to
    that function or subtracted from it. The model keeps only the rows on which it made a mistake.

    Parameters
    ----------
    kernel : str, Kernel or callable, default="rbf"
        A kernel's name, "precomputed", a kernel object, or a function of two blocks of rows.
    gamma : float or str, default="scale"
        The gamma of a named kernel, as in `SVC`.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    fit_intercept : bool, default=True
        Whether the functions have a constant term. Its step follows the size of the kernel's
        values, and rows that are far from zero in feature space are centred on one of them.
    average : bool, default=True
        Whether to predict with the mean of the functions after every row, which is steadier where
        the classes overlap. Once the last function makes no mistake, neither does the mean.
    max_iter : int, default=1000
        The largest number of epochs. The fit stops after an epoch with no mistake.
    tol : float or None, default=1e-3
        The fit also stops when the share of mistakes has not fallen by `tol` for
        `n_iter_no_change` epochs. None turns this rule off.
    n_iter_no_change : int, default=5
        The number of epochs without progress after which the fit stops.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new random order.
    eta0 : float, default=1.0
        The size of an update. It only scales the functions.
    random_state : int, RandomState or None, default=0
        The seed of the shuffle.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    support_vectors_ : ndarray or sparse matrix of shape (n_support, n_features)
        The rows on which it made a mistake.
    dual_coef_ : ndarray of shape (n_functions, n_support)
        Their coefficients. Two classes have one function, and more classes have one each.
    intercept_ : ndarray of shape (n_functions,)
        The constant terms.
    n_iter_ : int
        The number of epochs.
    """

    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    fit_intercept: bool = True
    average: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    shuffle: bool = True
    eta0: float = 1.0
    random_state: RandomStateLike = 0
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        **fields.CLASSES,
        "dual_coef_": fields.Reals("targets", "rows"),
        "intercept_": fields.Reals("targets"),
        "support_vectors_": fields.Centres("rows"),
        "n_iter_": fields.Count(),
        **fields.CONVERGED,
        "support": fields.Integers("rows", below="stored rows"),
        "updates": fields.Reals("rows", "targets"),
        "delays": fields.Reals("rows", "targets").at("_timed_updates"),
        "steps": fields.NUMBER.at("_time"),
        "bias": fields.NUMBER,
        "origin": fields.ORIGIN,
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y from the start. A weight of k counts as k copies of the row."""
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        patience = check_integer("n_iter_no_change", self.n_iter_no_change, at_least=1)
        tol = None if self.tol is None else check_real("tol", self.tol, at_least=0)
        X, y = self._check_training(X, y)
        self.classes_, _, labels, weights = find_classes(y, sample_weight, None)
        visits = self._visits(X, labels, weights)
        self._kernel = self._resolve_kernel(Sample(X, *visits.joined()))
        solver = self._solver(X, labels, visits, is_first=True)
        random, fewest, stale = check_random_state(self.random_state), np.inf, 0
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for self.n_iter_ in range(1, max_iter + 1):
                share = solver.epoch(random if self.shuffle else None)
                stale = 0 if tol is None or share < fewest - tol else stale + 1
                fewest = min(share, fewest)
                if share == 0 or stale >= patience:
                    break
                progress(self.n_iter_ / max_iter)
        self._converged = bool(share == 0 or stale >= patience)
        if tol is None:  # the remaining epochs would change nothing but the average
            solver.time = max_iter * float(visits.weights.sum())
        elif share == 0 and self.average:
            solver.extend_time()
        elif not self._converged:
            message = f"It was still improving after max_iter={max_iter} epochs."
            warn(message, ConvergenceWarning)
        return self._keep(X, visits, solver, is_first=True)

    @all_or_nothing
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch over more rows. The kernel must not be precomputed.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows. Those of the first call decide a gamma such as "scale".
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, default=None
            All the labels that will ever occur. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
            The fitted estimator.
        """
        if is_first := not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            X, y = self._check_training(X, y)
            # Each label is given twice, or scikit-learn would warn that they look like a quantity.
            self.classes_, self.n_iter_ = find_classes(np.repeat(classes, 2), None, None).names, 0
        else:
            require_known_targets(y)
            X, y = self._check_queries(X), column_or_1d(y, warn=True)
            check_consistent_length(X, y)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}.")
        if unknown := np.setdiff1d(y, self.classes_).tolist():
            raise ValueError(f"y has the labels {unknown}, which are not among the classes.")
        weights = check_weights(sample_weight, X.shape[0], may_be_zero=not is_first)
        self.__dict__.pop("_converged", None)  # A stream has no end to reach.
        self.n_iter_ += 1
        if not weights.any():
            return self
        labels = np.searchsorted(self.classes_, y)
        visits = self._visits(X, labels, weights)
        if is_first:
            self._kernel = self._resolve_kernel(Sample(X, *visits.joined()))
        if not self._kernel._rows_are_features:
            raise ValueError("partial_fit cannot take a precomputed kernel.")
        solver = self._solver(X, labels, visits, is_first=is_first)
        solver.epoch(check_random_state(self.random_state) if self.shuffle else None)
        return self._keep(X, visits, solver, is_first=is_first)

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, with a row for each function; for the linear kernel only."""
        self._require_linear_kernel()
        shape = (len(self.dual_coef_), self.n_features_in_)
        require_room(shape, 8, "coef_", "Use dual_coef_ and support_vectors_, which stay sparse.")
        return np.asarray(as_dense(self._function().weights))

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        return self._function()(X, thread_count(self.n_jobs))

    def _function(self) -> Expansion:
        state = (self.support_vectors_, self.dual_coef_, self.intercept_)
        return self._packed.get(
            state, lambda: self._function_of(self.dual_coef_.T, self.intercept_)
        )

    def _function_of(self, coef: Floats, intercept: Floats) -> Expansion:
        kernel = kernel_around(self._kernel, self._origin)
        return Expansion(kernel, self.support_vectors_, self._support, coef, intercept)

    def _fit_facts(self, unit: float) -> Facts:
        return super()._fit_facts(unit) | {"support vectors": f"{len(self._support):,}"}

    def _visits(self, X: Rows, labels: Indices, weights: Floats) -> Visits:
        rows = np.flatnonzero(weights)
        if check_flag("shuffle", self.shuffle):
            # Merged rows have the same order, however their copies were given.
            merged = MergedRows(X, labels.astype(np.float64), weights, thread_count(self.n_jobs))
            if (merged.weights != 1).any() or len(merged.rows) < len(rows):
                return Visits(merged.rows, merged.weights).split()
        return Visits(rows, weights[rows])

    def _choose_origin_and_bias(self, X: Rows, rows: Indices) -> tuple[Rows | None, float]:
        """Return the row on which to centre the kernel, if any, and the intercept's step."""
        if not check_flag("fit_intercept", self.fit_intercept):
            return None, 0.0
        kernel, threads = self._kernel, thread_count(self.n_jobs)
        size = typical(kernel._self_values(X, threads)[rows])
        if (origin := choose_origin(kernel, X, rows, near=_NEAR)) is not None:
            centred = typical(kernel_around(kernel, origin)._self_values(X, threads)[rows])
            if 0 < _MIN_CENTRING_GAIN * centred < size:
                kernel, size = kernel_around(kernel, origin), centred
            else:
                origin = None
        limit = _MAX_LINEAR_DIAGONAL if kernel._is_linear() else _MAX_DIAGONAL
        return origin, 1.0 if size == 0 or _MIN_DIAGONAL <= size <= limit else size

    def _solver(self, X: Rows, labels: Indices, visits: Visits, *, is_first: bool) -> Perceptron:
        """Return a solver that starts from zero, or else from the model's last functions."""
        check_flag("average", self.average)
        check_positive("eta0", self.eta0)
        threads, shape = thread_count(self.n_jobs), (5, len(visits.rows), len(self.classes_))
        require_room(shape, 8, "The perceptron's values", "Use partial_fit on fewer rows.")
        steps = signs_against_rest(labels[visits.rows], len(self.classes_))
        if is_first:
            # Each row counts once here, or one very heavy row would seem to be the typical one.
            self._origin, self._bias = self._choose_origin_and_bias(X, visits.joined().rows)
            values, self._time = np.zeros(steps.shape), 0.0
        else:
            last = self._function_of(self._updates, self._bias * self._updates.sum(axis=0))
            values = last(X, threads)[visits.rows]
        kernel = kernel_around(self._kernel, self._origin)
        gram = (kernel._reused_gram if is_first else kernel._gram)(X, threads, visits.rows)
        # One full step along a far outlier would outweigh all the other steps.
        sizes = np.abs(gram.diagonal()) + self._bias
        if (is_outlier := outlying_rows(sizes)).any():
            steps[is_outlier] *= np.sqrt(typical(sizes) / sizes[is_outlier, None])
        return Perceptron(gram, visits.weights, steps, values, self._bias, self._time)

    def _keep(self, X: Rows, visits: Visits, solver: Perceptron, *, is_first: bool) -> Self:
        """Store the solver's updates, after the earlier ones unless this is the first call."""
        updated = np.flatnonzero(solver.updates.any(axis=1))
        starts = np.flatnonzero(np.diff(visits.rows[updated], prepend=-1))
        sums = np.add.reduceat([solver.updates[updated], solver.timed_updates[updated]], starts, 1)
        support = visits.rows[updated[starts]]
        centres = self._kernel._centres(X, support)
        if not is_first:
            centres = join_rows(self.support_vectors_, centres)
            sums = np.concatenate([[self._updates, self._timed_updates], sums], axis=1)
            support = np.arange(centres.shape[0])
            if is_float_table(centres) or cell_kinds(centres):  # a row that comes back is kept once
                merged = MergedRows(centres, np.zeros(len(support)), np.ones(len(support)), 1)
                support, sums = merged.rows, merged.totals(sums.mT).mT
                centres = take_rows(centres, support)
        self._support: Indices = support
        self._updates: Floats = sums[0]
        self._timed_updates: Floats = sums[1]
        self._time = solver.time
        coef = self.eta0 * (sums[0] - sums[1] / solver.time if self.average else sums[0])
        self.support_vectors_: Rows = read_only(centres)
        self.dual_coef_: Floats = read_only(coef.T)
        self.intercept_: Floats = read_only(self._bias * self.dual_coef_.sum(axis=1))
        self._packed: Derived[Expansion] = Derived()
        return self
