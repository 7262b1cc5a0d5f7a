"""The kernels of an infinitely wide ReLU network.

Each is the product of the rows' two lengths and a profile of their angle, which is in
src/cpp/kernel/profiles/relu_network.h. The bias is one more feature, with the value √bias.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from mercer._engine.gram import LeafSlopes
from mercer._engine.program import Leaf, Space, Steps
from mercer._engine.transforms import Directions
from mercer._support.arrays import Floats
from mercer._support.parameters import check_integer, check_real
from mercer.kernels._leaves import LeafKernel

_MAX_DEPTH = 1000


@dataclass(frozen=True, kw_only=True)
class _ReluNetwork(LeafKernel):
    depth: int = 1
    bias: float = 0.0

    _learnt: ClassVar = {"bias": {"coef0": 1}}

    def __post_init__(self) -> None:
        check_integer("depth", self.depth, at_least=1, at_most=_MAX_DEPTH)
        check_real("bias", self.bias, at_least=0)

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _of_angle(self, profile: str) -> Leaf:
        return Leaf("angle", profile, degree=self.depth, space=Space((Directions(self.bias),)))

    def _steps(self) -> Steps:
        lengths = (Leaf(dot, "root", coef0=self.bias) for dot in ("row_dot", "column_dot"))
        return [*lengths, "*", self._leaf(), "*"]

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        down, across, angle = next(leaves), next(leaves), next(leaves)
        slope = self.bias * (down.coef0 + across.coef0) + angle.features.sum()
        return np.full(len(self._parameters()), slope)

    def _scaled_to(self, length: Floats, l1_distance: Floats) -> Self:
        is_usable = self._parameters() and 1e-75 < length < 1e75
        return self.with_params(bias=float(length) ** 2) if is_usable else self


class ArcCosine(_ReluNetwork):
    """The arc-cosine kernel: the product of the last hidden layers of a wide random ReLU network.

    A Gaussian process with this kernel is that network before any training. With one hidden layer
    and no bias, k(x, z) = ‖x‖ ‖z‖ (sin θ + (π − θ) cos θ) / π, where θ is the angle of the rows.
    At any depth, k(x, x) = x·x + bias.

    Parameters
    ----------
    depth : int, default=1
        The number of hidden layers, from 1 to 1,000.
    bias : float, default=0.0
        The variance of the first layer's biases, relative to that of its weights. With 0, every
        function f of the kernel has f(2x) = 2 f(x). For standardised features, try 1. A Gaussian
        process learns it if it is above 0.
    """

    def _leaf(self) -> Leaf:
        return self._of_angle("arc_cosine")


class NeuralTangent(_ReluNetwork):
    """The neural tangent kernel: the product of the gradients of a wide ReLU network's output.

    Ridge regression with this kernel is what gradient descent makes of that network. At any depth,
    k(x, x) = (depth + 1) · (x·x + bias).

    Parameters
    ----------
    depth : int, default=1
        The number of hidden layers, from 1 to 1,000.
    bias : float, default=0.0
        The variance of the first layer's biases, relative to that of its weights. With 0, every
        function f of the kernel has f(2x) = 2 f(x). For standardised features, try 1. A Gaussian
        process learns it if it is above 0.
    """

    def _leaf(self) -> Leaf:
        return self._of_angle("neural_tangent")
