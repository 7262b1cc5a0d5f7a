"""The kernels that are a function of a distance between two rows."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from mercer._engine.program import Leaf
from mercer._support.arrays import Floats
from mercer._support.parameters import Scales, check_positive, check_real, check_scales
from mercer.kernels._base import Sampler
from mercer.kernels._leaves import Correlation, LeafKernel, with_scales
from mercer.kernels._parameters import Limit

_MATERN_ORDERS = (0.5, 1.5, 2.5)


@dataclass(frozen=True, init=False, repr=False)
class RBF(Correlation):
    """The radial basis function, or Gaussian, kernel: k(x, z) = exp(−gamma · ‖x − z‖²).

    Parameters
    ----------
    gamma : float or sequence of float, default=None
        The factor on the squared distance, or one factor for each feature. It is 1 if neither
        parameter is given.
    length_scale : float or sequence of float, default=None
        Another way to set gamma, as 1 / (2 · length_scale²). Give only one of the two.
    """

    gamma: Scales
    length_scale: Scales | None

    _names = ("rbf",)
    _gamma_metric = "squared_l2"
    _learnt: ClassVar = {"gamma": {"gamma": 1}, "length_scale": {"gamma": -2}}

    def __init__(self, *, gamma: Scales | None = None, length_scale: Scales | None = None) -> None:
        if length_scale is not None:
            if gamma is not None:
                raise ValueError("RBF takes gamma or length_scale, not both.")
            length_scale = check_scales("length_scale", length_scale)
            with np.errstate(over="ignore"):
                gamma = (0.5 / np.array(length_scale) / length_scale).tolist()
        gamma = check_scales("gamma", 1.0 if gamma is None else gamma, allow_zero=True)
        vars(self).update(gamma=gamma, length_scale=length_scale)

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

    def _limits_by_name(self) -> dict[str, Limit]:
        """Return the last limit that was set, under each of the parameter's two names."""
        if not self._limits:
            return {}
        name, bounds = self._limits[-1]
        if bounds is None:
            return {"gamma": None, "length_scale": None}
        ends = np.flip(bounds, axis=-1)
        if name == "gamma":
            return {name: bounds, "length_scale": ((2 * ends) ** -0.5).tolist()}
        return {name: bounds, "gamma": (0.5 / ends / ends).tolist()}

    def _leaf(self) -> Leaf:
        if isinstance(self.gamma, float):
            return Leaf("squared_l2", "decay", self.gamma)
        return with_scales(Leaf("squared_l2", "decay"), np.sqrt(self.gamma))

    @classmethod
    def _like_sklearn(cls, kernel: Any) -> Self | None:
        is_limit = type(kernel) is theirs.Matern and kernel.nu == math.inf
        return cls(length_scale=1) if is_limit or type(kernel) is theirs.RBF else None

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        return np.asarray(sampler.normal(count, width) * np.sqrt(np.multiply(2, self.gamma)))


@dataclass(frozen=True, kw_only=True)
class Laplacian(Correlation):
    """The Laplacian kernel, k(x, z) = exp(−gamma · ‖x − z‖₁).

    Parameters
    ----------
    gamma : float or sequence of float, default=1.0
        The factor on the L1 distance, or one factor for each feature.
    """

    gamma: Scales = 1.0

    _names = ("laplacian",)
    _gamma_metric = "l1"
    _learnt: ClassVar = {"gamma": {"gamma": 1}}

    def __post_init__(self) -> None:
        vars(self).update(gamma=check_scales("gamma", self.gamma, allow_zero=True))

    def _leaf(self) -> Leaf:
        if isinstance(self.gamma, float):
            return Leaf("l1", "decay", self.gamma)
        return with_scales(Leaf("l1", "decay"), self.gamma)

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        return np.asarray(np.tan(np.pi * (sampler.uniform(count, width) - 0.5)) * self.gamma)


@dataclass(frozen=True, kw_only=True)
class Matern(Correlation):
    """The Matérn kernel, which is rougher than the RBF kernel.

    With s = √(2·nu) · ‖x − z‖ / length_scale, k(x, z) is exp(−s) times a polynomial. That is 1 for
    nu = 0.5, 1 + s for nu = 1.5, and 1 + s + s²/3 for nu = 2.5.

    Parameters
    ----------
    length_scale : float or sequence of float, default=1.0
        The unit of distance, or one unit for each feature.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness. A Gaussian process does not learn it.
    """

    length_scale: Scales = 1.0
    nu: float = 1.5

    _learnt: ClassVar = {"length_scale": {"gamma": -2}}

    def __post_init__(self) -> None:
        vars(self).update(length_scale=check_scales("length_scale", self.length_scale))
        if self.nu not in _MATERN_ORDERS:
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5; got {self.nu!r}. Its limit is RBF.")

    def _leaf(self) -> Leaf:
        leaf = Leaf("squared_l2", "matern", gamma=2 * self.nu, degree=self.nu - 0.5)
        return with_scales(leaf, np.reciprocal(self.length_scale))

    @classmethod
    def _like_sklearn(cls, kernel: Any) -> Self | None:
        is_native = type(kernel) is theirs.Matern and kernel.nu in _MATERN_ORDERS
        return cls(nu=kernel.nu) if is_native else None

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        spread = sampler.random.gamma(self.nu, 1 / self.nu, (count, 1)) ** -0.5
        return np.asarray(sampler.normal(count, width) * spread / self.length_scale)


