"""Features from the similarities to a few landmarks."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from mercer._arrays import (
    Floats,
    MatrixLike,
    Rows,
    Values,
    batches,
    is_single,
    read_only,
    take_rows,
)
from mercer._base import Derived, KernelLike, RandomStateLike, all_or_nothing
from mercer._features.base import FeatureMap
from mercer._native import core
from mercer._parameters import check_choice, check_flag, check_integer
from mercer._sources import Against
from mercer._threads import limit_blas, thread_count
from mercer.kernels._algebra import narrowed
from mercer.kernels._gamma import Sample


class Nystroem(FeatureMap):
    """Maps a row to its kernel values against landmarks, whitened so that ψ(x)·ψ(z) ≈ k(x, z).

    Parameters
    ----------
    kernel : a name, a kernel object, or a function of two single rows and `kernel_params`.
    gamma, coef0, degree : of a named kernel. By default 1 / features, 1 and 3.
    n_components : the number of landmarks, and of output columns.
    landmarks : "uniform" draws them from the training rows, without replacement.
    whiten : False gives the plain similarities [k(z₁, x), ..., k(z_L, x)].
    random_state : seeds the draw.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    components_, component_indices_ : the landmarks, and their places among the training rows.
    normalization_ : the inverse square root of the landmarks' matrix; `None` if not whitened.
    """

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        gamma: float | str | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = 100,
        landmarks: str = "uniform",
        whiten: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.landmarks = landmarks
        self.whiten = whiten
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Draw the landmarks from the rows of X."""
        count = check_integer("n_components", self.n_components, at_least=1)
        check_choice("landmarks", self.landmarks, ("uniform",))
        whiten, threads = check_flag("whiten", self.whiten), thread_count(self.n_jobs)
        X = self._check_training(X)
        if count > X.shape[0]:
            warnings.warn(
                f"n_components={count} is more than the {X.shape[0]} rows, so every row is a "
                "landmark.",
                stacklevel=3,
            )
        self._kernel = self._resolve_kernel(Sample.unweighted(X))
        indices = check_random_state(self.random_state).permutation(X.shape[0])[:count].copy()
        gram = self._kernel._source().square(X, indices)
        with limit_blas(self.n_jobs):
            self.normalization_ = _inverse_square_root(gram, threads) if whiten else None
        self.component_indices_ = read_only(indices)
        self.components_ = read_only(take_rows(X, indices))
        self._n_features_out = len(indices)
        self._packed: Derived[Against] = Derived()
        return self

    def transform(self, X: MatrixLike) -> Values:
        """The features of each row, in the dtype of X."""
        X = self._check_queries(X)
        dtype = np.dtype(np.float32 if is_single(X) else np.float64)
        if self.normalization_ is None:
            return self._similarities(X, dtype)
        with limit_blas(self.n_jobs):
            if dtype == np.float64:
                return self._whitened(X)
            # Whitening magnifies rounding errors, so it works in float64 whatever the input.
            features = np.empty((X.shape[0], self._n_features_out), dtype)
            for rows, batch in batches(X, self._n_features_out):
                features[rows] = self._whitened(batch)
            return features

    def _similarities(self, X: Rows, dtype: np.dtype[Any]) -> Values:
        landmarks = (self.components_, self.component_indices_)
        against = self._packed.get(landmarks, lambda: self._kernel._source().against(*landmarks))
        threads = thread_count(self.n_jobs)
        values = core.to_array(against(X).transposed(), single=dtype == np.float32, threads=threads)
        return narrowed(values, dtype)

    def _whitened(self, X: Rows) -> Values:
        # All the similarities come first: OpenMP's and BLAS's idle threads spin, so they would
        # slow each other if they took turns.
        features = self._similarities(X, np.dtype(np.float64))
        for _, batch in batches(features, self._n_features_out):
            batch[:] = batch @ self.normalization_
        return features


def _inverse_square_root(gram: core.Gram, threads: int) -> Floats:
    """Directions that are lost in rounding, as with repeated landmarks, are dropped."""
    matrix = core.to_array(gram, lower_only=True, single=False, threads=threads)
    values, vectors = np.linalg.eigh(matrix, UPLO="L")
    kept = np.abs(values) > np.abs(values).max() * np.sqrt(len(values)) * np.finfo(np.float64).eps
    values, vectors = values[kept], vectors[:, kept]
    root: Floats = (vectors * (np.sign(values) / np.sqrt(np.abs(values)))) @ vectors.T
    return root
