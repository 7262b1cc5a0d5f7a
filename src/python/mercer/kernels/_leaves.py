"""The base classes of the kernels that are one metric and one profile, and the constant kernel.

A new kernel is a subclass with a docstring, its fields and `_leaf`. The other class attributes and
methods here say what else it can do. `_powered_exponential.py` is a complete example.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.gram import LeafSlopes
from mercer._engine.program import Leaf, Space, Steps
from mercer._support.arrays import Floats, Rows
from mercer._support.parameters import check_real
from mercer._support.readings import Reading
from mercer.kernels._base import Kernel, Sampler
from mercer.kernels._blocks import Pairs
from mercer.kernels._parameters import Limit, Parameter, bounds_at


class LeafKernel(Kernel):
    """A native kernel whose program is a single leaf, unless it overrides `_steps` and `_chain`."""

    # The parameters that are learnt. Each lists the fields of the leaf that depend on it, with the
    # power of the parameter to which that field is proportional. This gives the chain rule.
    _learnt: ClassVar[dict[str, dict[str, float]]] = {}

    def _leaf(self) -> Leaf:
        raise NotImplementedError

    def _steps(self) -> Steps:
        return [self._leaf()]

    @classmethod
    def _like_sklearn(cls, kernel: Any) -> Self | None:
        """Return a kernel with the formula of this Gaussian-process kernel, if the class has one.

        The caller copies the learnt parameters, which have the same names in both.
        """
        return None

    def _scaled_to(self, length: Floats, l1_distance: Floats) -> Self:
        """Return this kernel with a scale that suits some rows, unless its scale is fixed.

        `length` is a length scale that suits the rows, and `l1_distance` a typical L1 distance.
        """
        name = "gamma" if "gamma" in self.get_params() else "length_scale"
        power = self._learnt.get(name, {}).get("gamma")
        if power is None or self._limits_by_name().get(name, ()) is None:
            return self
        with np.errstate(over="ignore", under="ignore"):
            is_l1 = self._leaf().metric in ("l1", "chi2")
            gamma = 1 / l1_distance if is_l1 else 0.5 / length / length
            values = gamma ** (1 / power) if name == "gamma" else length
        is_usable = ((values > 1e-150) & (values < 1e150)).all()
        return self.with_params(**{name: values.tolist()}) if is_usable else self

    def _is_learnable(self, name: str) -> bool:
        return name in self._learnt

    def _limits_by_name(self) -> dict[str, Limit]:
        return dict(self._limits)

    def _free_entries(self) -> Iterator[tuple[int | None, Parameter]]:
        """Yield each entry of theta, with its feature if it belongs to a vector of scales."""
        limits, params = self._limits_by_name(), self.get_params()
        for name in self._learnt:
            if name not in params or limits.get(name, ()) is None:
                continue
            given = params[name]
            for feature, value in enumerate(given) if isinstance(given, tuple) else [(None, given)]:
                bounds = bounds_at(limits.get(name), feature)
                # Only a positive value has a logarithm. Any other starts from its lower bound.
                if value > 0 or bounds:
                    start = bounds[0] if bounds and value <= 0 else float(value)
                    yield feature, Parameter(name, start, bounds)

    def _parameters(self) -> list[Parameter]:
        return [parameter for _, parameter in self._free_entries()]

    def _with_theta(self, theta: Iterable[float]) -> Self:
        changes: dict[str, Any] = {}
        for (feature, (name, *_)), value in zip(self._free_entries(), theta, strict=False):
            if feature is None:
                changes[name] = float(value)
            else:
                changes.setdefault(name, list(getattr(self, name)))[feature] = float(value)
        return self.with_params(**changes) if changes else self

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        leaf, slopes = self._leaf(), next(leaves)

        def log_slope(field: str, feature: int | None) -> Any:
            if feature is not None:  # each entry of a vector acts as gamma does, on its feature
                return slopes.features[feature]
            return getattr(leaf, field) * getattr(slopes, field)

        return np.array([
            sum(power * log_slope(field, feature) for field, power in self._learnt[name].items())
            for feature, (name, *_) in self._free_entries()
        ])  # fmt: skip


class Correlation(LeafKernel):
    """A positive definite kernel with k(x, x) = 1."""

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _normalized_steps(self) -> Steps:
        return self._steps()


def with_scales(leaf: Leaf, scales: Any, name: str = "1 / length_scale²") -> Leaf:
    """Return the leaf on features that are multiplied by `scales`.

    `scales` is a vector, or one number if the metric is the squared distance. `name` is what an
    error calls the square of that number.
    """
    if np.ndim(scales) == 1:
        return leaf._replace(space=Space(scales=tuple(scales)))
    return leaf._replace(gamma=check_real(name, leaf.gamma * float(scales) * float(scales)))


@dataclass(frozen=True, kw_only=True)
class Constant(LeafKernel):
    """The kernel k(x, z) = value. A number in a sum or a product of kernels becomes one.

    Parameters
    ----------
    value : float, default=1.0
        The value of every entry. The kernel is positive definite unless it is negative.
    """

    value: float = 1.0

    _learnt: ClassVar = {"value": {"coef0": 1}}

    def __post_init__(self) -> None:
        check_real("value", self.value)

    def _is_definite_on(self, width: int | None) -> bool:
        return self.value >= 0

    def _leaf(self) -> Leaf:
        return Leaf("none", "power", gamma=0, coef0=self.value)

    def _readings(self) -> list[Reading]:
        return []

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        return np.zeros((count, width))

    # Beside a Python kernel, the rows may be objects that native code cannot read.

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        return np.full((A.shape[0], B.shape[0]), self.value)

    def _diagonal(self, X: Rows) -> ArrayLike:
        return np.full(X.shape[0], self.value)

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        return np.full(len(self._parameters()), self.value * weights.sum())