@dataclass(frozen=True, kw_only=True)
class RationalQuadratic(Correlation):
    """A mixture of RBF kernels: k(x, z) = (1 + ‖x − z‖² / (2 · alpha · length_scale²)) ** −alpha.

    Parameters
    ----------
    length_scale : float or sequence of float, default=1.0
        The unit of distance, or one unit for each feature.
    alpha : float, default=1.0
        The shape of the mixture, which is above 0. As it grows, the kernel tends to the RBF kernel.
    """

    length_scale: Scales = 1.0
    alpha: float = 1.0

    _learnt: ClassVar = {"length_scale": {"gamma": -2}, "alpha": {"gamma": -1, "degree": 1}}

    def __post_init__(self) -> None:
        vars(self).update(length_scale=check_scales("length_scale", self.length_scale))
        check_positive("alpha", self.alpha)

    def _leaf(self) -> Leaf:
        leaf = Leaf("squared_l2", "rational", gamma=0.5 / self.alpha, degree=self.alpha)
        return with_scales(leaf, np.reciprocal(self.length_scale))

    @classmethod
    def _like_sklearn(cls, kernel: Any) -> Self | None:
        return cls() if type(kernel) is theirs.RationalQuadratic else None

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        spread = sampler.random.gamma(self.alpha, 1 / self.alpha, (count, 1)) ** 0.5
        return np.asarray(sampler.normal(count, width) * spread / self.length_scale)


@dataclass(frozen=True, kw_only=True)
class Periodic(Correlation):
    """The periodic kernel, k(x, z) = exp(−2 sin²(π · ‖x − z‖ / periodicity) / length_scale²).

    It is positive definite on one column only, so use it with `.on([column])`.

    Parameters
    ----------
    length_scale : float, default=1.0
        The smoothness within one period. A smaller value allows more detail.
    periodicity : float, default=1.0
        The distance after which the kernel repeats.
    """

    length_scale: float = 1.0
    periodicity: float = 1.0

    _learnt: ClassVar = {"length_scale": {"coef0": -2}, "periodicity": {"gamma": -2}}

    def __post_init__(self) -> None:
        check_positive("length_scale", self.length_scale)
        check_positive("periodicity", self.periodicity)

    def _is_definite_on(self, width: int | None) -> bool:
        return width == 1

    def _leaf(self) -> Leaf:
        depth = check_real("1 / length_scale²", 2 / self.length_scale / self.length_scale)
        leaf = Leaf("squared_l2", "periodic", coef0=depth)
        return with_scales(leaf, 1 / self.periodicity, "1 / periodicity²")

    @classmethod
    def _like_sklearn(cls, kernel: Any) -> Self | None:
        return cls() if type(kernel) is theirs.ExpSineSquared else None


@dataclass(frozen=True, kw_only=True)
class Chi2(Correlation):
    """The exponential chi-squared kernel, k(x, z) = exp(−gamma · Σ (xᵢ − zᵢ)² / (xᵢ + zᵢ)).

    The rows must have no negative value. It suits histograms.

    Parameters
    ----------
    gamma : float, default=1.0
        The factor on the distance, which is at least 0.
    """

    gamma: float = 1.0

    _names = ("chi2",)
    _gamma_metric = "chi2"
    _default_gamma = 1
    _learnt: ClassVar = {"gamma": {"gamma": 1}}

    def __post_init__(self) -> None:
        check_real("gamma", self.gamma, at_least=0)

    def _leaf(self) -> Leaf:
        return Leaf("chi2", "decay", self.gamma)


@dataclass(frozen=True)
class AdditiveChi2(LeafKernel):
    """The additive chi-squared kernel, k(x, z) = −Σ (xᵢ − zᵢ)² / (xᵢ + zᵢ).

    The rows must have no negative value. The kernel is not positive definite, but it is still valid
    in an SVM with an intercept.
    """

    _names = ("additive_chi2",)

    def _leaf(self) -> Leaf:
        return Leaf("chi2", "power", gamma=-1)
