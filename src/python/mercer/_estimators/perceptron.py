"""The kernel perceptron."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_consistent_length

from mercer._arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    is_float_table,
    join_rows,
    read_only,
    take_rows,
)
from mercer._base import Derived, KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.classes import (
    AgainstRest,
    find_classes,
    signs_against_rest,
)
from mercer._expansion import Expansion
from mercer._native import core
from mercer._parameters import check_flag, check_integer, check_positive, check_real
from mercer._progress import progress_bar
from mercer._solvers.copies import MergedRows
from mercer._sources import product
from mercer._threads import thread_count
from mercer.kernels._gamma import Sample

_BLOCK_ROWS = 256


class _Pass:
    """Epochs over some rows. It keeps the functions' values at all of them up to date."""

    def __init__(
        self, gram: core.Gram, signs: Floats, values: Floats, bias: float, steps: int, threads: int
    ) -> None:
        self._gram, self._signs, self._values = gram, signs, values
        self._bias, self._threads, self.steps = bias, threads, steps
        # Each row's updates, and their sum weighted by the steps before them, for the average.
        self.updates, self.delays = np.zeros((2, *signs.shape))

    def epoch(self, order: Indices) -> int:
        """Returns the number of rows on which it erred."""
        mistakes = 0
        for first in range(0, len(order), _BLOCK_ROWS):
            rows = order[first : first + _BLOCK_ROWS]
            signs, values = self._signs[rows], self._values[rows]
            if (signs * values <= 0).any():
                block = core.to_array(
                    self._gram.subset(rows, rows), single=False, threads=self._threads
                )
                updates = core.perceptron_pass(block, signs.T, values.T, self._bias).T
                self.updates[rows] += updates
                self.delays[rows] += updates * (self.steps + np.arange(len(rows)))[:, None]
                erred = updates.any(axis=1)
                self._values += product(
                    self._gram.subset(None, rows[erred]), updates[erred], self._threads
                )
                self._values += self._bias * updates.sum(axis=0)
                mistakes += int(erred.sum())
            self.steps += len(rows)
        return mistakes


@dataclass(kw_only=True, eq=False, repr=False)
class KernelPerceptron(AgainstRest, KernelEstimator):
    """Adds k(x, ·) to a class's function, or takes it away, whenever it errs on a row x.

    Each class has a function against the rest. Only the rows on which it erred are kept.

    Parameters
    ----------
    kernel, gamma, degree, coef0 : as in `SVC`.
    average : whether to predict with the mean of the functions after every row, which is steadier
        where the classes overlap.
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
    average: bool = False
    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    shuffle: bool = True
    eta0: float = 1.0
    random_state: RandomStateLike = 0
    verbose: bool | int = False
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Fit the labels y, from nothing."""
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        patience = check_integer("n_iter_no_change", self.n_iter_no_change, at_least=1)
        tol = None if self.tol is None else check_real("tol", self.tol, at_least=0)
        X, y = self._check_training(X, y)
        self.classes_, _, labels, _ = find_classes(y, None, None)
        run, random = self._begin(X, labels, is_first=True), check_random_state(self.random_state)
        fewest, stale = np.inf, 0
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for self.n_iter_ in range(1, max_iter + 1):
                share = run.epoch(self._order(len(y), random)) / len(y)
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
            run.steps = max_iter * len(y)
        self._end(X, run, is_first=True)
        return self

    @all_or_nothing
    def partial_fit(self, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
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
        run = self._begin(X, np.searchsorted(self.classes_, y), is_first=is_first)
        run.epoch(self._order(X.shape[0], check_random_state(self.random_state)))
        self.n_iter_ += 1
        self._end(X, run, is_first=is_first)
        return self

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        state = (self.support_vectors_, self.dual_coef_, self.intercept_)
        expansion = self._packed.get(
            state, lambda: self._expansion(self.dual_coef_.T, self.intercept_)
        )
        return expansion(X, thread_count(self.n_jobs))

    def _order(self, size: int, random: np.random.RandomState) -> Indices:
        return random.permutation(size) if check_flag("shuffle", self.shuffle) else np.arange(size)

    def _expansion(self, coef: Floats, intercept: Floats) -> Expansion:
        return Expansion(self._kernel, self.support_vectors_, self._support, coef, intercept)

    def _begin(self, X: Rows, labels: Indices, *, is_first: bool) -> _Pass:
        signs = signs_against_rest(labels, len(self.classes_))
        bias, threads = (
            float(check_flag("fit_intercept", self.fit_intercept)),
            thread_count(self.n_jobs),
        )
        if is_first:
            self._kernel = self._resolve_kernel(Sample.unweighted(X))
            values, steps = np.zeros(signs.shape), 0
        else:
            values = self._expansion(self._updates, bias * self._updates.sum(axis=0))(X, threads)
            steps = self._steps
        return _Pass(self._kernel._source().square(X), signs, values, bias, steps, threads)

    def _end(self, X: Rows, run: _Pass, *, is_first: bool) -> None:
        erred = np.flatnonzero(run.updates.any(axis=1))
        rows, sums = (
            self._kernel._source().centres(X, erred),
            np.array([run.updates, run.delays])[:, erred],
        )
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
        self._steps: int = run.steps
        coef = sums[0] - check_flag("average", self.average) * sums[1] / run.steps
        self.support_vectors_: Rows = read_only(rows)
        self.dual_coef_: Floats = read_only(check_positive("eta0", self.eta0) * coef.T)
        self.intercept_: Floats = read_only(self.fit_intercept * self.dual_coef_.sum(axis=1))
        self._packed: Derived[Expansion] = Derived()
