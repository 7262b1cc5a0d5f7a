"""Features from the similarities to a few landmarks."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer._engine import linalg
from mercer._engine.gram import Against
from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import KernelLike, RandomStateLike
from mercer._estimators.features.base import FeatureMap, TrainingRows
from mercer._estimators.fields import (
    FLAG,
    KERNEL,
    Fields,
    Integers,
    Maybe,
    Reals,
    Remembered,
    Sizes,
    State,
    require,
)
from mercer._solvers.landmarks import kmeans_landmarks, pivot_landmarks
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    Values,
    batches,
    column_names,
    is_float_table,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer._support.objects import is_vector
from mercer._support.parameters import check_choice, check_flag, check_integer
from mercer.kernels._base import narrowed

_DEFAULT_COUNT = 100

# Beyond this range of the diagonal, the long landmarks' rounding would hide the short ones.
_MAX_DIAGONAL_RANGE = 1e3

_POOL_PER_LANDMARK = 10
_SMALLEST_POOL = 20_000


class Nystroem(FeatureMap):
    """Maps a row to its kernel values against landmarks, whitened so that ψ(x)·ψ(z) ≈ k(x, z).

    Parameters
    ----------
    kernel : a name, a kernel object, or a function of two single rows and `kernel_params`.
    gamma, coef0, degree : of a named kernel. By default 1 / features, 1 and 3.
    kernel_params : for a function. With a name, they stand in for a gamma, coef0 or degree of None.
    n_components : the number of landmarks, and of output columns.
    landmarks : "uniform" draws them from the training rows. "rpcholesky" draws each where those
        before it explain least, and "kmeans" takes cluster means. Both look at up to 10 rows a
        landmark, or 20,000, and pass over lone far rows. Or give your own, as row numbers or
        points, in place of `n_components`.
    whiten : False gives the plain similarities [k(z₁, x), ..., k(z_L, x)].
    random_state : seeds the draw.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    components_, component_indices_ : the landmarks, and their rows, if they are rows.
    normalization_ : the inverse square root of the landmarks' matrix, computed on first use;
        `None` if not whitened.
    """

    _saved: ClassVar[Fields] = {
        **FeatureMap._saved,
        **KERNEL,
        "components_": Reals("outputs", "features", may_be_sparse=True),
        "component_indices_": Maybe(Integers("outputs", below="stored rows")),
        "whitens": FLAG,
        "whitening": Remembered(Reals("outputs", "outputs"), ("components_",)),
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        gamma: float | str | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = _DEFAULT_COUNT,
        landmarks: str | MatrixLike = "uniform",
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

    @property
    def normalization_(self) -> Floats | None:
        check_is_fitted(self)
        if not self._whitens:
            return None
        with limit_blas(self.n_jobs):
            return self._whitening_matrix(thread_count(self.n_jobs))

    def _whitening_matrix(self, threads: int) -> Floats:
        def make() -> Floats:
            shape = (6, self._n_features_out, self._n_features_out)
            require_room(shape, 8, "The whitening's matrices", "Use fewer landmarks.")
            root: Floats = read_only(_inverse_square_root(self._own_matrix(threads), threads))
            return root

        return self._whitening.get((self.components_,), make)

    def _learn(self, sample: TrainingRows, threads: int) -> int:
        self._whitens = check_flag("whiten", self.whiten)
        self._kernel = self._resolve_kernel(sample)
        if self._has_kernel("precomputed"):
            self._kernel._gram(sample.X, threads)  # checks its shape and symmetry
        indices, points = self._choose(sample, threads)
        self.component_indices_ = None if indices is None else read_only(indices)
        self.components_ = read_only(self._as_rows(points))
        self._packed: Derived[Against] = Derived()
        self._whitening: Derived[Floats] = Derived()
        self._n_features_out = int(self.components_.shape[0])
        # A kernel that fails should do so now, and not at the first transform.
        self._against()(self.components_, threads).diagonal()
        return self._n_features_out

    def _choose(self, sample: TrainingRows, threads: int) -> tuple[Indices | None, Rows]:
        """The landmarks' row numbers, if they are rows, and their points."""
        count = check_integer("n_components", self.n_components, at_least=1)
        if not isinstance(self.landmarks, str):
            indices, points = self._given(sample)
            if count not in (_DEFAULT_COUNT, points.shape[0]):
                warnings.warn(
                    f"n_components={count} has no effect, because {points.shape[0]} landmarks are "
                    "given.",
                    stacklevel=2,
                )
            return indices, points
        method = check_choice("landmarks", self.landmarks, ("uniform", "kmeans", "rpcholesky"))
        if count > sample.size:
            warnings.warn(
                f"n_components={count} is more than the {sample.size} rows, so every row is a "
                "landmark.",
                stacklevel=2,
            )
        random, count = check_random_state(self.random_state), min(count, sample.size)
        if method == "uniform":
            X, rows, _ = sample.at(sample.draw(count, random))
            return rows, X
        pool = sample.draw(max(_POOL_PER_LANDMARK * count, _SMALLEST_POOL), random)
        X, rows, weights = sample.at(np.sort(pool))
        X = self._as_rows(X)
        if method == "rpcholesky":
            require_room((len(rows), count), 8, "The pivots' factor", 'Use landmarks="uniform".')
        elif self._has_kernel("precomputed") or not is_float_table(X):
            raise ValueError('landmarks="kmeans" needs rows of numbers. Use "rpcholesky".')
        gram = self._kernel._against(X, rows)(X, threads)
        if method == "kmeans":
            return None, kmeans_landmarks(X, gram, weights, count, random)
        pivots = pivot_landmarks(gram, weights, count, random)
        return rows[pivots], take_rows(X, pivots)

    def _given(self, sample: TrainingRows) -> tuple[Indices | None, Rows]:
        if is_vector(self.landmarks):
            indices, count = np.asarray(self.landmarks), sample.shape[0]
            if (
                indices.dtype.kind not in "iu"
                or not len(indices)
                or not 0 <= indices.min() <= indices.max() < count
            ):
                raise ValueError(f"landmarks must be row numbers from 0 to {count - 1}, or points.")
            indices = indices.astype(np.int64)
            return indices, sample.take(indices)
        if self._has_kernel("precomputed"):
            raise ValueError("With a precomputed kernel, landmarks must be row numbers.")
        try:
            points = self._as_rows(self.landmarks)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"landmarks must be a method, row numbers or points: {error}"
            ) from None
        names = getattr(self, "feature_names_in_", None)
        if names is not None and (column_names(self.landmarks) or list(names)) != list(names):
            raise ValueError(
                f"landmarks must have the columns of X, in their order: {list(names)}."
            )
        if points.shape[1:] != sample.shape[1:]:
            raise ValueError(f"landmarks has shape {points.shape}, but X has shape {sample.shape}.")
        return None, take_rows(points, np.arange(points.shape[0]))  # a copy

    def _against(self) -> Against:
        landmarks: tuple[Rows, Any] = (self.components_, self.component_indices_)
        if self.components_.shape[0] != self._n_features_out:
            raise ValueError(f"components_ must have the fit's {self._n_features_out} landmarks.")
        return self._packed.get(landmarks, lambda: self._kernel._against(*landmarks))

    def _own_matrix(self, threads: int) -> Floats:
        return np.asarray(
            self._similarities(self.components_, np.dtype(np.float64), threads), np.float64
        )

    def _similarities(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        gram = self._against()(X, threads).T
        return narrowed(gram.to_array(single=dtype == np.float32), dtype)

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        if not self._whitens:
            return self._similarities(X, dtype, threads)
        whitening, width = self._whitening_matrix(threads), self._n_features_out
        features = np.empty((X.shape[0], width), dtype)
        for rows, batch in batches(X, width):
            # Whitening magnifies rounding errors, so it works in float64 whatever the input.
            similarities = self._similarities(batch, np.dtype(np.float64), threads)
            features[rows] = linalg.matmul(similarities, whitening.T, threads)
        return features

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        needs_rows = "stored rows" in sizes and state["component_indices_"] is None
        require(sizes["outputs"] and not needs_rows, "it has no landmarks")


def _inverse_square_root(matrix: Floats, threads: int) -> Floats:
    """Directions that are lost in rounding, as with repeated landmarks, are dropped."""
    diagonal = matrix.diagonal()
    is_graded = diagonal.max() > _MAX_DIAGONAL_RANGE * np.median(diagonal) > 0 <= diagonal.min()
    lengths = lengths_of(diagonal if is_graded else np.ones(len(matrix)))[:, None]
    matrix /= lengths
    matrix /= lengths.T
    values, vectors = linalg.eigh(matrix, threads)
    del matrix, diagonal
    kept = np.abs(values) > np.abs(values).max() * np.sqrt(len(values)) * np.finfo(np.float64).eps
    roots, vectors = np.sign(values[kept]) * np.sqrt(np.abs(values[kept])), vectors[:, kept]
    rotation = vectors
    if is_graded:
        # Any rotation gives the same products of features. This one gives the symmetric root's.
        left, _, right = linalg.svd(lengths * vectors * roots, threads)
        rotation = linalg.matmul(left, right, threads)
    return linalg.matmul(rotation, (vectors / roots / lengths).T, threads)
