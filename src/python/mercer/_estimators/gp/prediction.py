"""What a Gaussian process predicts for new rows."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer._engine import linalg
from mercer._engine.gram import Against
from mercer._engine.threads import thread_count
from mercer._estimators.base import RandomStateLike
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import Fields
from mercer._estimators.gp.arguments import ProcessEstimator
from mercer._estimators.gp.state import FIELDS, check_agreement
from mercer._estimators.gp.training import check_variances
from mercer._estimators.links import Targets
from mercer._solvers.gp.noise import own_noise
from mercer._solvers.gp.posterior import Context, Posterior
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, check_weights
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_flag, check_integer, check_level
from mercer._support.warnings import warn


class FittedProcess(ProcessEstimator):
    """The predictions of `GPRegressor`. Its posterior makes them, in standardised units."""

    n_jobs: int | None

    noise_: float
    _rows: Indices  # the centres' places among the training rows
    _centres: Rows
    _posterior: Posterior
    _has_own_noises: bool  # whether each training row had its own alpha
    _offset: Floats
    _scale: Floats
    _is_flat: bool
    _packed: Derived[Against]
    _mean: Derived[Expansion]

    _saved: ClassVar[Fields] = FIELDS
    _check_saved = staticmethod(check_agreement)

    def predict(
        self,
        X: MatrixLike,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = False,
        sample_weight: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
    ) -> Any:
        """Return the mean of the function, and perhaps its standard deviation or covariance.

        Before `fit`, `return_std` and `return_cov` give those of the prior.

        Parameters
        ----------
        X : array-like or sparse matrix
            The new rows.
        return_std : bool, default=False
            Whether to return the standard deviation too.
        return_cov : bool, default=False
            Whether to return the covariance between the rows too.
        include_noise : bool, default=False
            Whether those describe new observations, and not the function. As in training, the
            variance of a row's noise is (`noise_` + `alpha`) / `sample_weight`.
        sample_weight : float or array-like of shape (n,), default=None
            The weight of each new row, which is 1 by default.
        alpha : float or array-like of shape (n,), default=None
            The known noise of each new row. It is needed if each training row had its own.
        diagonal : array-like of shape (n,), default=None
            The k(x, x) of each new row. `return_std` needs it if the kernel is precomputed.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, n_targets)
            The predictions.
        std or cov : ndarray
            If asked for, its shape is (n,) or (n, n), with a last axis if y had several targets.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        has_spread = return_std or return_cov
        include_noise = check_flag("include_noise", include_noise)
        for name, is_unused, needed in (
            ("diagonal", diagonal is not None and not return_std, "return_std"),
            ("include_noise", include_noise and not has_spread, "return_std=True or return_cov"),
            ("sample_weight", sample_weight is not None and not include_noise, "include_noise"),
            ("alpha", alpha is not None and not include_noise, "include_noise"),
        ):
            if is_unused:
                warn(f"{name} has no effect without {needed}=True.")
        model = self._or_prior(X) if has_spread else self
        X = model._check_queries(X)
        context = model._context()
        if not has_spread:
            return model._shaped(model._means(context, X))
        noises = model._noises(X, sample_weight, alpha) if include_noise else 0.0
        if return_cov:
            covariance = model._covariance(context, X, X.shape[0] ** 2 * len(model._scale))
            np.fill_diagonal(covariance, covariance.diagonal() + noises)
            means, spread = model._means(context, X), covariance[:, :, None] * model._scale**2
        else:
            means, variances = model._moments(context, X, diagonal)
            means = model._unscaled(means)
            spread = np.sqrt(variances + noises)[:, None] * model._scale
        return model._shaped(means), model._shaped(spread)

    def predict_interval(
        self,
        X: MatrixLike,
        level: float = 0.9,
        *,
        sample_weight: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
    ) -> Floats:
        """Return an interval that holds a new observation with this probability.

        Parameters
        ----------
        X : array-like or sparse matrix
            The new rows.
        level : float, default=0.9
            The probability, between 0 and 1. The target is as likely to be above as below.
        sample_weight, alpha, diagonal : array-like of shape (n,), default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n, 2) or (n, n_targets, 2)
            The lower and the upper end.
        """
        radius = -ndtri((1 - check_level("level", level)) / 2)
        check_is_fitted(self)
        mean, deviation = self.predict(
            X, True, include_noise=True, sample_weight=sample_weight, alpha=alpha, diagonal=diagonal
        )
        return np.stack([mean - radius * deviation, mean + radius * deviation], axis=-1)

    def sample_y(
        self, X: MatrixLike, n_samples: int = 1, random_state: RandomStateLike = 0
    ) -> Floats:
        """Draw functions from the posterior, and return their values at these rows.

        Before `fit`, they are drawn from the prior.

        Parameters
        ----------
        X : array-like or sparse matrix
            The new rows.
        n_samples : int, default=1
            The number of functions to draw.
        random_state : int, RandomState or None, default=0
            The source of the random numbers.

        Returns
        -------
        ndarray of shape (n, n_samples) or (n, n_targets, n_samples)
            The values, without noise.
        """
        count, model = check_integer("n_samples", n_samples, at_least=1), self._or_prior(X)
        X, context = model._check_queries(X), model._context()
        size, outputs = X.shape[0], len(model._scale)
        linalg.require_factorisable(size)
        covariance = model._covariance(context, X, 5 * size**2 + 2 * size * outputs * count)
        values, root = linalg.eigh(covariance, context.threads)
        root *= np.sqrt(np.maximum(values, 0))
        normal = check_random_state(random_state).normal(size=(size, outputs * count))
        draws = linalg.matmul(root, normal, context.threads).reshape(size, outputs, count)
        draws *= model._scale[:, None]
        draws += model._means(context, X)[:, :, None]
        return draws[:, 0] if model._is_flat else draws

    def _or_prior(self, X: MatrixLike) -> Self:
        """Return this model if it is fitted, or else its prior for rows like X."""
        raise NotImplementedError

    def _function(self) -> "Expansion | PosteriorMean":
        """Return the mean, in the targets' units."""
        if (coef := self._posterior.coef) is None:
            return PosteriorMean(self)
        return Expansion(self.kernel_, self._centres, self._rows, coef * self._scale, self._offset)

    def _link(self) -> Targets:
        return Targets(self._is_flat)

    def _shaped(self, values: Floats) -> Floats:
        return values[..., 0] if self._is_flat else values

    def _standardised_mean(self) -> Expansion:
        """Return the mean of a posterior that is a sum over its centres."""
        coef = self._posterior.coef
        assert coef is not None
        return Expansion(self.kernel_, self._centres, self._rows, coef, np.zeros(coef.shape[1]))

    def _context(self) -> Context:
        kernel, centres = self.kernel_, (self._centres, self._rows)

        def against() -> Against:
            return self._packed.get((kernel,), lambda: kernel._against(*centres))

        return Context(
            kernel,
            self.noise_,
            self._centres,
            against,
            lambda X, threads: self._mean.get((kernel,), self._standardised_mean)(X, threads),
            thread_count(self.n_jobs),
            self._prediction_budget(),
        )

    def _means(self, context: Context, X: Rows) -> Floats:
        return self._unscaled(self._posterior.mean(context, X))

    def _unscaled(self, means: Floats) -> Floats:
        means *= self._scale
        means += self._offset
        return means

    def _moments(
        self, context: Context, X: Rows, diagonal: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        """Return the means and the variances in standardised units."""
        prior = self.kernel_._new_self_values(X, diagonal, context.threads)
        means, variances = self._posterior.moments(context, X, prior)
        return means, np.maximum(variances, 0)

    def _covariance(self, context: Context, X: Rows, further_entries: int) -> Floats:
        """Return the covariance in standardised units, if `further_entries` fit in memory too."""
        if not self.kernel_._rows_are_features:
            raise ValueError("A precomputed kernel does not hold the covariance of new rows.")
        size = X.shape[0]
        require_memory(
            8.0 * (size**2 + max(size * self._posterior.workspace, further_entries)),
            memory_budget(self.max_memory),
            f"The covariance of {size:,} rows",
            "Use return_std, or fewer rows.",
        )
        covariance = self._posterior.covariance(context, X)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def _new_alphas(self, alpha: ArrayLike | None, count: int) -> Floats | None:
        if alpha is None and self._has_own_noises:
            raise ValueError(
                "Each training row had its own alpha, so the noise of a new row is not known. "
                "Pass alpha for the new rows."
            )
        return None if alpha is None else check_variances(alpha, count)

    def _noises(self, X: Rows, sample_weight: ArrayLike | None, alpha: ArrayLike | None) -> Floats:
        """Return the variance of the noise of new rows."""
        weights = check_weights(sample_weight, X.shape[0], may_be_zero=True)
        if not weights.all():
            raise ValueError("A new row's sample_weight must be above 0, or its noise is infinite.")
        known = self._new_alphas(alpha, len(weights))
        return (
            self.noise_ + own_noise(self.kernel_, X) + (0 if known is None else known)
        ) / weights


class PosteriorMean(NamedTuple):
    """A mean that is no sum over centres, because it uses monomials or each row's neighbours."""

    process: FittedProcess

    def __call__(self, X: Rows, threads: int) -> Floats:
        return self.process._means(self.process._context()._replace(threads=threads), X)
