"""What every feature map shares."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, get_tags

from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import KernelEstimator, all_or_nothing
from mercer._estimators.expansion import map_batches
from mercer._estimators.fields import INPUTS, Count, Fields
from mercer._estimators.summary import Facts, arguments_text
from mercer._support import arrays
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, Values, is_single, take_rows
from mercer._support.memory import require_room
from mercer._support.progress import Progress, progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample


class TrainingRows(Sample):
    """The rows that a map is fitted on.

    A map reads them only through the methods below and those of `Sample`, so they need not be in
    memory. If they are not, `X` is a stand-in with the same columns, means and variances.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of all the rows, with or without weight."""
        return tuple(self.X.shape)

    @property
    def is_single(self) -> bool:
        return is_single(self.X)

    def draw(self, count: int, random: np.random.RandomState) -> Indices:
        """Return up to `count` distinct places among the rows that have weight, in random order."""
        # This is `permutation`, in half the memory.
        order = np.arange(self.size, dtype=np.min_scalar_type(self.size))
        random.shuffle(order)
        return order[:count].astype(np.int64)

    def take(self, numbers: Indices) -> Rows:
        """Return the rows with these numbers, which count all the rows."""
        return take_rows(self.X, numbers)


class FeatureMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """A transformer that takes sparse rows, keeps float32 and names its outputs."""

    verbose: bool | int
    n_jobs: int | None
    _n_features_out: int
    _gamma: float

    _saved: ClassVar[Fields] = {**INPUTS, "n_features_out": Count("outputs")}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Set up the map for rows like those of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        return self._fit(X, None, verbose=self.verbose)

    def transform(self, X: MatrixLike) -> Values:
        """Return the features of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to map.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            It is float32 if X is, and float64 otherwise.
        """
        X = self._check_queries(X)
        dtype = np.dtype(np.float32 if is_single(X) else np.float64)
        remedy = "Transform fewer rows at a time, or let LowRankRidge or LowRankSVC stream them."
        require_room((X.shape[0], self._n_features_out), dtype.itemsize, "The features", remedy)
        threads = thread_count(self.n_jobs)
        if not self.verbose:  # One call writes the features in place.
            return self._features(X, dtype, threads)
        with progress_bar(f"{type(self).__name__}, features", self.verbose) as progress:

            def features(_: slice, batch: Rows) -> Values:
                return self._features(batch, dtype, threads)

            return np.asarray(map_batches(features, X, self._n_features_out, progress))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_facts(self, unit: float) -> Facts:
        facts = super()._fit_facts(unit)
        # Some maps keep only their frequencies or monomials, so their arguments name the kernel.
        gamma = {"gamma": self._gamma} if hasattr(self, "_gamma") else {}
        given = arguments_text({"kernel": self.kernel} | self._kernel_arguments() | gamma)
        return facts | {"kernel": facts.get("kernel", given.removeprefix("kernel="))}

    def _keep_gamma(self, kernel: Kernel) -> None:
        """Keep the number that was chosen for a named kernel, which the summary shows."""
        if isinstance(self.kernel, str) and isinstance(gamma := getattr(kernel, "gamma", 0), float):
            self._gamma = gamma

    def _fit(
        self,
        X: MatrixLike,
        weights: Floats | None,
        n_jobs: int | None = None,
        *,
        verbose: bool | int,
    ) -> Self:
        # A map reads few of the rows, so they are converted only as it asks for them.
        is_pairwise = get_tags(self).input_tags.pairwise
        X = self._check_training(X, form=arrays.ROW_FORMAT if is_pairwise else arrays.LAZY_FORMAT)
        weights = np.ones(X.shape[0]) if weights is None else weights
        with progress_bar(type(self).__name__, verbose) as progress:
            return self._fit_to(TrainingRows.weighted(X, weights), n_jobs, progress)

    def _fit_to(self, sample: TrainingRows, n_jobs: int | None, progress: Progress) -> Self:
        """Fit the map. `n_jobs` is the model's, and applies if the map's own `n_jobs` is None."""
        n_jobs = n_jobs if self.n_jobs is None else self.n_jobs
        with limit_blas(n_jobs):
            self._n_features_out = self._learn(sample, thread_count(n_jobs), progress)
        return self

    def _learn(self, sample: TrainingRows, threads: int, progress: Progress) -> int:
        """Set the fitted attributes, and return the number of features."""
        raise NotImplementedError

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        """Return the features of rows that have been checked."""
        raise NotImplementedError
