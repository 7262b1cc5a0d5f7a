"""The native kernels. Their formulas are in src/cpp/kernel/profiles.h.

Where a parameter is `Scales`, a vector gives each feature its own value.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mercer._engine.program import Leaf, Space, Steps
from mercer._support.parameters import Scales, check_positive, check_real, check_scales
from mercer.kernels._base import Kernel


class _Correlation(Kernel):
    """A positive definite kernel with k(x, x) = 1."""

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _normalized_steps(self) -> Steps | None:
        return self._steps()


def _stretched(leaf: Leaf, scales: Any) -> Steps:
    """The leaf on features that are multiplied by `scales`, one number or one for each."""
    if np.ndim(scales) == 1:
        return [leaf._replace(space=Space(scales=tuple(scales)))]
    gamma = leaf.gamma * float(scales) * float(scales)
    return [leaf._replace(gamma=check_real("1 / length_scale²", gamma))]


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, z) = x·z."""

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _steps(self) -> Steps:
        return [Leaf("dot", "power")]

    def _normalized_steps(self) -> Steps:
        return Cosine()._steps()


@dataclass(frozen=True)
class Cosine(_Correlation):
    """k(x, z) = x·z / (‖x‖ ‖z‖), or 0 if either row is zero."""

    def _steps(self) -> Steps:
        return [Leaf("dot", "power", space=Space(unit_rows=True))]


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

    def _is_definite_on(self, width: int | None) -> bool:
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

    def _steps(self) -> Steps:
        return [Leaf("dot", "tanh", self.gamma, self.coef0)]


@dataclass(frozen=True, init=False, repr=False)
class RBF(_Correlation):
    """k(x, z) = exp(−gamma · ‖x − z‖²).

    Give `gamma` (1 by default), or `length_scale` σ, for which gamma = 1 / (2σ²).
    """

    gamma: Scales
    length_scale: Scales | None

    _gamma_metric = "squared_l2"

    def __init__(self, *, gamma: Scales | None = None, length_scale: Scales | None = None) -> None:
        if length_scale is not None:
            if gamma is not None:
                raise ValueError("RBF takes gamma or length_scale, not both.")
            length_scale = check_scales("length_scale", length_scale)
            with np.errstate(over="ignore"):
                gamma = (0.5 / np.array(length_scale) / length_scale).tolist()
        gamma = check_scales("gamma", 1.0 if gamma is None else gamma, allow_zero=True)
        object.__setattr__(self, "gamma", gamma)
        object.__setattr__(self, "length_scale", length_scale)

    def __repr__(self) -> str:
        [(name, value)] = self.get_params().items()
        return f"RBF({name}={value!r})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        name = "gamma" if self.length_scale is None else "length_scale"
        return {name: getattr(self, name)}

    def with_params(self, **changes: Any) -> Self:
        if changes and changes.keys() <= {"gamma", "length_scale"}:
            return type(self)(**changes)._with_limits(self._limits)
        return super().with_params(**changes)

    def _steps(self) -> Steps:
        if isinstance(self.gamma, float):
            return [Leaf("squared_l2", "decay", self.gamma)]
        return _stretched(Leaf("squared_l2", "decay"), np.sqrt(self.gamma))


@dataclass(frozen=True, kw_only=True)
class Laplacian(_Correlation):
    """k(x, z) = exp(−gamma · ‖x − z‖₁)."""

    gamma: Scales = 1.0

    _gamma_metric = "l1"

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", check_scales("gamma", self.gamma, allow_zero=True))

    def _steps(self) -> Steps:
        if isinstance(self.gamma, float):
            return [Leaf("l1", "decay", self.gamma)]
        return _stretched(Leaf("l1", "decay"), self.gamma)


@dataclass(frozen=True, kw_only=True)
class Matern(_Correlation):
    """With s = √(2·nu) · ‖x − z‖ / length_scale, k(x, z) is exp(−s) times a polynomial.

    That is 1 for nu = 0.5, 1 + s for nu = 1.5, and 1 + s + s²/3 for nu = 2.5.
    """

    length_scale: Scales = 1.0
    nu: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "length_scale", check_scales("length_scale", self.length_scale))
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5; got {self.nu!r}. Its limit is RBF.")

    def _steps(self) -> Steps:
        leaf = Leaf("squared_l2", "matern", gamma=2 * self.nu, degree=self.nu - 0.5)
        return _stretched(leaf, np.reciprocal(self.length_scale))


@dataclass(frozen=True, kw_only=True)
class RationalQuadratic(_Correlation):
    """k(x, z) = (1 + ‖x − z‖² / (2 · alpha · length_scale²)) ** −alpha."""

    length_scale: Scales = 1.0
    alpha: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "length_scale", check_scales("length_scale", self.length_scale))
        check_positive("alpha", self.alpha)

    def _steps(self) -> Steps:
        leaf = Leaf("squared_l2", "rational", gamma=0.5 / self.alpha, degree=self.alpha)
        return _stretched(leaf, np.reciprocal(self.length_scale))


@dataclass(frozen=True, kw_only=True)
class Periodic(_Correlation):
    """k(x, z) = exp(−2 sin²(π · ‖x − z‖ / periodicity) / length_scale²).

    It is positive definite on one column only: use `.on([column])`.
    """

    length_scale: float = 1.0
    periodicity: float = 1.0

    def __post_init__(self) -> None:
        check_positive("length_scale", self.length_scale)
        check_positive("periodicity", self.periodicity)

    def _is_definite_on(self, width: int | None) -> bool:
        return width == 1

    def _steps(self) -> Steps:
        depth = check_real("1 / length_scale²", 2 / self.length_scale / self.length_scale)
        return _stretched(Leaf("squared_l2", "periodic", coef0=depth), 1 / self.periodicity)


@dataclass(frozen=True, kw_only=True)
class Chi2(_Correlation):
    """k(x, z) = exp(−gamma · Σ (xᵢ − zᵢ)² / (xᵢ + zᵢ)), for rows with no negative value."""

    gamma: float = 1.0

    _gamma_metric = "chi2"

    def __post_init__(self) -> None:
        check_real("gamma", self.gamma, at_least=0)

    def _steps(self) -> Steps:
        return [Leaf("chi2", "decay", self.gamma)]


@dataclass(frozen=True)
class AdditiveChi2(Kernel):
    """k(x, z) = −Σ (xᵢ − zᵢ)² / (xᵢ + zᵢ), for rows with no negative value.

    It is not positive definite, but an SVM with an intercept does not need that of it.
    """

    def _steps(self) -> Steps:
        return [Leaf("chi2", "power", gamma=-1)]
