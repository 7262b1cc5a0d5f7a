"""The random numbers from which shift-invariant kernels draw their Fourier frequencies."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mercer._engine import linalg
from mercer._engine.program import leaves_of
from mercer._engine.transforms import Chain, TransformedRows
from mercer._support.arrays import Floats, Rows, as_dense
from mercer.kernels import Constant, Kernel, OnColumns, Transformed, Warp
from mercer.kernels._leaves import Correlation
from mercer.kernels._named import KERNEL_CLASSES


def _has_spectrum(kind: type[Kernel]) -> bool:
    return kind._frequencies is not Kernel._frequencies


def require_spectrum(kernel: Kernel) -> None:
    for part in kernel._parts().values():
        require_spectrum(part)
    if not (_has_spectrum(type(kernel)) and kernel.is_positive_definite):
        *names, last = (
            kind.__name__
            for kind in KERNEL_CLASSES
            if issubclass(kind, Correlation) and _has_spectrum(kind)
        )
        raise ValueError(
            f"Random Fourier features cannot approximate {kernel!r}. They take {', '.join(names)} "
            f"and {last} kernels, and their sums, products and whole powers. Nystroem takes any "
            "kernel."
        )


def is_radial(kernel: Kernel) -> bool:
    """Say whether all of the kernel's frequencies can be drawn orthogonal."""
    return all(leaf.metric in ("squared_l2", "none") for leaf in leaves_of(kernel._steps()))


def has_warp(kernel: Kernel) -> bool:
    return any(isinstance(getattr(each, "transform", None), Warp) for each in kernel._walk())


class Unwarped:
    """A kernel with a warp, as a `kernel` of differences on `width` new columns.

    Those columns are the rows after each of its chains of transforms, side by side.
    """

    def __init__(self, kernel: Kernel, features: int) -> None:
        self._columns: dict[Chain, range] = {}
        self.width = 0
        self.kernel = self._moved(kernel, (), features)

    def rows(self, X: Rows, threads: int) -> Rows:
        transformed = TransformedRows(X, threads)
        return np.hstack([as_dense(transformed.after(chain)) for chain in self._columns])

    def _moved(self, kernel: Kernel, chain: Chain, width: int) -> Kernel:
        if isinstance(kernel, OnColumns | Transformed):
            last = kernel._transform
            return self._moved(kernel.kernel, (*chain, last), last._output_width(width))
        if parts := kernel._parts():
            moved = {name: self._moved(part, chain, width) for name, part in parts.items()}
            return kernel.with_params(**moved)
        if isinstance(kernel, Constant) and not chain:
            return kernel
        if chain not in self._columns:
            self._columns[chain] = range(self.width, self.width + width)
            self.width += width
        return kernel.on(self._columns[chain])


@dataclass(frozen=True)
class FrequencySampler:
    """The `Sampler` that draws a kernel's frequencies.

    The frequencies may depend on each other, but each one alone has the kernel's distribution.
    """

    sampling: str  # "iid", "orthogonal" or "sobol"
    random: np.random.RandomState

    def draw(self, kernel: Kernel, count: int, width: int) -> Floats:
        return kernel._frequencies(self, count, width) if count else np.zeros((0, width))

    def uniform(self, count: int, width: int) -> Floats:
        if self.sampling != "sobol":  # a law that is not radial has no orthogonal form
            return self.random.random_sample((count, width))
        from scipy.stats import qmc  # it takes longer to import than all of mercer

        if width > qmc.Sobol.MAXDIM:
            raise ValueError(f'sampling="sobol" takes up to {qmc.Sobol.MAXDIM:,} features.')
        sequence = qmc.Sobol(width, seed=self.random.randint(2**31 - 1))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # any count will do
            points = sequence.random(count) + 2.0 ** -(sequence.bits + 1)
        return self.random.permutation(points)

    def normal(self, count: int, width: int) -> Floats:
        if self.sampling == "iid":
            return self.random.normal(size=(count, width))
        if self.sampling == "sobol":
            return np.asarray(ndtri(self.uniform(count, width)))
        # Draw blocks of orthogonal directions, and give each direction the length of a normal
        # vector.
        size = min(count, width)
        Q, R = linalg.qr(self.random.normal(size=(math.ceil(count / size), width, size)))
        Q *= np.where(R.diagonal(axis1=1, axis2=2) < 0, -1, 1)[:, None]
        directions = Q.transpose(0, 2, 1).reshape(-1, width)[:count]
        frequencies: Floats = directions * np.sqrt(self.random.chisquare(width, (count, 1)))
        return frequencies
