"""The kernel perceptron."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mercer._engine.duplicates import MergedRows
from mercer._engine.scales import outlying_rows, typical
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.classes import (
    AgainstRest,
    find_classes,
    signs_against_rest,
)
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import (
    CLASSES,
    KERNEL,
    NUMBER,
    ORIGIN,
    Centres,
    Count,
    Fields,
    Integers,
    Reals,
)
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
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer._support.parameters import check_flag, check_integer, check_positive, check_real
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel, Linear
from mercer.kernels._gamma import Sample

# The intercept's step is 1, as in the plain perceptron, while a typical k(x, x) is in this range.
# A linear kernel depends most on the intercept, so its range is narrower.
_SMALLEST, _LARGEST_LINEAR, _LARGEST = 0.1, 500, 1e5
# Rows are far from zero if their typical k(x, x) is this many times that around one of them.
_FAR = 100
# Other kernels are slower around a row, so they wait until it is this share of k(x, x).
_NEAR = 1e-3


@dataclass(kw_only=True, eq=False, repr=False)
class KernelPerceptron(AgainstRest, KernelEstimator):
    """Adds k(x, ·) to a class's function, or takes it away, whenever it errs on a row x.

    Each class has a function against the rest. Only the rows on which it erred are kept.

    Parameters
    ----------
    kernel, gamma, degree, coef0 : as in `SVC`.
    average : whether to predict with the mean of the functions after every row, which is steadier
        where the classes overlap. Once the last function makes no mistake, neither does the mean.
    fit_intercept : whether the functions have a constant term. Its step follows the size of the
        kernel's values, and rows that are far from zero in feature space are taken around one.
    max_iter : the most epochs. It stops after one with no mistake.
    tol, n_iter_no_change : it also stops when the share of mistakes has not fallen by `tol` in this
        many epochs, unless `tol` is `None`.
    shuffle, random_state : whether each epoch takes the rows in a new order, and its seed.
    eta0 : the size of an update. It only scales the functions.

    Attributes
    ----------
    support_vectors_, dual_coef_, intercept_ : the rows that are kept, and each function's terms.
    n_iter_ : the number of epochs.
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

    _saved: ClassVar[Fields] = {
        **KERNEL,
        **CLASSES,
        "dual_coef_": Reals("targets", "rows"),
        "intercept_": Reals("targets"),
        "support_vectors_": Centres("rows"),
        "n_iter_": Count(),
        "support": Integers("rows", below="stored rows"),
        "updates": Reals("rows", "targets"),
        "delays": Reals("rows", "targets"),
        "steps": NUMBER,
        "bias": NUMBER,
        "origin": ORIGIN,
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y, from nothing. A weight of k counts as k copies of the row."""
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        patience = check_integer("n_iter_no_change", self.n_iter_no_change, at_least=1)
        tol = None if self.tol is None else check_real("tol", self.tol, at_least=0)
        X, y = self._check_training(X, y)
        self.classes_, _, labels, weights = find_classes(y, sample_weight, None)
        visits, run = self._begin(X, labels, weights, is_first=True)
        random = check_random_state(self.random_state)
        fewest, stale = np.inf, 0
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for self.n_iter_ in range(1, max_iter + 1):
                share = run.epoch(self._order(len(visits.rows), random))
                stale, fewest = (
                    0 if tol is None or share < fewest - tol else stale + 1,
                    min(share, fewest),
                )
                if share == 0 or stale >= patience:
                    break
                progress(self.n_iter_ / max_iter)
            else:
                if tol is not None:
                    warnings.warn(
                        f"It was still improving after max_iter={max_iter} epochs.",
                        ConvergenceWarning,
                        stacklevel=3,
                    )
        if tol is None:  # the remaining epochs would change nothing but the average
            run.time = max_iter * float(visits.weights.sum())
        elif share == 0 and self.average:
            run.settle_average()
        self._end(X, visits, run, is_first=True)
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch over more rows. The first call needs all the `classes`, and settles gamma."""
        if self._has_kernel("precomputed"):
            raise ValueError("partial_fit cannot take a precomputed kernel.")
        if is_first := not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            X, y = self._check_training(X, y)
            self.classes_, self.n_iter_ = find_classes(np.asarray(classes), None, None).names, 0
        else:
            X, y = self._check_queries(X), column_or_1d(y, warn=True)
            check_consistent_length(X, y)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}.")
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(
                f"y has the labels {unknown.tolist()}, which are not among the classes."
            )
        weights = check_weights(sample_weight, X.shape[0], may_be_zero=not is_first)
        self.n_iter_ += 1
        if weights.any():
            labels = np.searchsorted(self.classes_, y)
            visits, run = self._begin(X, labels, weights, is_first=is_first)
            run.epoch(self._order(len(visits.rows), check_random_state(self.random_state)))
            self._end(X, visits, run, is_first=is_first)
        return self

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, a row for each function; for the linear kernel only."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        shape = (len(self.dual_coef_), self.n_features_in_)
        require_room(shape, 8, "coef_", "Use dual_coef_ and support_vectors_, which stay sparse.")
        weights = self.dual_coef_ @ self.support_vectors_.astype(np.float64)
        if self._origin is not None:
            weights -= self.dual_coef_.sum(axis=1, keepdims=True) * as_dense(self._origin)
        return np.asarray(weights)

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        state = (self.support_vectors_, self.dual_coef_, self.intercept_)
        expansion = self._packed.get(
            state, lambda: self._expansion(self.dual_coef_.T, self.intercept_)
        )
        return expansion(X, thread_count(self.n_jobs))

    def _order(self, size: int, random: np.random.RandomState) -> Indices:
        return random.permutation(size) if check_flag("shuffle", self.shuffle) else np.arange(size)

    def _shifted_kernel(self) -> Kernel:
        return kernel_around(self._kernel, self._origin)

    def _expansion(self, coef: Floats, intercept: Floats) -> Expansion:
        return Expansion(
            self._shifted_kernel(), self.support_vectors_, self._support, coef, intercept
        )

    def _visits(self, X: Rows, labels: Indices, weights: Floats) -> Visits:
        rows = np.flatnonzero(weights)
        if check_flag("shuffle", self.shuffle):
            # Merged rows have one order, however their copies were given.
            merged = MergedRows(X, labels.astype(np.float64), weights, thread_count(self.n_jobs))
            if (merged.weights != 1).any() or len(merged.rows) < len(rows):
                return Visits.spread(merged.rows, merged.weights)
        return Visits(rows, weights[rows])

    def _settle_kernel(self, X: Rows, visits: Visits) -> None:
        # Over its many visits, one row of overwhelming weight would pass for a typical one.
        starts = np.flatnonzero(np.diff(visits.rows, prepend=-1))
        visits = Visits(visits.rows[starts], np.add.reduceat(visits.weights, starts))
        self._kernel = self._resolve_kernel(Sample(X, *visits))
        self._origin, self._bias = None, 0.0
        if not check_flag("fit_intercept", self.fit_intercept):
            return
        threads = thread_count(self.n_jobs)
        size = typical(self._kernel._self_values(X, threads)[visits.rows])
        if (origin := choose_origin(self._kernel, X, visits.rows, near=_NEAR)) is not None:
            around = typical(
                kernel_around(self._kernel, origin)._self_values(X, threads)[visits.rows]
            )
            if 0 < _FAR * around < size:
                self._origin, size = origin, around
        largest = _LARGEST_LINEAR if self._shifted_kernel()._is_linear() else _LARGEST
        self._bias = 1.0 if size == 0 or _SMALLEST <= size <= largest else size

    def _begin(
        self, X: Rows, labels: Indices, weights: Floats, *, is_first: bool
    ) -> tuple[Visits, Perceptron]:
        check_flag("average", self.average)
        check_positive("eta0", self.eta0)
        visits, threads = self._visits(X, labels, weights), thread_count(self.n_jobs)
        shape = (5, len(visits.rows), len(self.classes_))
        require_room(shape, 8, "The perceptron's values", "Use partial_fit on fewer rows.")
        steps = signs_against_rest(labels[visits.rows], len(self.classes_))
        if is_first:
            self._settle_kernel(X, visits)
            values, self._steps = np.zeros(steps.shape), 0.0
        else:
            last = self._expansion(self._updates, self._bias * self._updates.sum(axis=0))
            values = last(X, threads)[visits.rows]
        gram = self._shifted_kernel()._gram(X, threads, visits.rows)
        # One full step along a far outlier would outweigh all the other steps.
        sizes = np.abs(gram.diagonal()) + self._bias
        if (is_wild := outlying_rows(sizes)).any():
            steps[is_wild] *= np.sqrt(typical(sizes) / sizes[is_wild, None])
        run = Perceptron(gram, visits.weights, steps, values, self._bias, self._steps, threads)
        return visits, run

    def _end(self, X: Rows, visits: Visits, run: Perceptron, *, is_first: bool) -> None:
        places = np.flatnonzero(run.updates.any(axis=1))
        starts = np.flatnonzero(np.diff(visits.rows[places], prepend=-1))
        erred = visits.rows[places[starts]]
        sums = np.add.reduceat([run.updates[places], run.delays[places]], starts, axis=1)
        rows = self._kernel._centres(X, erred)
        if not is_first:
            rows = join_rows(self.support_vectors_, rows)
            sums = np.concatenate([[self._updates, self._delays], sums], axis=1)
            erred = np.arange(rows.shape[0])
            if is_float_table(rows):  # a row that comes back is kept once
                merged = MergedRows(rows, np.zeros(len(erred)), np.ones(len(erred)), 1)
                rows, erred, sums = (
                    take_rows(rows, merged.rows),
                    merged.rows,
                    merged.totals(sums.mT).mT,
                )
        self._support: Indices = erred
        self._updates: Floats = sums[0]
        self._delays: Floats = sums[1]
        self._steps = run.time
        coef = self.eta0 * (sums[0] - sums[1] / run.time if self.average else sums[0])
        self.support_vectors_: Rows = read_only(rows)
        self.dual_coef_: Floats = read_only(coef.T)
        self.intercept_: Floats = read_only(self._bias * self.dual_coef_.sum(axis=1))
        self._packed: Derived[Expansion] = Derived()
