"""What a fitted Gaussian process predicts. `Posterior` says what its attributes mean."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from mercer._engine import linalg
from mercer._engine.gram import Against
from mercer._engine.threads import thread_count
from mercer._estimators.base import RandomStateLike
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import (
    CACHE,
    FLAG,
    INPUTS,
    NUMBER,
    Centres,
    Fields,
    FittedKernel,
    Integers,
    Maybe,
    Reals,
    Sizes,
    State,
    require,
)
from mercer._estimators.gp.arguments import ProcessEstimator
from mercer._solvers.gp.evidence import small_batches
from mercer._solvers.gp.weight_space import monomial_values
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_integer
from mercer.kernels import Kernel

# The first rows of V hold nearly all of its size, so they are summed apart from the others.
_LARGE_ROWS = 16


class FittedProcess(ProcessEstimator):
    """The saved state and the predictions of `GPRegressor`."""

    max_memory: float | None
    n_jobs: int | None

    kernel_: Kernel
    _rows: Indices
    _centres: Rows
    _coef: Floats
    _factor: Floats | None  # None stands for the identity
    _root: Floats | None
    _monomials: Indices | None
    _offset: Floats
    _scale: Floats
    _is_flat: bool
    _packed: Derived[tuple[Expansion, Against]]

    _saved: ClassVar[Fields] = {
        **INPUTS,
        "kernel_": FittedKernel(),
        "noise_": NUMBER,
        "log_marginal_likelihood_value_": NUMBER,
        "rows": Integers("rows", below="stored rows"),
        "centres": Centres("rows"),
        "coef": Reals("terms", "targets"),
        "factor": Maybe(Reals("terms", "terms")),
        "root": Maybe(Reals("terms", "terms")),
        "monomials": Maybe(Integers("terms", "degree")),
        "offset": Reals("targets"),
        "scale": Reals("targets"),
        "is_flat": FLAG,
        "packed": CACHE,
    }

    def predict(
        self,
        X: MatrixLike,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        diagonal: ArrayLike | None = None,
    ) -> Any:
        """Return the mean of the function, and perhaps its standard deviation or covariance.

        Parameters
        ----------
        X : array-like or sparse matrix
            The new rows.
        return_std : bool, default=False
            Whether to return the standard deviation too. It leaves out the noise.
        return_cov : bool, default=False
            Whether to return the covariance between the rows too. It leaves out the noise.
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
        if diagonal is not None and not return_std:
            warnings.warn("diagonal has no effect without return_std=True.", stacklevel=2)
        X, threads = self._check_queries(X), thread_count(self.n_jobs)
        if return_cov:
            covariance = self._covariance(X, threads, X.shape[0] ** 2 * len(self._scale))
            spread = covariance[:, :, None] * self._scale**2
        elif return_std:
            spread = np.sqrt(self._variances(X, diagonal, threads))[:, None] * self._scale
        mean = self._shaped(self._mean(X, threads))
        return (mean, self._shaped(spread)) if return_std or return_cov else mean

    def sample_y(
        self, X: MatrixLike, n_samples: int = 1, random_state: RandomStateLike = 0
    ) -> Floats:
        """Draw functions from the posterior, and return their values at these rows.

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
        count = check_integer("n_samples", n_samples, at_least=1)
        X, threads = self._check_queries(X), thread_count(self.n_jobs)
        size, outputs = X.shape[0], len(self._scale)
        linalg.require_factorisable(size)
        covariance = self._covariance(X, threads, 5 * size**2 + 2 * size * outputs * count)
        values, root = linalg.eigh(covariance, threads)
        root *= np.sqrt(np.maximum(values, 0))
        normal = check_random_state(random_state).normal(size=(size, outputs * count))
        draws = linalg.matmul(root, normal, threads).reshape(size, outputs, count)
        draws *= self._scale[:, None]
        draws += self._mean(X, threads)[:, :, None]
        return draws[:, 0] if self._is_flat else draws

    def _shaped(self, values: Floats) -> Floats:
        return values[..., 0] if self._is_flat else values

    def _pack(self) -> tuple[Expansion, Against]:
        def pack() -> tuple[Expansion, Against]:
            centres = self._centres, self._rows
            mean = Expansion(self.kernel_, *centres, self._coef, np.zeros(len(self._scale)))
            return mean, self.kernel_._against(*centres)

        return self._packed.get((self.kernel_,), pack)

    def _mean(self, X: Rows, threads: int) -> Floats:
        if self._monomials is None:
            mean = self._pack()[0](X, threads)
        else:
            mean = np.empty((X.shape[0], len(self._scale)))
            for span, batch in small_batches(X, sum(self._coef.shape), self._batch_budget()):
                values = monomial_values(batch, self._monomials)
                mean[span] = linalg.matmul(values, self._coef, threads)
        mean *= self._scale
        mean += self._offset
        return mean

    def _batch_budget(self) -> float:
        """Return the bytes that a batch may take."""
        # The default costs more to look up than a small prediction, and never limits a batch.
        return np.inf if self.max_memory is None else memory_budget(self.max_memory)

    def _whitened(self, X: Rows, threads: int) -> list[Floats]:
        """Return V, with a column for each row: the covariance is K − VᵀV, or VᵀV in monomials.

        It comes in two parts, because one sum would lose its many small rows beside the first.
        """
        if self._monomials is None:
            V = self._pack()[1](X, threads).to_array()
        else:
            V = monomial_values(X, self._monomials).T
        if self._factor is not None:
            linalg.solve_lower(self._factor, V, threads)
        if self._root is not None:
            V = linalg.matmul(self._root, V, threads)
        return np.split(V, [_LARGE_ROWS]) if len(V) > _LARGE_ROWS else [V]

    def _variances(self, X: Rows, diagonal: ArrayLike | None, threads: int) -> Floats:
        prior = self.kernel_._new_self_values(X, diagonal, threads)
        variances, sign = (prior.copy(), -1) if self._monomials is None else (0 * prior, 1)
        for span, batch in small_batches(X, len(self._coef), self._batch_budget()):
            for V in self._whitened(batch, threads):
                variances[span] += sign * np.einsum("ij,ij->j", V, V)
        return np.maximum(variances, 0)

    def _covariance(self, X: Rows, threads: int, further_entries: int) -> Floats:
        """Return the covariance in standardised units, if `further_entries` fit in memory too."""
        if not self.kernel_._rows_are_features:
            raise ValueError("A precomputed kernel does not hold the covariance of new rows.")
        size = X.shape[0]
        whitened = size * len(self._coef) * (1 if self._root is None else 2)
        require_memory(
            8.0 * (size**2 + max(whitened, further_entries)),
            memory_budget(self.max_memory),
            f"The covariance of {size:,} rows",
            "Use return_std, or fewer rows.",
        )
        if self._monomials is None:
            covariance, sign = self.kernel_._gram(X, threads).to_array(), -1
        else:
            covariance, sign = np.zeros((size, size)), 1
        for V in self._whitened(X, threads):
            linalg.add_product(covariance, V.T, V, threads, scale=sign)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        if (monomials := state["monomials"]) is None:
            require(sizes["terms"] == sizes["rows"], "its coefficients do not match its rows")
            require(state["factor"] is not None or state["root"] is not None, "it has no variances")
        else:
            require(
                monomials.max(initial=0) <= sizes["features"], "a monomial has an unknown feature"
            )
            require(state["factor"] is not None, "it has no variances")
