"""Features from the similarities to a few landmarks."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer._engine import linalg
from mercer._engine.gram import Against
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelLike, RandomStateLike
from mercer._estimators.features.base import FeatureMap, TrainingRows
from mercer._solvers.landmarks import kmeans_landmarks, pivot_landmarks
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    Values,
    batches,
    is_float_table,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer._support.objects import is_vector
from mercer._support.parameters import Message, check_choice, check_flag, check_integer
from mercer._support.progress import Progress
from mercer._support.warnings import warn
from mercer.kernels._inputs import narrowed

_DEFAULT_COUNT = 100

# If the largest k(x, x) is over this many times the median, its rounding errors would hide the
# other landmarks. The matrix is then scaled first.
_MAX_DIAGONAL_RANGE = 1e3

_POOL_PER_LANDMARK = 10
_SMALLEST_POOL = 20_000


@dataclass(eq=False, repr=False)
class Nystroem(FeatureMap):
    """A map from a row to its kernel values against landmarks, whitened so ψ(x)·ψ(z) ≈ k(x, z).

    Parameters
    ----------
    kernel : str, Kernel or callable, default="rbf"
        A name, a kernel object, or a function of two single rows and `kernel_params`.
    gamma : float or {"scale", "median", "auto"}, default=None
        The gamma of a named kernel. `None` means 1 / n_features, or 1 for "chi2".
    coef0 : float, default=None
        The constant term of a named kernel. `None` means 1.
    degree : float, default=None
        The degree of "poly". `None` means 3.
    kernel_params : dict, default=None
        Keyword arguments for a kernel function. With a named kernel, they stand in for a `gamma`,
        `coef0` or `degree` that is `None`.
    n_components : int, default=100
        The number of landmarks, and of output columns.
    landmarks : {"uniform", "rpcholesky", "kmeans"} or array-like, default="uniform"
        "uniform" draws the landmarks from the training rows. "rpcholesky" draws each one where the
        earlier ones explain least, and "kmeans" takes cluster means. Those two look at up to 10
        rows for each landmark, or 20,000 if that is more, and skip isolated rows. You can also give
        your own landmarks, as row numbers or as points. They then replace `n_components`.
    whiten : bool, default=True
        If False, the outputs are the plain similarities [k(z₁, x), ..., k(z_L, x)].
    random_state : int or RandomState, default=None
        The seed of the random draw.
    verbose : bool, default=False
        Whether `fit` and `transform` show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    components_ : ndarray or sparse matrix of shape (n_components, n_features)
        The landmarks.
    component_indices_ : ndarray of shape (n_components,) or None
        The landmarks' row numbers, if they are training rows.
    normalization_ : ndarray of shape (n_components, n_components) or None
        The inverse square root of the landmarks' kernel matrix, if the map whitens. It is computed
        on first use.
    """

    kernel: KernelLike = "rbf"
    _: KW_ONLY
    gamma: float | str | None = None
    coef0: float | None = None
    degree: float | None = None
    kernel_params: dict[str, Any] | None = None
    n_components: int = _DEFAULT_COUNT
    landmarks: str | MatrixLike = "uniform"
    whiten: bool = True
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **FeatureMap._saved,
        **fields.KERNEL,
        "components_": fields.StoredRows("outputs"),
        "component_indices_": fields.Maybe(fields.Integers("outputs", below="stored rows")),
        "whitens": fields.FLAG,
        "whitening": fields.Remembered(fields.Reals("outputs", "outputs"), ("components_",)),
    }

    @property
    def normalization_(self) -> Floats | None:
        check_is_fitted(self)
        return self._whitening_matrix(thread_count(self.n_jobs)) if self._whitens else None

    def _whitening_matrix(self, threads: int) -> Floats:
        def make() -> Floats:
            shape = (6, self._n_features_out, self._n_features_out)
            require_room(shape, 8, "The whitening's matrices", "Use fewer landmarks.")
            root: Floats = read_only(_inverse_square_root(self._landmark_matrix(threads), threads))
            return root

        return self._whitening.get((self.components_,), make)

    def _learn(self, sample: TrainingRows, threads: int, progress: Progress) -> int:
        self._whitens = check_flag("whiten", self.whiten)
        self._kernel = self._resolve_kernel(sample)
        if not self._kernel._rows_are_features:
            self._kernel._gram(sample.X, threads)  # This checks the matrix's shape and symmetry.
        indices, points = self._choose(sample, threads, progress)
        self.component_indices_ = None if indices is None else read_only(indices)
        self.components_ = read_only(self._kernel._without_unread(self._as_rows(points)))
        self._packed: Derived[Against] = Derived()
        self._whitening: Derived[Floats] = Derived()
        self._n_features_out = int(self.components_.shape[0])
        # A kernel that fails should do so now, and not at the first transform.
        self._against()(self.components_, threads).diagonal()
        return self._n_features_out

    def _choose(
        self, sample: TrainingRows, threads: int, progress: Progress
    ) -> tuple[Indices | None, Rows]:
        """Return the landmarks' row numbers, if they are rows, and their points."""
        count = check_integer("n_components", self.n_components, at_least=1)
        if not isinstance(self.landmarks, str):
            indices, points = self._given(sample)
            if count not in (_DEFAULT_COUNT, points.shape[0]):
                warn(
                    f"n_components={count} has no effect, because {points.shape[0]} landmarks are "
                    "given."
                )
            return indices, points
        method = check_choice("landmarks", self.landmarks, ("uniform", "kmeans", "rpcholesky"))
        if count > sample.size:
            problem = f"is more than the {sample.size} rows, so every row is a landmark."
            warn(Message(problem, "n_components", count))
        random, count = check_random_state(self.random_state), min(count, sample.size)
        if method == "uniform":
            X, rows, _ = sample.at(sample.draw(count, random))
            return rows, X
        if self._whitens:  # The search is slow, so a map that could never be used is refused first.
            require_room((count, count), 8, "The landmarks' matrix", "Use fewer landmarks.")
        pool = sample.draw(max(_POOL_PER_LANDMARK * count, _SMALLEST_POOL), random)
        X, rows, weights = sample.at(np.sort(pool))
        X = self._as_rows(X)
        if method == "rpcholesky":
            require_room((len(rows), count), 8, "The pivots' factor", 'Use landmarks="uniform".')
        elif not (self._kernel._rows_are_features and is_float_table(X)):
            raise ValueError('landmarks="kmeans" needs rows of numbers. Use "rpcholesky".')
        gram = self._kernel._against(X, rows)(X, threads)
        if method == "kmeans":
            return None, kmeans_landmarks(X, gram, weights, count, random, progress)
        pivots = pivot_landmarks(gram, weights, count, random, progress)
        return rows[pivots], take_rows(X, pivots)

    def _given(self, sample: TrainingRows) -> tuple[Indices | None, Rows]:
        """Check the user's own landmarks, and return them as `_choose` does."""
        if is_vector(self.landmarks):
            indices, count = np.asarray(self.landmarks), sample.shape[0]
            are_integers = indices.dtype.kind in "iu" and len(indices) > 0
            if not (are_integers and 0 <= indices.min() <= indices.max() < count):
                raise ValueError(f"landmarks must be row numbers from 0 to {count - 1}, or points.")
            indices = indices.astype(np.int64)
            return indices, sample.take(indices)
        if not self._kernel._rows_are_features:
            raise ValueError("With a precomputed kernel, landmarks must be row numbers.")
        try:
            points = self._as_rows(self.landmarks)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"landmarks must be a method, row numbers or points: {error}"
            ) from None
        self._require_same_columns("landmarks", self.landmarks)
        if points.shape[1:] != sample.shape[1:]:
            raise ValueError(f"landmarks has shape {points.shape}, but X has shape {sample.shape}.")
        return None, take_rows(points, np.arange(points.shape[0]))  # a copy

    def _against(self) -> Against:
        landmarks: tuple[Rows, Any] = (self.components_, self.component_indices_)
        if self.components_.shape[0] != self._n_features_out:
            raise ValueError(f"components_ must have the fit's {self._n_features_out} landmarks.")
        return self._packed.get(landmarks, lambda: self._kernel._against(*landmarks))

    def _landmark_matrix(self, threads: int) -> Floats:
        return self._similarities(self.components_, threads)

    def _similarities(self, X: Rows, threads: int) -> Floats:
        return np.asarray(self._against()(X, threads).T.to_array(), np.float64)

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        if not self._whitens:
            gram = self._against()(X, threads).T
            return narrowed(gram.to_array(single=dtype == np.float32), dtype)
        whitening, width = self._whitening_matrix(threads), self._n_features_out
        features = np.empty((X.shape[0], width), dtype)
        for rows, batch in batches(X, width):
            # Whitening magnifies rounding errors, so it works in float64 whatever the input.
            features[rows] = linalg.matmul(self._similarities(batch, threads), whitening.T, threads)
        return features

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        needs_rows = "stored rows" in sizes and state["component_indices_"] is None
        fields.require(sizes["outputs"] and not needs_rows, "it has no landmarks")


