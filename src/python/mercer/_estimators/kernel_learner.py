"""`KernelLearner`, which learns a kernel that any other estimator can use."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags, check_random_state

from mercer._engine.program import Space, leaves_of
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import RandomStateLike, RowEstimator, all_or_nothing
from mercer._estimators.classes import TARGET_TYPES, find_classes, holds_classes
from mercer._solvers.learnt.descent import descend, learning_rows
from mercer._solvers.learnt.family import Recipe
from mercer._solvers.learnt.feature_machine import MAX_COLUMNS, FeatureMachine, feature_machine
from mercer._solvers.learnt.objectives import leave_one_out, marginal_likelihood
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.learnt.ramps import Ramps
from mercer._solvers.learnt.schedule import paced
from mercer._support.arrays import (
    Floats,
    MatrixLike,
    Rows,
    as_dense,
    check_targets,
    check_weights,
    take_rows,
)
from mercer._support.memory import require_room
from mercer._support.parameters import check_choice, check_flag, check_integer
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel

_OBJECTIVES = {"leave_one_out": leave_one_out, "likelihood": marginal_likelihood}
_MAX_COLUMNS = 20_000


@dataclass(eq=False, repr=False)
class KernelLearner(RowEstimator):
    """Learn a kernel that suits a target: which columns matter, where, and in what combination.

    The result is an ordinary kernel. It takes the rows as they are, so they need no scaling.

    Parameters
    ----------
    method : {"leave_one_out", "likelihood", "rfm"}, default="leave_one_out"
        The first two learn a scale and a warp for each column, by gradient descent on batches. One
        lowers the leave-one-out loss, and the other raises the marginal likelihood. "rfm" is the
        recursive feature machine, which finds a few hidden directions among many columns.
    base : Kernel, default=None
        The positive definite kernel that is applied to the transformed rows. Its own parameters
        are not learnt. The default is `Laplacian()`, or `Matern(nu=2.5)` for "rfm".
    warp : bool, default=True
        Whether each column gets a monotone warp. If not, it gets only a scale. "rfm" ignores this
        and the next two parameters.
    mix : bool, default=False
        Whether a matrix mixes the warped columns. It is left out for more than 400 columns.
    additive : bool, default=False
        Whether to add a term for the effect of each column on its own.
    max_iter : int, default=None
        The number of steps, or the most rounds for "rfm". By default, the steps grow with the
        number of rows, up to 500, and there are up to 8 rounds.
    target_type : {"auto", "classes", "numbers"}, default="auto"
        What `y` holds. "auto" takes text, or up to 20 distinct whole numbers, as classes.
    random_state : int, RandomState or None, default=None
        The seed of the batches.
    n_jobs : int, default=None
        The number of threads for "rfm". `None` uses every core. The other methods use one.
    verbose : bool, default=False
        Whether `fit` shows a progress bar.

    Attributes
    ----------
    kernel_ : Kernel
        The learnt kernel. Its k(x, x) is that of `base`.
    alpha_ : float
        The `alpha` of `KernelRidge` that was learnt with it. For an SVM, try `C=1 / alpha_`.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : ndarray of str of shape (n_features_in_,)
        Their names, if all are strings.
    """

    method: str = "leave_one_out"
    _: KW_ONLY
    base: Kernel | None = None
    warp: bool = True
    mix: bool = False
    additive: bool = False
    max_iter: int | None = None
    target_type: str = "auto"
    random_state: RandomStateLike = None
    n_jobs: int | None = None
    verbose: bool = False

    _saved: ClassVar = {**fields.INPUTS, "kernel_": fields.FittedKernel(), "alpha_": fields.NUMBER}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the kernel.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Those that are used are made dense.
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, relative to the others.

        Returns
        -------
        self : object
            The fitted learner.
        """
        if isinstance(self.base, Kernel) and self.base._reads_sequences():
            raise ValueError(
                f"KernelLearner transforms rows of numbers, so its base cannot be {self.base!r}. "
                "A Gaussian process or MKLRegressor learns the weights of such kernels."
            )
        X, y = self._check_training(X, y)
        recipe, threads = self._recipe(), thread_count(self.n_jobs)
        limit = MAX_COLUMNS if self.method == "rfm" else _MAX_COLUMNS
        if X.shape[1] > limit:
            raise ValueError(
                f"X has {X.shape[1]:,} columns, but method={self.method!r} takes up to {limit:,}."
            )
        state = check_random_state(self.random_state)
        problem = self._problem(X, np.asarray(y), sample_weight, state)
        random = np.random.default_rng(state.randint(2**31))
        with progress_bar("KernelLearner", self.verbose) as progress:
            pace = paced(progress, math.inf)
            if isinstance(recipe, FeatureMachine):
                learnt = feature_machine(recipe, problem, random, pace, threads)
            else:
                recipe = recipe.suited_to(problem, self.max_iter)
                learnt = descend(recipe, problem, Ramps(problem.X, recipe.ramps), random, pace)
        self.kernel_, self.alpha_ = learnt
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _recipe(self) -> Recipe | FeatureMachine:
        method = check_choice("method", self.method, (*_OBJECTIVES, "rfm"))
        flags: dict[str, Any] = {
            name: check_flag(name, getattr(self, name)) for name in ("warp", "mix", "additive")
        }
        given: dict[str, Any] = {}
        if self.base is not None:
            base = self._by_position(self.base) if isinstance(self.base, Kernel) else None
            if base is None or base._steps() is None or not base.is_positive_definite:
                raise ValueError(
                    "base must be one of mercer's own positive definite kernels, such as "
                    f"kernels.Matern(); got {self.base!r}."
                )
            if method == "rfm" and any(leaf.space != Space() for leaf in leaves_of(base._steps())):
                raise ValueError(
                    'method="rfm" replaces the columns, so base must treat them all alike; got '
                    f"{self.base!r}."
                )
            given["base"] = base
        if self.max_iter is not None:
            check_integer("max_iter", self.max_iter, at_least=1)
        if method == "rfm":
            return FeatureMachine(**given, rounds=self.max_iter or FeatureMachine().rounds)
        given |= {"objective": _OBJECTIVES[method]} | ({} if self.warp else {"ramps": 1})
        return Recipe(**given | flags)

    def _problem(
        self,
        X: Rows,
        y: NDArray[Any],
        sample_weight: ArrayLike | None,
        state: np.random.RandomState,
    ) -> Problem:
        target_type, classes = check_choice("target_type", self.target_type, TARGET_TYPES), 0
        weights: Floats = check_weights(sample_weight, len(y))
        if np.count_nonzero(weights) < 2:
            raise ValueError("KernelLearner needs at least 2 rows, but it got 1 sample.")
        if holds_classes(y, target_type):
            names, _, y, weights = find_classes(y, weights, None)
            classes = len(names)
        else:
            y = check_targets(y)
        rows = state.permutation(np.flatnonzero(weights))[: learning_rows(*X.shape)]
        require_room((len(rows), X.shape[1]), 8, "The dense rows", "Use fewer columns.")
        dense = as_dense(take_rows(X, rows))
        return Problem.of(dense, y[rows], classes, weights[rows], np.arange(X.shape[1]))
