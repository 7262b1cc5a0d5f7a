"""Random Fourier features (Rahimi and Recht, 2007)."""

import math
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from mercer._engine.compiled import Program
from mercer._engine.program import Leaf
from mercer._estimators.base import KernelLike, RandomStateLike
from mercer._estimators.features.base import FeatureMap, TrainingRows
from mercer._estimators.features.spectra import Spectrum, is_radial, require_spectrum
from mercer._estimators.fields import (
    NUMBER,
    Fields,
    Reals,
    Sizes,
)
from mercer._support.arrays import Floats, Rows, Values, read_only
from mercer._support.memory import require_room
from mercer._support.parameters import check_choice, check_integer
from mercer.kernels._base import narrowed
from mercer.kernels._gamma import Sample, choose_gamma

# The native pass takes its angles in turns.
_TURNS = Leaf("dot", "power", gamma=1 / math.tau)


class _Waves(FeatureMap):
    n_components: int

    def _width(self, sample: Sample) -> int:
        width = check_integer("n_components", self.n_components, at_least=1)
        require_room(
            (width, sample.X.shape[1]), 8, "The frequencies", "Nystroem keeps rows sparse."
        )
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
        """A cosine for each frequency, and then as many sines as there is room for."""
        values = (
            Program([_TURNS])
            .between(X, np.ascontiguousarray(frequencies), threads)
            .waves(
                phases.astype(np.float64) / math.tau,
                scale=math.sqrt(2 * variance / self._n_features_out),
                width=self._n_features_out,
                single=dtype == np.float32,
            )
        )
        return narrowed(values, dtype)


def _cosines(sizes: Sizes) -> int:
    return (sizes["outputs"] + 1) // 2


class RandomFourierFeatures(_Waves):
    """Maps x to √(2 k(x, x) / n_components) · [cos(ω·x), ..., sin(ω·x), ...] for random ω.

    ψ(x)·ψ(z) is an unbiased estimate of the kernel, with an error that falls as 1 / √n_components.

    Parameters
    ----------
    kernel : "rbf", "laplacian", or an expression of `RBF`, `Laplacian`, `Matern` and
        `RationalQuadratic` kernels.
    gamma : of a named kernel: a number, "scale", "median" or "auto".
    n_components : the number of output columns. If it is odd, the last cosine has no sine, and
        gets a random phase instead.
    sampling : "iid"; "orthogonal", which has less variance, above all with many features; or
        "sobol", which has less with few. "auto" is "orthogonal", except for a Laplacian
        kernel, whose frequencies cannot be.
    random_state : seeds the frequencies.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    frequencies_ : one row ω for each cosine.
    phases_ : what is added to each ω·x.
    """

    _saved: ClassVar[Fields] = {
        **FeatureMap._saved,
        "frequencies_": Reals(_cosines, "features"),
        "phases_": Reals(_cosines),
        "variance": NUMBER,
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        gamma: float | str = "scale",
        n_components: int = 100,
        sampling: str = "auto",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.sampling = sampling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, sample: Sample, threads: int) -> int:
        sampling = check_choice("sampling", self.sampling, ("auto", "iid", "orthogonal", "sobol"))
        kernel = self._resolve_kernel(sample)
        require_spectrum(kernel)
        if sampling == "orthogonal" and not is_radial(kernel):
            warnings.warn(
                'sampling="orthogonal" has no effect on a Laplacian kernel, whose frequencies are '
                'independent. Use "auto" or "sobol".',
                stacklevel=2,
            )
        kernel(sample.X[:1])  # checks its columns and per-feature scales
        width, random = self._width(sample), check_random_state(self.random_state)
        spectrum = Spectrum("orthogonal" if sampling == "auto" else sampling, random)
        self.frequencies_ = read_only(spectrum.draw(kernel, (width + 1) // 2, sample.X.shape[1]))
        self.phases_: Floats = np.zeros(len(self.frequencies_))
        if width % 2:
            self.phases_[-1] = random.uniform(0, math.tau)
        self._variance = kernel._variance()
        return width

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        return self._waves(X, self.frequencies_, self.phases_, self._variance, dtype, threads)


class RBFSampler(_Waves):
    """scikit-learn's map of the RBF kernel, √(2 / n_components) · cos(ω·x + phase).

    The same `random_state` gives the same features. `RandomFourierFeatures` has less variance.

    Attributes
    ----------
    random_weights_, random_offset_ : a column ω, and a phase, for each feature.
    """

    kernel = "rbf"

    _saved: ClassVar[Fields] = {
        **FeatureMap._saved,
        "random_weights_": Reals("features", "outputs"),
        "random_offset_": Reals("outputs"),
    }

    def __init__(
        self,
        *,
        gamma: float | str = 1.0,
        n_components: int = 100,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, sample: TrainingRows, threads: int) -> int:
        deviation = math.sqrt(2 * choose_gamma(self.gamma, sample, of_distances=True))
        width, random = self._width(sample), check_random_state(self.random_state)
        dtype = np.float32 if sample.is_single else np.float64
        frequencies = deviation * random.normal(size=(sample.X.shape[1], width))
        self.random_weights_ = frequencies.astype(dtype, order="F")
        self.random_offset_ = random.uniform(0, math.tau, width).astype(dtype)
        return width

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        return self._waves(X, self.random_weights_.T, self.random_offset_, 1, dtype, threads)
