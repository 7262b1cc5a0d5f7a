"""The native kernels. Their formulas are in src/cpp/kernel/profiles.h."""

from dataclasses import dataclass
from typing import Any, Self

from mercer._parameters import check_positive, check_real
from mercer._sources import Leaf, Steps
from mercer.kernels._algebra import Kernel


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, z) = x·z."""

    @property
    def is_positive_definite(self) -> bool:
        return True

    def _steps(self) -> Steps:
        return [Leaf("dot", "power")]


@dataclass(frozen=True, kw_only=True)
class Polynomial(Kernel):
    """k(x, z) = (gamma · x·z + coef0) ** degree."""

    degree: float = 3
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        check_real("degree", self.degree, at_least=0)
        check_real("gamma", self.gamma, at_least=0)
        check_real("coef0", self.coef0)

    @property
    def is_positive_definite(self) -> bool:
        return self.coef0 >= 0 and float(self.degree).is_integer()

    def _steps(self) -> Steps:
        return [Leaf("dot", "power", self.gamma, self.coef0, self.degree)]


@dataclass(frozen=True, kw_only=True)
class Sigmoid(Kernel):
    """k(x, z) = tanh(gamma · x·z + coef0). It is not positive definite."""

    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        check_real("gamma", self.gamma, at_least=0)
        check_real("coef0", self.coef0)

    @property
    def is_positive_definite(self) -> bool:
        return False

    def _steps(self) -> Steps:
        return [Leaf("dot", "tanh", self.gamma, self.coef0)]


@dataclass(frozen=True, init=False, repr=False)
class RBF(Kernel):
    """k(x, z) = exp(−gamma · ‖x − z‖²).

    Give `gamma` (1 by default), or `length_scale` σ, for which gamma = 1 / (2σ²).
    """

    gamma: float
    length_scale: float | None

    def __init__(self, *, gamma: float | None = None, length_scale: float | None = None) -> None:
        if length_scale is not None:
            if gamma is not None:
                raise ValueError("RBF takes gamma or length_scale, not both.")
            gamma = 0.5 / check_positive("length_scale", length_scale) / length_scale
        gamma = check_real("gamma", 1.0 if gamma is None else gamma, at_least=0)
        object.__setattr__(self, "gamma", gamma)
        object.__setattr__(self, "length_scale", length_scale)

    def __repr__(self) -> str:
        [(name, value)] = self.get_params().items()
        return f"RBF({name}={value!r})"

    @property
    def is_positive_definite(self) -> bool:
        return True

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        name = "gamma" if self.length_scale is None else "length_scale"
        return {name: getattr(self, name)}

    def with_params(self, **changes: Any) -> Self:
        if changes and changes.keys() <= {"gamma", "length_scale"}:
            return type(self)(**changes)
        return super().with_params(**changes)

    def _steps(self) -> Steps:
        return [Leaf("squared_l2", "decay", self.gamma)]


@dataclass(frozen=True, kw_only=True)
class Laplacian(Kernel):
    """k(x, z) = exp(−gamma · ‖x − z‖₁)."""

    gamma: float = 1.0

    def __post_init__(self) -> None:
        check_real("gamma", self.gamma, at_least=0)

    @property
    def is_positive_definite(self) -> bool:
        return True

    def _steps(self) -> Steps:
        return [Leaf("l1", "decay", self.gamma)]