def _inverse_square_root(matrix: Floats, threads: int) -> Floats:
    """Return the symmetric K^(−½), without the directions that are lost in rounding.

    Only the map's outputs use it, because they must equal scikit-learn's. Solvers whiten with
    `PivotedCholesky`, which spans the same functions at a fraction of the cost.
    """
    diagonal = matrix.diagonal()
    is_scaled = diagonal.max() > _MAX_DIAGONAL_RANGE * np.median(diagonal) > 0 <= diagonal.min()
    lengths = lengths_of(diagonal if is_scaled else np.ones(len(matrix)))[:, None]
    matrix /= lengths
    matrix /= lengths.T
    values, vectors = linalg.eigh(matrix, threads)
    del matrix, diagonal
    kept = np.abs(values) > np.abs(values).max() * np.sqrt(len(values)) * np.finfo(np.float64).eps
    roots, vectors = np.sign(values[kept]) * np.sqrt(np.abs(values[kept])), vectors[:, kept]
    rotation = vectors
    if is_scaled:
        # Any rotation gives the same products of features. This one gives the symmetric root's.
        left, _, right = linalg.svd(lengths * vectors * roots, threads)
        rotation = linalg.matmul(left, right, threads)
    return linalg.matmul(rotation, (vectors / roots / lengths).T, threads)
