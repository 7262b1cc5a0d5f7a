"""Random Fourier features (Rahimi and Recht, 2007), as cos/sin pairs."""

import math
from typing import Self

import numpy as np
from sklearn.utils import check_random_state

from mercer._arrays import MatrixLike, Values
from mercer._base import KernelLike, RandomStateLike, all_or_nothing
from mercer._features.base import FeatureMap
from mercer._native import core
from mercer._parameters import check_integer
from mercer._programs import Leaf
from mercer._sources import ProgramSource
from mercer._threads import thread_count
from mercer.kernels import RBF
from mercer.kernels._algebra import narrowed
from mercer.kernels._gamma import Sample

# The native pass takes its angles in turns.
_TURNS = Leaf("dot", "power", gamma=1 / math.tau)


class RandomFourierFeatures(FeatureMap):
    """Maps x to √(2 / n_components) · [cos(ω·x), ..., sin(ω·x), ...] for random frequencies ω.

    ψ(x)·ψ(z) is an unbiased estimate of the RBF kernel, with an error that falls as
    1 / √n_components.

    Parameters
    ----------
    kernel : "rbf", or an `RBF` kernel object.
    gamma : a number, "scale", "median" or "auto".
    n_components : the number of output columns. If it is odd, the last cosine has no sine, and
        gets a random phase instead.
    random_state : seeds the frequencies.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    frequencies_ : one row ω for each cosine.
    phases_ : what is added to each ω·x.
    """

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        gamma: float | str = "scale",
        n_components: int = 100,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Draw the frequencies. X gives only their length, and gamma if that is a rule."""
        width = check_integer("n_components", self.n_components, at_least=1)
        thread_count(self.n_jobs)
        X = self._check_training(X)
        kernel = self._resolve_kernel(Sample.unweighted(X))
        if not isinstance(kernel, RBF):
            raise ValueError(
                f"RandomFourierFeatures approximates the RBF kernel, not {self.kernel!r}. "
                "Nystroem takes any kernel."
            )
        random, count = check_random_state(self.random_state), (width + 1) // 2
        kernel(X[:1])  # checks the number of per-feature scales
        deviations = np.sqrt(np.multiply(2, kernel.gamma))
        self.frequencies_ = random.normal(0, deviations, (count, X.shape[1]))
        self.phases_ = np.zeros(count)
        if width % 2:
            self.phases_[-1] = random.uniform(0, math.tau)
        self._n_features_out = width
        return self

    def transform(self, X: MatrixLike) -> Values:
        """The features of each row, in the dtype of X."""
        X = self._check_queries(X)
        values = core.waves(
            ProgramSource([_TURNS]).between(X, self.frequencies_),
            self.phases_ / math.tau,
            scale=math.sqrt(2 / self._n_features_out),
            width=self._n_features_out,
            single=X.dtype == np.float32,
            threads=thread_count(self.n_jobs),
        )
        return narrowed(values, X.dtype)
