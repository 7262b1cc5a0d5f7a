"""What a fitted Gaussian process classifier predicts, from the moments of its latent functions.

A model file holds each row's noise, but no factor. The factors are made again when a variance is
first needed, because there is one for each class and they are far larger than the rest.
"""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from mercer._engine.gram import Against, Gram
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.classes import AgainstRest, require_classes_for
from mercer._estimators.expansion import Expansion
from mercer._estimators.gp.arguments import ProcessEstimator
from mercer._estimators.links import Highest
from mercer._solvers.gp.chances import log_chances
from mercer._solvers.gp.laplace import Spread
from mercer._solvers.gp.posterior import Context
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory

# A float32 matrix has a constant diagonal if it varies by less than this share.
_ROUNDING = 1e-6

SOLVERS = ("cholesky", "vecchia")


def bytes_per_function(solver: str, size: int) -> float:
    return 8.0 * size**2 if solver == "cholesky" else 8e6 + 400.0 * size


class LatentClassifier(ClassifierMixin, ProcessEstimator):
    """The saved state and the predictions of `GPClassifier`."""

    n_jobs: int | None

    classes_: NDArray[Any]
    solver_: str
    temperature_: float
    _rows: Indices
    _centres: Rows
    _matrix: Floats | None  # among the centres, if the kernel is precomputed
    _labels: Indices
    _weights: Floats
    _coef: Floats
    _noises: Floats
    _packed: Derived[tuple[Expansion, Against]]
    _factors: Derived[list[Spread]]

    _saved: ClassVar[fields.Fields] = {
        **fields.INPUTS,
        **fields.CLASSES,
        "kernel_": fields.FittedKernel(),
        "n_classes_": fields.Count("classes"),
        "solver_": fields.TEXT,
        "is_likeliest": fields.Sometimes(fields.FLAG),
        "temperature_": fields.NUMBER,
        "log_marginal_likelihood_value_": fields.NUMBER,
        "rows": fields.Integers("rows", below="stored rows"),
        "centres": fields.Centres("rows"),
        "matrix": fields.Maybe(fields.Reals("rows", "rows")),
        "labels": fields.Integers("rows", below="classes"),
        "weights": fields.Reals("rows"),
        "coef": fields.Reals("rows", "targets"),
        "noises": fields.Reals("rows", "targets"),
        "packed": fields.CACHE,
        "factors": fields.CACHE,
    }

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        AgainstRest._check_saved(state, sizes)
        has_matrix = state["matrix"] is not None
        fields.require(has_matrix == ("stored rows" in sizes), "matrix does not suit the kernel")
        solvers = ["cholesky"] if has_matrix else SOLVERS
        fields.require(state["solver_"] in solvers, "solver_ does not suit it")
        is_positive = sizes["rows"] and (state["noises"] > 0).all() and (state["weights"] > 0).all()
        fields.require(is_positive, "it needs rows with a positive noise and weight")
        fields.require(0 < state["temperature_"] < np.inf, "temperature_ is not positive")

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> NDArray[Any]:
        """Return the likeliest class of each row. The arguments are those of `predict_proba`."""
        if len(getattr(self, "classes_", ())) != 2:
            scores = self.predict_log_proba(X, diagonal=diagonal)
        else:  # No variance changes which of two classes is likelier.
            scores = self._means(self._check_queries(X))
        return self._link().predict(scores)

    def predict_proba(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Return each class's probability, averaged over the uncertainty of the latent function.

        Parameters
        ----------
        X : array-like or sparse matrix
            The new rows.
        diagonal : array-like of shape (n,), default=None
            The k(x, x) of each new row. A precomputed kernel needs it, unless that value was the
            same for all training rows.

        Returns
        -------
        ndarray of shape (n, n_classes)
            A column for each of `classes_`.
        """
        return np.exp(self.predict_log_proba(X, diagonal=diagonal))

    def predict_log_proba(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Return the logarithm of `predict_proba`. It stays finite where that rounds to 0."""
        moments = self._moments(self._check_queries(X), diagonal)
        return log_chances(*moments, self.temperature_)

    def latent_mean_and_variance(
        self, X: MatrixLike, *, diagonal: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """Return the mean and the variance of the log odds.

        With two classes, each has shape (n,), and is about the second class. With more, each has a
        column for every class against the rest. The arguments are those of `predict_proba`.
        """
        means, variances = self._moments(self._check_queries(X), diagonal)
        return (means[:, 0], variances[:, 0]) if means.shape[1] == 1 else (means, variances)

    def _means(self, X: Rows) -> Floats:
        require_classes_for(self._coef.shape[1], self.classes_)
        return self._function()(X, thread_count(self.n_jobs))

    def _function(self) -> Expansion:
        """Return the means of the latent functions."""
        return self._pack()[0]

    def _link(self) -> Highest:
        return Highest(self.classes_)

    def _pack(self) -> tuple[Expansion, Against]:
        def pack() -> tuple[Expansion, Against]:
            centres, zeros = (self._centres, self._rows), np.zeros(self._coef.shape[1])
            means = Expansion(self.kernel_, *centres, self._coef, zeros)
            return means, self.kernel_._against(*centres)

        return self._packed.get((self.kernel_,), pack)

    def _moments(self, X: Rows, diagonal: ArrayLike | None) -> tuple[Floats, Floats]:
        threads = thread_count(self.n_jobs)
        if diagonal is None and self._matrix is not None:
            own = self._matrix.diagonal()
            is_constant = np.ptp(own) <= _ROUNDING * abs(own[0])
            diagonal = np.full(X.shape[0], own[0]) if is_constant else None
        prior, means = self.kernel_._new_self_values(X, diagonal, threads), self._means(X)
        expansion, against = self._pack()
        budget = self._prediction_budget()
        context = Context(
            self.kernel_, 0, self._centres, lambda: against, expansion, threads, budget
        )
        variances = [each.posterior.variances(context, X, prior) for each in self._spreads()]
        return means, np.maximum(np.column_stack(variances), 0)

    def _training_gram(self) -> Gram:
        threads = thread_count(self.n_jobs)
        if self._matrix is not None:
            return Gram.of_array(self._matrix, threads)
        return self.kernel_._gram(self._centres, threads)

    def _require_memory(self, solver: str, size: int, functions: int) -> float:
        """Return the bytes that each function may take, if they are enough for this solver."""
        budget, each = memory_budget(self.max_memory), bytes_per_function(solver, size)
        what = f'solver="{solver}" on {size:,} rows and {len(self.classes_):,} classes'
        require_memory(
            functions * each, budget, what, "Raise it, or use LowRankLogisticRegression."
        )
        return budget / functions

    def _spreads(self) -> list[Spread]:
        def make() -> list[Spread]:
            budget = self._require_memory(self.solver_, *self._noises.shape)
            gram = self._training_gram()
            if self.solver_ == "cholesky":
                return [Spread.exact(gram, noises) for noises in self._noises.T]
            return [Spread.approximate(gram, noises, budget) for noises in self._noises.T]

        return self._factors.get((self.kernel_,), make)
