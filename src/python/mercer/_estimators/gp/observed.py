"""What a Gaussian process says about its own training data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.gp.prediction import FittedProcess
from mercer._estimators.gp.training import Training
from mercer._solvers.gp.evidence import ExactPosterior
from mercer._solvers.gp.posterior import Observations
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats, Indices, Rows, as_dense, read_only
from mercer._support.memory import memory_budget


def informative(data: Observations, varies: Indices) -> Observations:
    """Leave out the constant targets, unless all are. They would only drive the noise to 0."""
    is_mixed = 0 < len(varies) < data.targets.shape[1]
    return data._replace(targets=data.targets[:, varies]) if is_mixed else data


class ObservedProcess(FittedProcess):
    """The methods and attributes of `GPRegressor` that read its training rows."""

    log_marginal_likelihood_value_: float
    _training: Training | None

    def loo_predictions(self, return_std: bool = False, *, include_noise: bool = False) -> Any:
        """Predict each training row from all the others, without fitting again.

        The kernel, the noise and the scaling of the targets stay those of the whole fit.

        Parameters
        ----------
        return_std : bool, default=False
            Whether to return the standard deviation too.
        include_noise : bool, default=False
            Whether that includes the row's own noise, which is infinite if its weight is 0.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, n_targets)
            The predictions, for the rows of `fit` and then those of each `partial_fit`.
        std : ndarray
            If asked for, it has the same shape.
        """
        training, context = self._kept("loo_predictions"), self._context()
        data, places = training.standardised(self._centres)[0], training.places
        means, variances, noises = self._posterior.leave_one_out(context, data)
        means, variances, noises = means[places], np.maximum(variances[places], 0), noises[places]
        # An observation may stand for several copies. The others then still count, as an
        # observation with the rest of its weight.
        shares = training.weights / data.weights[places]
        others = variances * (1 - shares)
        gains = others / (others + noises)
        means += gains[:, None] * (data.targets[places] - means)
        variances *= 1 - gains
        if (X := training.unweighted) is not None:
            idle, is_stored = np.flatnonzero(places < 0), not self.kernel_._rows_are_features
            diagonal = as_dense(X[:, idle]).diagonal() if is_stored else None
            means[idle], variances[idle] = self._moments(context, X, diagonal)
        means = self._shaped(self._unscaled(means))
        if not return_std:
            return means
        if include_noise:
            variances += np.divide(noises, shares, np.full(len(shares), np.inf), where=shares > 0)
        return means, self._shaped(np.sqrt(variances)[:, None] * self._scale)

    def log_marginal_likelihood(
        self, theta: ArrayLike | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Return the log likelihood of the training data under other parameters.

        Parameters
        ----------
        theta : array-like, default=None
            The logarithms of the parameters. If `kernel` is one of scikit-learn's, this is laid out
            as its `theta`. Otherwise it holds the learnt parameters in the order in which `kernel_`
            prints them, and may end with the noise. None means the fitted values.
        eval_gradient : bool, default=False
            Whether to return the gradient by `theta` too. It needs a `theta`.
        clone_kernel : bool, default=True
            It has no effect, because kernels never change.

        Returns
        -------
        float, or a float and an ndarray
            The log likelihood, which is −∞ if the matrix is not positive definite.
        """
        check_is_fitted(self)
        if theta is None:
            if eval_gradient:
                raise ValueError("eval_gradient=True needs a theta.")
            return self.log_marginal_likelihood_value_
        training = self._kept("log_marginal_likelihood(theta)", needs_features=True)
        data, scaling = training.standardised(self._centres)
        kernel, noise, chained = self._at_theta(theta, self._noise_beside_theta())
        process = self._posterior.process(
            informative(data, scaling.varies),
            thread_count(self.n_jobs),
            memory_budget(self.max_memory),
        )
        try:
            with limit_blas(self.n_jobs):
                if not eval_gradient:
                    return process.likelihood(kernel, noise)
                value, slopes = process.evidence(kernel, noise)
        except NotPositiveDefiniteError:
            return (-np.inf, np.zeros(np.shape(theta))) if eval_gradient else -np.inf
        return value, chained(slopes)

    @property
    def solver_(self) -> str:
        """It is "cholesky", "ridge", "vecchia", "inducing", or "monomials" for a polynomial."""
        check_is_fitted(self)
        return self._posterior.solver

    @property
    def X_train_(self) -> Rows:
        """The training rows of positive weight, without the copies that learning merged."""
        self._kept("X_train_", AttributeError, needs_features=True)
        return self._centres

    @property
    def y_train_(self) -> Floats:
        """The targets of those rows, after `normalize_y`."""
        data, _ = self._kept("y_train_", AttributeError).standardised(self._centres)
        return self._shaped(data.targets)

    @property
    def alpha_(self) -> Floats:
        """The coefficient of each of those rows in the mean."""
        self._kept("alpha_", AttributeError)
        if (coef := self._posterior.coef) is None:
            raise AttributeError(f"A model with solver_={self.solver_!r} has no alpha_.")
        return read_only(self._shaped(coef).view())

    @property
    def L_(self) -> Floats:
        """The lower Cholesky factor of their kernel matrix with the noise."""
        check_is_fitted(self)
        if not isinstance(self._posterior, ExactPosterior):
            raise AttributeError(f"A model with solver_={self.solver_!r} has no L_.")
        factor = self._posterior.factor
        return read_only(factor.to_array() if len(factor.tail) else factor.head.view())

    def _noise_beside_theta(self) -> float:
        """Return the part of `noise_` that no WhiteKernel sets."""
        raise NotImplementedError

    def _kept(
        self, what: str, error: type[Exception] = ValueError, *, needs_features: bool = False
    ) -> Training:
        """Return the training data, or raise the error if the model lacks what is needed."""
        check_is_fitted(self)
        if self._training is None:
            raise error(
                f"{what} needs the training data. A model with n_inducing does not keep them, and "
                "nor does one from a file before format 4. Fit again, without n_inducing."
            )
        if needs_features and not self.kernel_._rows_are_features:
            raise error(f"{what} needs the training rows, but the kernel is precomputed.")
        return self._training
