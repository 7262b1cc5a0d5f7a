"""The random numbers from which shift-invariant kernels draw their Fourier frequencies."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mercer._engine import linalg
from mercer._engine.program import leaves_of
from mercer._support.arrays import Floats
from mercer.kernels import Kernel, Transformed, Warp
from mercer.kernels._leaves import Correlation
from mercer.kernels._named import KERNEL_CLASSES


def _has_spectrum(kind: type[Kernel]) -> bool:
    return kind._frequencies is not Kernel._frequencies


def require_spectrum(kernel: Kernel) -> None:
    for part in kernel._parts().values():
        require_spectrum(part)
    if isinstance(kernel, Transformed) and isinstance(kernel.transform, Warp):
        raise ValueError(
            f"Random Fourier features cannot approximate {kernel!r}, because a warp makes it "
            "depend on more than x − z. Warp the rows first, or use Nystroem."
        )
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


@dataclass(frozen=True)
class Spectrum:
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
