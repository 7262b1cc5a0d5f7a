"""A kernel's continuous parameters, and its derivative by the logarithm of each.

A derivative is an expression like any other, so the same tiles evaluate it. Below, u is a leaf's
gamma times its distance, and s = √u.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mercer._engine.program import Leaf, Space, Steps, with_itself
from mercer._support.arrays import Floats
from mercer.kernels._base import (
    Constant,
    Kernel,
    Normalized,
    OnColumns,
    Power,
    Product,
    ProgramKernel,
    Sum,
)
from mercer.kernels._blocks import Pairs, ratio
from mercer.kernels._foreign import Foreign
from mercer.kernels._leaves import (
    RBF,
    Chi2,
    Laplacian,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
)
from mercer.kernels._limits import Bounds, Limit, bounds_at, usable_bounds


class Parameter(NamedTuple):
    path: str  # as `with_params` takes it
    feature: int | None  # its place in a vector of scales; None for a number, or the whole vector
    value: float
    bounds: Bounds | None
    derivative: Kernel


def _of(*steps: Leaf | str | float) -> Kernel:
    return ProgramKernel(steps)


@dataclass(frozen=True)
class _Ratio(Kernel):
    """above / below, or 0 where that divides by zero."""

    above: Kernel
    below: Kernel

    def _steps(self) -> Steps | None:
        above, below = self.above._steps(), self.below._steps()
        return None if above is None or below is None else [*above, *below, *below, "normalize"]

    def _values(self, pairs: Pairs) -> Floats:
        return ratio(self.above._values(pairs), self.below._values(pairs))


@dataclass(frozen=True)
class _NormalizedSlope(Kernel):
    """With a = k(x, x) and b = k(z, z): (dk − k · (da / a + db / b) / 2) / √(ab)."""

    kernel: Kernel
    slope: Kernel

    def _steps(self) -> Steps | None:
        k, dk = self.kernel._steps(), self.slope._steps()
        if k is None or dk is None:
            return None
        a, b, da, db = (with_itself(s, dot) for s in (k, dk) for dot in ("row_dot", "column_dot"))
        shares = _Ratio(_of(*da), _of(*a)) + _Ratio(_of(*db), _of(*b))
        change = self.slope + -0.5 * self.kernel * shares
        return [*(change._steps() or ()), *a, *b, "normalize"]

    def _values(self, pairs: Pairs) -> Floats:
        (a, b), (da, db) = pairs.ends(self.kernel), pairs.ends(self.slope)
        shares = ratio(da, a) + ratio(db, b)
        change = self.slope._values(pairs) - self.kernel._values(pairs) * shares / 2
        return ratio(change, np.sqrt(a) * np.sqrt(b))


def parameters(kernel: Kernel, *, tied: bool = False) -> list[Parameter]:
    """Those that are positive and not fixed. Degrees, exponents and `nu` are not among them.

    With `tied`, a vector of scales is one parameter, whose value is the first of them.
    """

    def within(name: str) -> Iterator[Parameter]:
        for each in parameters(getattr(kernel, name), tied=tied):
            yield each._replace(path=f"{name}__{each.path}")

    match kernel:
        case Sum():
            return [*within("k1"), *within("k2")]
        case Product(k1=first, k2=second):
            pairs = [(each, second) for each in within("k1")] + [
                (each, first) for each in within("k2")
            ]
            return [each._replace(derivative=each.derivative * other) for each, other in pairs]
        case Power(kernel=base, exponent=exponent) if exponent >= 1:
            slope = exponent * base ** (exponent - 1)
            return [each._replace(derivative=each.derivative * slope) for each in within("kernel")]
        case Power(kernel=base, exponent=exponent):
            slope = _Ratio(kernel, base) * exponent
            return [each._replace(derivative=each.derivative * slope) for each in within("kernel")]
        case OnColumns(columns=columns):
            return [
                each._replace(derivative=each.derivative.on(columns)) for each in within("kernel")
            ]
        case Normalized(kernel=inner):
            return [
                each._replace(derivative=_NormalizedSlope(inner, each.derivative))
                for each in within("kernel")
            ]
        case Foreign():
            found = []
            for place, (value, pair, derivative) in enumerate(kernel.hyperparameters()):
                bounds = usable_bounds(pair, value)
                start = value or bounds[0]
                found.append(Parameter("theta_values", place, start, bounds, derivative))
            return found
    limits, found = limits_of(kernel), []
    for name, feature, derivative in _of_leaf(kernel, tied):
        value = np.ravel(getattr(kernel, name))[feature or 0]
        own = bounds_at(limits.get(name), feature)
        if value <= 0 and own:
            value = own[0]
        if value > 0 and limits.get(name, ()) is not None:
            found.append(Parameter(name, feature, float(value), own, derivative))
    return found


def with_values(kernel: Kernel, chosen: list[Parameter], values: list[float]) -> Kernel:
    changes: dict[str, Any] = {}
    for (path, feature, *_), value in zip(chosen, values, strict=True):
        current = changes[path] if path in changes else attrgetter(path.replace("__", "."))(kernel)
        if feature is not None:
            changes.setdefault(path, list(current))[feature] = value
        else:
            changes[path] = np.divide(current, current[0]) * value if np.ndim(current) else value
    return kernel.with_params(**changes)


def limits_of(kernel: Kernel) -> dict[str, Limit]:
    limits = dict(kernel._limits)
    if isinstance(kernel, RBF) and limits:  # of its two names for one parameter, the last counts
        name, bounds = kernel._limits[-1]
        if bounds is None:
            return {"gamma": None, "length_scale": None}
        ends = np.flip(bounds, axis=-1)
        if name == "gamma":
            return {name: bounds, "length_scale": ((2 * ends) ** -0.5).tolist()}
        return {name: bounds, "gamma": (0.5 / ends / ends).tolist()}
    return limits


def _of_leaf(kernel: Kernel, tied: bool) -> Iterator[tuple[str, int | None, Kernel]]:
    [leaf, *rest] = kernel._steps() or [""]
    if rest or not isinstance(leaf, Leaf):
        return
    u = _of(leaf._replace(profile="power", coef0=0, degree=1))
    match kernel:
        case Constant():
            yield "value", None, kernel
        case Polynomial() | Sigmoid():
            slope: Kernel = 1 + -1 * kernel**2
            if isinstance(kernel, Polynomial):
                lower = _of(leaf._replace(degree=leaf.degree - 1))
                if leaf.degree < 1:
                    lower = _Ratio(kernel, _of(leaf._replace(degree=1)))
                slope = leaf.degree * lower
            yield "gamma", None, slope * u
            yield "coef0", None, slope * leaf.coef0
        case Periodic():
            sines, slope = (
                _of(leaf._replace(profile=name)) for name in ("sine_squared", "sine_slope")
            )
            yield "length_scale", None, 2 * leaf.coef0 * kernel * sines
            yield "periodicity", None, leaf.coef0 * kernel * slope
        case RBF() | Laplacian() | Chi2() | Matern() | RationalQuadratic():
            name = "gamma" if "gamma" in kernel.get_params() else "length_scale"
            # u is proportional to gamma, and to the inverse square of a length scale.
            factor, slope = _slope(leaf)
            factor *= 1 if name == "gamma" else -2
            for feature, part in _parts(leaf, tied):
                yield name, feature, slope * _of(part._replace(gamma=factor * part.gamma))
            if isinstance(kernel, RationalQuadratic):
                logarithm = _of(leaf._replace(profile="logarithm"))
                yield "alpha", None, leaf.degree * (slope * u + -1 * kernel * logarithm)


def _slope(leaf: Leaf) -> tuple[float, Kernel]:
    """dk/du, as a number times a kernel."""
    if leaf.profile == "decay":
        return -1, _of(leaf)
    if leaf.profile == "rational":
        return -leaf.degree, _of(leaf._replace(degree=leaf.degree + 1))
    if leaf.degree > 0:  # a Matérn kernel's slope is the next rougher one
        return -0.5 / (2 * leaf.degree - 1), _of(leaf._replace(degree=leaf.degree - 1))
    u, one = leaf._replace(profile="power", degree=1), Leaf("none", "power", coef0=1)
    return -0.5, _of(leaf, u, one, "normalize")  # exp(−s) / s


def _parts(leaf: Leaf, tied: bool) -> Iterator[tuple[int | None, Leaf]]:
    """The share of u that each scale has."""
    plain = leaf._replace(profile="power", degree=1)
    if tied or not leaf.space.scales:
        yield None, plain
        return
    for feature, scale in enumerate(leaf.space.scales):
        yield feature, plain._replace(space=Space((feature,), (scale,)))
