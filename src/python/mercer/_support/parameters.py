"""Checks of scalar arguments. Each returns the plain value, or says what was expected."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# One number, or one for each feature.
Scales: TypeAlias = float | Sequence[float] | NDArray[Any]


def check_real(name: str, value: object, *, at_least: float = -math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) < at_least:
        bound = f" of at least {at_least:g}" if math.isfinite(at_least) else ""
        raise ValueError(f"{name} must be a finite number{bound}; got {value!r}.")
    return float(value)


def check_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0; got {value!r}.")
    return float(value)


def check_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1; got {value!r}.")
    return float(value)


def check_scales(name: str, value: Any, *, allow_zero: bool = False) -> float | tuple[float, ...]:
    def check(number: object) -> float:
        return check_real(name, number, at_least=0) if allow_zero else check_positive(name, number)

    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(check, value)) if isinstance(value, list | tuple) and value else check(value)


def check_bounds(name: str, pair: Any) -> tuple[float, float]:
    if (
        np.shape(pair) != (2,)
        or not all(isinstance(end, Real) for end in pair)
        or not 0 < pair[0] <= pair[1] < math.inf
    ):
        raise ValueError(f"The bounds of {name} must be (low, high), both above 0; got {pair!r}.")
    return float(pair[0]), float(pair[1])


def check_alphas(alpha: Any, target_count: int) -> NDArray[np.float64]:
    """A penalty for each target."""
    alphas = [check_real("alpha", each, at_least=0) for each in np.ravel(alpha).tolist()]
    if len(alphas) not in (1, target_count):
        raise ValueError(f"alpha has {len(alphas)} values, but y has {target_count} targets.")
    return np.resize(alphas, target_count)


def check_integer(name: str, value: object, *, at_least: int) -> int:
    if not isinstance(value, Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be an integer of at least {at_least}; got {value!r}.")
    return int(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value
