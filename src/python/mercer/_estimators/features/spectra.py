"""Frequencies ω with k(x, z) = k(x, x) · E[cos(ω·(x − z))], for shift-invariant kernels."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mercer._engine import linalg
from mercer._engine.compiled import constant_diagonal
from mercer._support.arrays import Floats
from mercer._support.columns import require_columns
from mercer.kernels import (
    RBF,
    Constant,
    Kernel,
    Laplacian,
    Matern,
    Normalized,
    OnColumns,
    Power,
    Product,
    RationalQuadratic,
    Sum,
)


def variance_of(kernel: Kernel) -> float:
    """k(x, x), of a kernel that has a spectrum."""
    return constant_diagonal(kernel._steps() or []) or 0.0


def require_spectrum(kernel: Kernel) -> None:
    parts = [part for part in kernel.get_params(deep=False).values() if isinstance(part, Kernel)]
    for part in parts:
        require_spectrum(part)
    is_leaf = isinstance(kernel, RBF | Laplacian | Matern | RationalQuadratic | Constant)
    if not ((is_leaf or parts) and kernel.is_positive_definite):
        raise ValueError(
            f"Random Fourier features cannot approximate {kernel!r}. They take RBF, Laplacian, "
            "Matern and RationalQuadratic kernels, and their sums, products and whole powers. "
            "Nystroem takes any kernel."
        )


def is_radial(kernel: Kernel) -> bool:
    """Whether all of its frequencies can be drawn orthogonal."""
    parts = [part for part in kernel.get_params(deep=False).values() if isinstance(part, Kernel)]
    return not isinstance(kernel, Laplacian) and all(map(is_radial, parts))


@dataclass(frozen=True)
class Spectrum:
    """However they depend on each other, each frequency alone has the kernel's law."""

    sampling: str  # "iid", "orthogonal" or "sobol"
    random: np.random.RandomState

    def draw(self, kernel: Kernel, count: int, width: int) -> Floats:
        frequencies = np.zeros((count, width))
        if count == 0:
            return frequencies
        match kernel:
            case Sum(k1=first, k2=second):
                # Rounding at random keeps a part whose share is under one frequency unbiased.
                share = variance_of(first) / (variance_of(kernel) or 1)
                some = min(math.floor(share * count + self.random.uniform()), count)
                both = [self.draw(first, some, width), self.draw(second, count - some, width)]
                return self.random.permutation(np.vstack(both))
            case Product(k1=first, k2=second):
                return self.draw(first, count, width) + self.draw(second, count, width)
            case Power(kernel=base, exponent=exponent):
                for _ in range(int(exponent)):
                    frequencies += self.draw(base, count, width)
            case OnColumns(kernel=inner, columns=columns):
                require_columns(columns, width)
                np.add.at(frequencies.T, list(columns), self.draw(inner, count, len(columns)).T)
            case Normalized(kernel=inner):
                return self.draw(inner, count, width)
            case RBF(gamma=gamma):
                frequencies = self._normal(count, width) * np.sqrt(np.multiply(2, gamma))
            case Laplacian(gamma=gamma):
                frequencies = np.tan(np.pi * (self._uniform(count, width) - 0.5)) * np.asarray(
                    gamma
                )
            case Matern(length_scale=length, nu=nu):
                spread = self.random.gamma(nu, 1 / nu, (count, 1)) ** -0.5
                frequencies = self._normal(count, width) * spread / np.asarray(length)
            case RationalQuadratic(length_scale=length, alpha=alpha):
                spread = self.random.gamma(alpha, 1 / alpha, (count, 1)) ** 0.5
                frequencies = self._normal(count, width) * spread / np.asarray(length)
        return frequencies

    def _uniform(self, count: int, width: int) -> Floats:
        if self.sampling != "sobol":  # a law that is not radial has no orthogonal form
            return self.random.random_sample((count, width))
        from scipy.stats import qmc  # it takes longer to import than all of mercer

        if width > qmc.Sobol.MAXDIM:
            raise ValueError(f'sampling="sobol" takes up to {qmc.Sobol.MAXDIM:,} features.')
        sequence = qmc.Sobol(width, seed=self.random.randint(2**31 - 1))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # any count will do
            points = sequence.random(count) + 2.0 ** -(sequence.bits + 1)
        return self.random.permutation(points)

    def _normal(self, count: int, width: int) -> Floats:
        if self.sampling == "iid":
            return self.random.normal(size=(count, width))
        if self.sampling == "sobol":
            return np.asarray(ndtri(self._uniform(count, width)))
        # Blocks of orthogonal directions, with their lengths drawn again from the radial law.
        size = min(count, width)
        Q, R = linalg.qr(self.random.normal(size=(math.ceil(count / size), width, size)))
        Q *= np.where(R.diagonal(axis1=1, axis2=2) < 0, -1, 1)[:, None]
        directions = Q.transpose(0, 2, 1).reshape(-1, width)[:count]
        frequencies: Floats = directions * np.sqrt(self.random.chisquare(width, (count, 1)))
        return frequencies
