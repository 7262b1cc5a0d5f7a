"""Quantile regression, whose dual is that of `SVR` with ε = 0 and unequal bounds."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score

from mercer._engine.dual import Stage
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import all_or_nothing
from mercer._estimators.centring import along_origin, kernel_around
from mercer._estimators.expansion import Expansion
from mercer._estimators.links import Quantiles
from mercer._estimators.svm.base import require_precision
from mercer._estimators.svm.options import SolverOptions
from mercer._solvers import dual
from mercer._support.arrays import (
    Floats,
    MatrixLike,
    Rows,
    check_targets,
    check_weights,
    read_only,
)
from mercer._support.derived import Derived
from mercer._support.parameters import check_flag, check_level, check_positive
from mercer._support.progress import progress_bar


@dataclass(eq=False, repr=False)
class KernelQuantileRegressor(RegressorMixin, SolverOptions):
    """Regression for quantiles of the target, such as its median or the ends of an interval.

    For each quantile τ, it minimises ½‖f‖² + C · Σ wᵢ max(τ·rᵢ, (τ − 1)·rᵢ), with rᵢ = yᵢ − f(xᵢ).
    Each row's predictions are then sorted into the order of the quantiles, so they never cross.

    `SVC` describes the shared parameters: `kernel`, `degree`, `gamma`, `coef0`, `tol`, `max_iter`,
    `max_time`, `precision`, `shrinking`, `cache_size`, `verbose` and `n_jobs`.

    Parameters
    ----------
    quantile : float or list of floats, default=0.5
        The share of targets that should lie below the prediction, between 0 and 1.
    C : float or "scale", default="scale"
        The cost of the loss, which has the targets' unit. "scale" is their standard deviation
        without outliers, so the model does not depend on that unit.
    fit_intercept : bool, default=True
        Whether each function has a constant term. That term is not penalised.

    Attributes
    ----------
    quantiles_ : ndarray of shape (n_quantiles,)
        The quantiles, in the order in which they were given.
    support_ : ndarray of shape (n_SV,)
        The numbers of the support vectors among the training rows. Equal rows count once.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors, which are nearly all the rows.
    dual_coef_ : ndarray of shape (n_quantiles, n_SV)
        The weight of each support vector in each function.
    intercept_ : ndarray of shape (n_quantiles,)
        The constant term of each function.
    kkt_gap_ : ndarray of shape (n_quantiles,)
        How far each function is from the optimum, in the targets' unit.
    n_iter_ : int
        The most steps that any function took.
    """

    quantile: ArrayLike = 0.5
    C: float | str = "scale"
    _: KW_ONLY
    gamma: float | str = "scale"
    fit_intercept: bool = True

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "quantiles_": fields.Reals("quantiles"),
        "is_flat": fields.FLAG,
        "support_": fields.Integers("rows", below="stored rows"),
        "support_vectors_": fields.Centres("rows"),
        "dual_coef_": fields.Reals("quantiles", "rows"),
        "intercept_": fields.Reals("quantiles"),
        "kkt_gap_": fields.Figures("quantiles"),
        "n_iter_": fields.Count(),
        **fields.CONVERGED,
        "origin": fields.ORIGIN,
    }

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        fields.require(sizes["quantiles"] >= 1, "it has no quantile")

    @property
    def coef_(self) -> Rows:
        """The weight of each feature in each function, for the linear kernel only."""
        self._require_linear_kernel()
        return self._function().weights

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a function for each quantile.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square matrix if the kernel is "precomputed".
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        quantiles = _check_quantiles(self.quantile)
        C = None if self.C == "scale" else check_positive("C", self.C)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        X, y = self._check_training(X, y)
        settings = self._settings(len(y))
        data = self._merged(X, check_weights(sample_weight, len(y)), targets=check_targets(y))
        targets, costs = data.merged_targets, data.bounds(C or data.target_deviation)
        problems = [dual.quantile(targets, costs, each, intercept=intercept) for each in quantiles]
        self._kernel, gram, self._origin = data.gram(self._resolve_kernel(data.sample), problems[0])
        with progress_bar(type(self).__name__, self.verbose) as progress:
            path = [Stage(data.tolerance(self.tol))]
            [solutions] = dual.solve(gram, problems, path, settings, progress)
        require_precision(data, solutions, self.tol)

        coef = solutions.values.reshape(len(quantiles), -1)
        order = np.argsort(data.merged.rows)
        order = order[coef[:, order].any(axis=0)]
        self.quantiles_, self._is_flat = read_only(quantiles), np.ndim(self.quantile) == 0
        self.support_ = read_only(data.merged.rows[order])
        self.support_vectors_ = read_only(self._kernel._centres(X, self.support_))
        self.dual_coef_ = read_only(coef[:, order])
        self.intercept_ = read_only(solutions.field("intercept") - self._at_origin())
        self.kkt_gap_, self.n_iter_ = solutions.field("gap"), int(solutions.field("steps").max())
        self._packed: Derived[Expansion] = Derived()
        self._converged = not solutions.unconverged()
        self._warn_if_stopped(solutions.unconverged(), "The solver")
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """Return the quantiles of the target for each row of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows, or their kernel values against the training rows if it is "precomputed".

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_quantiles)
            There is a column for each quantile if `quantile` is a list.
        """
        values = self._values(X)
        return self._link().predict(values)

    def predict_interval(self, X: MatrixLike, level: float = 0.9) -> Floats:
        """Return the interval between the quantiles (1 − level) / 2 and (1 + level) / 2.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows.
        level : float, default=0.9
            The share of targets that it should hold. The model must have both of its quantiles.

        Returns
        -------
        ndarray of shape (n_queries, 2)
            The lower and the upper end.
        """
        values = self._values(X)
        return self._link().predict_interval(values, level)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return D², the share of a constant's pinball loss that the model removes.

        It is the mean over the quantiles. R² would favour predictions near the mean instead.
        """
        columns = zip(self._quantiles_of(X).T, self.quantiles_, strict=True)
        scores = [d2_pinball_score(y, f, sample_weight=sample_weight, alpha=q) for f, q in columns]
        return float(np.mean(scores))

    def _quantiles_of(self, X: MatrixLike) -> Floats:
        values = self._values(X)
        return self._link().columns(values)

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        return self._function()(X, thread_count(self.n_jobs))

    def _link(self) -> Quantiles:
        return Quantiles(self._is_flat, quantiles=self.quantiles_)

    def _at_origin(self) -> Floats:
        """Return what centring the kernel adds to each intercept."""
        if self._origin is None or not len(self.support_):
            return np.zeros(len(self.quantiles_))
        offsets, _ = along_origin(self._kernel, self._origin, self.support_vectors_)
        return np.asarray(np.einsum("ij,j->i", self.dual_coef_, offsets))

    def _function(self) -> Expansion:
        """Return the fitted function, which has an output for each quantile."""

        def make() -> Expansion:
            kernel, coef = kernel_around(self._kernel, self._origin), self.dual_coef_.T
            intercept = np.array(self.intercept_, np.float64)
            intercept += self._at_origin()  # In place, a wrong shape cannot broadcast.
            return Expansion(kernel, self.support_vectors_, self.support_, coef, intercept)

        state = self.support_vectors_, self.support_, self.dual_coef_, self.intercept_
        return self._packed.get(state, make)


def _check_quantiles(quantile: ArrayLike) -> Floats:
    given = np.atleast_1d(np.asarray(quantile, dtype=object))
    quantiles = np.array([check_level("quantile", each) for each in given])
    if not 0 < len(np.unique(quantiles)) == len(quantiles):
        raise ValueError(
            f"quantile must hold at least one value, and none twice; got {quantile!r}."
        )
    return quantiles
