"""Random Fourier features (Rahimi and Recht, 2007)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from mercer._engine.compiled import Program
from mercer._engine.program import Leaf
from mercer._estimators.base import KernelLike, RandomStateLike
from mercer._estimators.features.base import FeatureMap, TrainingRows
from mercer._estimators.features.spectra import (
    FrequencySampler,
    Unwarped,
    has_warp,
    is_radial,
    require_spectrum,
)
from mercer._estimators.fields import (
    NUMBER,
    Fields,
    FittedKernel,
    Reals,
    Sizes,
    Sometimes,
    State,
    require,
)
from mercer._support.arrays import Floats, Rows, Values, read_only
from mercer._support.memory import require_room
from mercer._support.parameters import check_choice, check_integer
from mercer._support.progress import Progress
from mercer._support.warnings import warn
from mercer.kernels._gamma import Sample, choose_gamma
from mercer.kernels._inputs import narrowed

# Native code measures angles in turns, where one turn is 2π.
_TURNS = Leaf("dot", "power", gamma=1 / math.tau)


class _FourierMap(FeatureMap):
    n_components: int

    def _width(self, sample: Sample) -> int:
        width = check_integer("n_components", self.n_components, at_least=1)
        shape = (width, sample.X.shape[1])
        require_room(shape, 8, "The frequencies", "Nystroem keeps rows sparse.")
        return width

    def _waves(
        self,
        X: Rows,
        frequencies: Values,
        phases: Values,
        variance: float,
        dtype: np.dtype[Any],
        threads: int,
    ) -> Values:
        """Return a cosine for each frequency, and then as many sines as there is room for."""
        gram = Program([_TURNS]).between(X, np.ascontiguousarray(frequencies), threads)
        width, turns = self._n_features_out, phases.astype(np.float64) / math.tau
        scale = math.sqrt(2 * variance / width)
        values = gram.waves(turns, scale=scale, width=width, single=dtype == np.float32)
        return narrowed(values, dtype)


def _cosines(sizes: Sizes) -> int:
    return (sizes["outputs"] + 1) // 2


@dataclass(eq=False, repr=False)
class RandomFourierFeatures(_FourierMap):
    """Random Fourier features of a kernel that depends only on x − z.

    A row x is mapped to √(2 k(x, x) / n_components) · [cos(ω·x), ..., sin(ω·x), ...] for random
    frequencies ω. ψ(x)·ψ(z) is an unbiased estimate of the kernel, and its error falls as
    1 / √n_components.

    Parameters
    ----------
    kernel : {"rbf", "laplacian"} or Kernel, default="rbf"
        A kernel object may be an expression of `RBF`, `Laplacian`, `Matern`,
        `PoweredExponential` and `RationalQuadratic` kernels, also after a matrix or a `Warp`.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel.
    n_components : int, default=100
        The number of output columns. If it is odd, the last cosine has no sine, and gets a random
        phase instead.
    sampling : {"auto", "iid", "orthogonal", "sobol"}, default="auto"
        How the frequencies are drawn. "orthogonal" has less variance than "iid", above all with
        many features, and "sobol" has less with few. "auto" is "orthogonal", except for a
        Laplacian kernel, whose frequencies cannot be orthogonal.
    random_state : int or RandomState, default=None
        The seed of the random draw.
    verbose : bool, default=False
        Whether `fit` and `transform` show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    frequencies_ : ndarray of shape (n_cosines, n_features)
        The frequency ω of each cosine. If the kernel has a `Warp`, they apply to the transformed
        rows instead, and have a column for each of those features.
    phases_ : ndarray of shape (n_cosines,)
        The phase that is added to each ω·x.
    """

    kernel: KernelLike = "rbf"
    _: KW_ONLY
    gamma: float | str = "scale"
    n_components: int = 100
    sampling: str = "auto"
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[Fields] = {
        **FeatureMap._saved,
        "frequencies_": Reals(_cosines, "inputs"),
        "phases_": Reals(_cosines),
        "variance": NUMBER,
        "gamma": Sometimes(NUMBER),
        "warped_kernel": Sometimes(FittedKernel()),
    }

    _warped_kernel = None

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        kernel, width = state.get("warped_kernel"), sizes["features"]
        width = width if kernel is None else Unwarped(kernel, width).width
        require(sizes["inputs"] == width, f"its frequencies_ need {width} columns")

    def _learn(self, sample: Sample, threads: int, progress: Progress) -> int:
        sampling = check_choice("sampling", self.sampling, ("auto", "iid", "orthogonal", "sobol"))
        kernel = self._resolve_kernel(sample)
        require_spectrum(kernel)
        self._keep_gamma(kernel)
        if sampling == "orthogonal" and not is_radial(kernel):
            warn(
                'sampling="orthogonal" has no effect on a Laplacian kernel, whose frequencies are '
                'independent. Use "auto" or "sobol".'
            )
        kernel(sample.X[:1])  # This checks its columns and per-feature scales.
        width, random = self._width(sample), check_random_state(self.random_state)
        sampler = FrequencySampler("orthogonal" if sampling == "auto" else sampling, random)
        inputs = sample.X.shape[1]
        if has_warp(kernel):
            self._warped_kernel, plain = kernel, Unwarped(kernel, inputs)
            kernel, inputs = plain.kernel, plain.width
        self.frequencies_ = read_only(sampler.draw(kernel, (width + 1) // 2, inputs))
        self.phases_: Floats = np.zeros(len(self.frequencies_))
        if width % 2:
            self.phases_[-1] = random.uniform(0, math.tau)
        self._variance = kernel._variance()
        return width

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        if self._warped_kernel is not None:
            X = Unwarped(self._warped_kernel, X.shape[1]).rows(X, threads)
        return self._waves(X, self.frequencies_, self.phases_, self._variance, dtype, threads)


@dataclass(kw_only=True, eq=False, repr=False)
class RBFSampler(_FourierMap):
    """scikit-learn's map of the RBF kernel, √(2 / n_components) · cos(ω·x + phase).

    The same `random_state` gives the same features as in scikit-learn. `RandomFourierFeatures` has
    less variance.

    Parameters
    ----------
    gamma : float or {"scale", "median", "auto"}, default=1.0
        The gamma of the kernel.
    n_components : int, default=100
        The number of output columns.
    random_state : int or RandomState, default=None
        The seed of the random draw.
    verbose : bool, default=False
        Whether `fit` and `transform` show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    random_weights_ : ndarray of shape (n_features, n_components)
        The frequency ω of each output.
    random_offset_ : ndarray of shape (n_components,)
        The phase of each output.
    """

    kernel = "rbf"

    gamma: float | str = 1.0
    n_components: int = 100
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[Fields] = {
        **FeatureMap._saved,
        "random_weights_": Reals("features", "outputs"),
        "random_offset_": Reals("outputs"),
        "gamma": Sometimes(NUMBER),
    }

    def _learn(self, sample: TrainingRows, threads: int, progress: Progress) -> int:
        self._gamma = choose_gamma(self.gamma, sample, of_distances=True)
        deviation = math.sqrt(2 * self._gamma)
        width, random = self._width(sample), check_random_state(self.random_state)
        dtype = np.float32 if sample.is_single else np.float64
        frequencies = deviation * random.normal(size=(sample.X.shape[1], width))
        self.random_weights_ = frequencies.astype(dtype, order="F")
        self.random_offset_ = random.uniform(0, math.tau, width).astype(dtype)
        return width

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        return self._waves(X, self.random_weights_.T, self.random_offset_, 1, dtype, threads)
