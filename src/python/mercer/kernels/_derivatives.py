"""A kernel's continuous parameters, and its derivative by the logarithm of each.

A derivative is an expression like any other, so the same tiles evaluate it. Below, u is a leaf's
gamma times its distance, and s = √u.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mercer._programs import Leaf, Space, Steps, with_itself
from mercer.kernels._algebra import (
    Bounds,
    Constant,
    Kernel,
    Normalized,
    OnColumns,
    Power,
    Product,
    Sum,
)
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


class Parameter(NamedTuple):
    path: str  # as `with_params` takes it
    feature: int | None  # its place, in a vector of scales
    value: float
    bounds: Bounds | None
    derivative: Kernel


@dataclass(frozen=True)
class _Program(Kernel):
    steps: tuple[Leaf | str | float, ...]

    def _steps(self) -> Steps:
        return self.steps


def _of(*steps: Leaf | str | float) -> Kernel:
    return _Program(steps)


def parameters(kernel: Kernel) -> list[Parameter]:
    """Those that are positive and not fixed. Degrees, exponents and `nu` are not among them."""

    def within(name: str) -> Iterator[Parameter]:
        for each in parameters(getattr(kernel, name)):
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
        case Power(kernel=base, exponent=exponent) if steps := base._steps():
            slope = _of(*steps, float(exponent), *steps, *steps, "normalize") * exponent
            return [each._replace(derivative=each.derivative * slope) for each in within("kernel")]
        case OnColumns(columns=columns):
            return [
                each._replace(derivative=each.derivative.on(columns)) for each in within("kernel")
            ]
        case Normalized(kernel=inner) if steps := inner._steps():
            return [
                each._replace(derivative=_of_normalized(kernel, steps, each))
                for each in within("kernel")
            ]
    limits, found = _limits(kernel), []
    for name, feature, derivative in _of_leaf(kernel):
        value = np.ravel(getattr(kernel, name))[feature or 0]
        if value <= 0 and (bounds := limits.get(name)):
            value = bounds[0]
        if value > 0 and limits.get(name, ()) is not None:
            found.append(Parameter(name, feature, float(value), limits.get(name), derivative))
    return found


def with_values(kernel: Kernel, chosen: list[Parameter], values: list[float]) -> Kernel:
    current = kernel.get_params()
    changes: dict[str, Any] = {}
    for (path, feature, *_), value in zip(chosen, values, strict=True):
        if feature is None:
            changes[path] = value
        else:
            changes.setdefault(path, list(current[path]))[feature] = value
    return kernel.with_params(**changes)


def _limits(kernel: Kernel) -> dict[str, Bounds | None]:
    limits = dict(kernel._limits)
    if isinstance(kernel, RBF) and limits:  # of its two names for one parameter, the last counts
        name, bounds = kernel._limits[-1]
        if bounds is None:
            return {"gamma": None, "length_scale": None}
        low, high = bounds
        if name == "gamma":
            return {name: bounds, "length_scale": ((2 * high) ** -0.5, (2 * low) ** -0.5)}
        return {name: bounds, "gamma": (0.5 / high**2, 0.5 / low**2)}
    return limits


def _of_normalized(kernel: Kernel, steps: Steps, inner: Parameter) -> Kernel:
    """With a = k(x, x) and b = k(z, z): dk / √(ab), less half the kernel times da / a + db / b."""
    slope = inner.derivative._steps() or []
    a, b = (with_itself(steps, dot) for dot in ("row_dot", "column_dot"))
    shares = _of(*with_itself(slope, "row_dot"), *a, *a, "normalize")
    shares += _of(*with_itself(slope, "column_dot"), *b, *b, "normalize")
    return _of(*slope, *a, *b, "normalize") + -0.5 * kernel * shares


def _of_leaf(kernel: Kernel) -> Iterator[tuple[str, int | None, Kernel]]:
    [leaf, *rest] = kernel._steps() or [""]
    if rest or not isinstance(leaf, Leaf):
        return
    u = _of(leaf._replace(profile="power", coef0=0, degree=1))
    match kernel:
        case Constant():
            yield "value", None, kernel
        case Polynomial() | Sigmoid() if leaf.degree >= 1:
            slope: Kernel = 1 + -1 * kernel**2
            if isinstance(kernel, Polynomial):
                slope = leaf.degree * _of(leaf._replace(degree=leaf.degree - 1))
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
            for feature, part in _parts(leaf):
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


def _parts(leaf: Leaf) -> Iterator[tuple[int | None, Leaf]]:
    """The share of u that each scale has."""
    plain = leaf._replace(profile="power", degree=1)
    if not leaf.space.scales:
        yield None, plain
    for feature, scale in enumerate(leaf.space.scales):
        yield feature, plain._replace(space=Space((feature,), (scale,)))
