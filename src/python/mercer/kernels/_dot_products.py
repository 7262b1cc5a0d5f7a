"""The kernels that are a function of the dot product of two rows."""

from dataclasses import dataclass
from typing import ClassVar

from mercer._engine.program import Leaf, Space, Steps
from mercer._support.parameters import check_real
from mercer.kernels._leaves import Correlation, LeafKernel


@dataclass(frozen=True)
class Linear(LeafKernel):
    """The linear kernel, k(x, z) = x·z."""

    _names = ("linear",)

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _leaf(self) -> Leaf:
        return Leaf("dot", "power")

    def _normalized_steps(self) -> Steps:
        return Cosine()._steps()


@dataclass(frozen=True)
class Cosine(Correlation):
    """The cosine similarity, k(x, z) = x·z / (‖x‖ ‖z‖). It is 0 if either row is zero."""

    _names = ("cosine",)

    def _leaf(self) -> Leaf:
        return Leaf("dot", "power", space=Space(unit_rows=True))


class _OfAffine(LeafKernel):
    """A function of gamma · x·z + coef0."""

    gamma: float
    coef0: float

    _learnt: ClassVar = {"gamma": {"gamma": 1}, "coef0": {"coef0": 1}}

    def __post_init__(self) -> None:
        check_real("gamma", self.gamma, at_least=0)
        check_real("coef0", self.coef0)


@dataclass(frozen=True, kw_only=True)
class Polynomial(_OfAffine):
    """The polynomial kernel, k(x, z) = (gamma · x·z + coef0) ** degree.

    Parameters
    ----------
    degree : float, default=3
        The power, which is at least 0. A Gaussian process does not learn it.
    gamma : float, default=1.0
        The factor on the dot product, which is at least 0.
    coef0 : float, default=1.0
        The offset. The kernel is positive definite if this is at least 0 and the degree is whole.
    """

    degree: float = 3
    gamma: float = 1.0
    coef0: float = 1.0

    _names = ("poly", "polynomial")

    def __post_init__(self) -> None:
        check_real("degree", self.degree, at_least=0)
        super().__post_init__()

    def _is_definite_on(self, width: int | None) -> bool:
        return self.coef0 >= 0 and float(self.degree).is_integer()

    def _leaf(self) -> Leaf:
        return Leaf("dot", "power", self.gamma, self.coef0, self.degree)


@dataclass(frozen=True, kw_only=True)
class Sigmoid(_OfAffine):
    """The sigmoid kernel, k(x, z) = tanh(gamma · x·z + coef0). It is not positive definite.

    Parameters
    ----------
    gamma : float, default=1.0
        The factor on the dot product, which is at least 0.
    coef0 : float, default=0.0
        The offset.
    """

    gamma: float = 1.0
    coef0: float = 0.0

    _names = ("sigmoid",)

    def _leaf(self) -> Leaf:
        return Leaf("dot", "tanh", self.gamma, self.coef0)
