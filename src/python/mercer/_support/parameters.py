"""Checks of scalar arguments. Each returns the plain value, or raises a `ParameterError`."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

# One number, or one for each feature.
Scales: TypeAlias = float | Sequence[float] | NDArray[Any]


class Message(str):
    """The text of an error or a warning, which also holds the names of the parameters in it.

    The command uses those names to show its own flags instead.

    >>> Message("is too small.", "nu", 0.1, nu="raise {}", kernel="change the {}")
    'nu=0.1 is too small. Raise nu, or change the kernel.'
    """

    parameter: str
    _parts: tuple[str, object, dict[str, str]]

    def __new__(
        cls, problem: str, parameter: str = "", value: object = None, **remedies: str
    ) -> Self:
        """Build the text from a problem and its remedies.

        If `parameter` is given, it is the subject of `problem`. Each remedy is keyed by a
        parameter's name, which replaces its `{}`.
        """
        message = super().__new__(cls, _sentences(parameter, problem, value, remedies))
        message.parameter, message._parts = parameter, (problem, value, remedies)
        return message

    def with_flags(self, flags: Mapping[str, str]) -> str:
        """Return the text for a command line, without the remedies that have no flag."""
        problem, value, remedies = self._parts
        kept = {flags[name]: remedy for name, remedy in remedies.items() if name in flags}
        return _sentences(flags.get(self.parameter, self.parameter), problem, value, kept, " ")


def _sentences(
    name: str, problem: str, value: object, remedies: Mapping[str, str], equals: str = "="
) -> str:
    subject = name if value is None else f"{name}{equals}{value}"
    text = f"{subject} {problem}".lstrip()
    if not remedies:
        return text
    *first, last = (remedy.format(key) for key, remedy in remedies.items())
    advice = ", ".join([*first, f"or {last}"]) if first else last
    return f"{text} {advice[0].upper()}{advice[1:]}."


class ParameterError(ValueError):
    """A parameter has a value that cannot be used. The only argument is a `Message`."""

    @property
    def parameter(self) -> str:
        return str(self.args[0].parameter)


def _refusal(name: str, wanted: str, value: object) -> ParameterError:
    return ParameterError(Message(f"must be {wanted}; got {value!r}.", name))


def check_real(name: str, value: object, *, at_least: float = -math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) < at_least:
        bound = f" of at least {at_least:g}" if math.isfinite(at_least) else ""
        raise _refusal(name, f"a finite number{bound}", value)
    return float(value)


def check_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise _refusal(name, "a finite number above 0", value)
    return float(value)


def check_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise _refusal(name, "above 0 and at most 1", value)
    return float(value)


def check_level(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise _refusal(name, "between 0 and 1, such as 0.9", value)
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
    """Return a penalty for each target."""
    alphas = [check_real("alpha", each, at_least=0) for each in np.ravel(alpha).tolist()]
    if len(alphas) not in (1, target_count):
        problem = f"has {len(alphas)} values, but y has {target_count} targets."
        raise ParameterError(Message(problem, "alpha"))
    return np.resize(alphas, target_count)


def check_integer(name: str, value: object, *, at_least: int, at_most: float = math.inf) -> int:
    if not isinstance(value, Integral) or not at_least <= int(value) <= at_most:
        limit = f" and at most {at_most:,}" if at_most < math.inf else ""
        raise _refusal(name, f"an integer of at least {at_least}{limit}", value)
    return int(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value)
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise _refusal(name, f"one of {', '.join(map(repr, choices))}", value)
    return value
