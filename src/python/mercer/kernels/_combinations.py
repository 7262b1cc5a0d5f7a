"""The kernels that are made of other kernels: sums, products, powers and normalisation.

Each states its formula twice. `_steps` gives the native program. `_values` and `_slopes` work on
NumPy blocks, for an expression that has a part written in Python.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from mercer._engine.compiled import constant_diagonal
from mercer._engine.gram import LeafSlopes
from mercer._engine.program import Steps, after, leaves_of
from mercer._engine.transforms import Transform
from mercer._support.arrays import Floats
from mercer._support.parameters import check_real
from mercer.kernels._base import Kernel, Sampler
from mercer.kernels._blocks import Pairs, ratio
from mercer.kernels._leaves import Constant
from mercer.kernels._parameters import Parameter

# Python's recursion limit has to leave room for printing, copying and saving an expression.
_MAX_DEPTH = 64
_MAX_PARTS = 10_000


def _translated(operand: object) -> Any:
    from mercer.kernels._translation import translated  # it builds on this module

    return operand if isinstance(operand, Kernel) else translated(operand)


def _as_operand(operand: object) -> Kernel:
    if isinstance(operand, Real):
        return Constant(value=float(operand))
    if not isinstance(operand := _translated(operand), Kernel):
        raise TypeError(
            f"A kernel combines with a kernel or a number, not {operand!r}. "
            "Wrap a function in mercer.kernels.Custom."
        )
    return operand


class _Composite(Kernel):
    """A kernel whose theta is that of its parts, one after another."""

    def _measure(self, *parts: Kernel) -> None:
        depth = 1 + max(part._depth for part in parts)
        count = 1 + sum(part._part_count for part in parts)
        if depth > _MAX_DEPTH or count > _MAX_PARTS:
            raise ValueError(
                f"This kernel would have {count:,} parts, nested {depth} deep. The limits are "
                f"{_MAX_PARTS:,} and {_MAX_DEPTH}."
            )
        vars(self).update(_depth=depth, _part_count=count)

    def _is_definite_on(self, width: int | None) -> bool:
        return all(part._is_definite_on(width) for part in self._parts().values())

    def _parameters(self) -> list[Parameter]:
        return [
            each._replace(name=f"{name}__{each.name}")
            for name, part in self._parts().items()
            for each in part._parameters()
        ]

    def _with_theta(self, theta: Iterable[float]) -> Self:
        theta = iter(theta)
        return self._map_parts(lambda part: part._with_theta(theta))

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        return np.concatenate([part._chain(leaves) for part in self._parts().values()])


@dataclass(frozen=True, kw_only=True, repr=False)
class _Binary(_Composite):
    k1: Kernel
    k2: Kernel

    _symbol: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self).update(k1=_translated(self.k1), k2=_translated(self.k2))
        if not (isinstance(self.k1, Kernel) and isinstance(self.k2, Kernel)):
            raise ValueError(f"k1 and k2 must be kernels; got {self.k1!r} and {self.k2!r}.")
        self._measure(self.k1, self.k2)

    @classmethod
    def _of(cls, first: object, second: object) -> Self:
        """Join two operands. A long chain is regrouped in halves, so that it stays shallow."""
        joined = cls(k1=_as_operand(first), k2=_as_operand(second))
        return joined if joined._depth <= _MAX_DEPTH // 2 else cls._in_halves(joined._terms())

    @classmethod
    def _in_halves(cls, terms: list[Kernel]) -> Any:
        if len(terms) == 1:
            return terms[0]
        middle = len(terms) // 2
        return cls(k1=cls._in_halves(terms[:middle]), k2=cls._in_halves(terms[middle:]))

    def _terms(self) -> list[Kernel]:
        return [
            term
            for part in (self.k1, self.k2)
            for term in (part._terms() if isinstance(part, type(self)) else [part])
        ]

    def __repr__(self) -> str:
        def show(part: Kernel) -> str:
            binds_less = isinstance(part, Sum) and isinstance(self, Product)
            return f"({part!r})" if binds_less else repr(part)

        return f"{show(self.k1)} {self._symbol} {show(self.k2)}"

    def _steps(self) -> Steps | None:
        first, second = self.k1._steps(), self.k2._steps()
        return None if first is None or second is None else [*first, *second, self._symbol]


class Sum(_Binary):
    """The kernel k1(x, z) + k2(x, z), which `k1 + k2` returns.

    Parameters
    ----------
    k1 : Kernel
        The first term.
    k2 : Kernel
        The second term.
    """

    _symbol = "+"

    def _values(self, pairs: Pairs) -> Floats:
        return self.k1._values(pairs) + self.k2._values(pairs)

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        return np.concatenate([part._slopes(pairs, weights) for part in (self.k1, self.k2)])

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        # The count is rounded at random. So the estimate is unbiased even for a term whose share is
        # less than one frequency.
        share = self.k1._variance() / (self._variance() or 1)
        some = min(math.floor(share * count + sampler.random.uniform()), count)
        both = [sampler.draw(self.k1, some, width), sampler.draw(self.k2, count - some, width)]
        return sampler.random.permutation(np.vstack(both))


class Product(_Binary):
    """The kernel k1(x, z) · k2(x, z), which `k1 * k2` returns.

    Parameters
    ----------
    k1 : Kernel
        The first factor.
    k2 : Kernel
        The second factor.
    """

    _symbol = "*"

    def _values(self, pairs: Pairs) -> Floats:
        return self.k1._values(pairs) * self.k2._values(pairs)

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        slopes: list[Any] = [
            part._slopes(pairs, weights * other._values(pairs)) if part._parameters() else []
            for part, other in ((self.k1, self.k2), (self.k2, self.k1))
        ]
        return np.concatenate(slopes)

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        return sampler.draw(self.k1, count, width) + sampler.draw(self.k2, count, width)


@dataclass(frozen=True, kw_only=True, repr=False)
class Unary(_Composite):
    """A kernel that is made of one other."""

    kernel: Kernel

    def __post_init__(self) -> None:
        vars(self).update(kernel=_translated(self.kernel))
        if not isinstance(self.kernel, Kernel):
            raise ValueError(f"kernel must be a kernel; got {self.kernel!r}.")
        self._measure(self.kernel)

    def _operand(self) -> str:
        needs_brackets = isinstance(self.kernel, _Binary | Power)
        return f"({self.kernel!r})" if needs_brackets else repr(self.kernel)


class AfterTransform(Unary):
    """A kernel that sees the rows after a transform, which may be a choice of columns."""

    @property
    def _transform(self) -> Transform:
        raise NotImplementedError

    def _steps(self) -> Steps | None:
        steps = self.kernel._steps()
        return None if steps is None else after(steps, self._transform)

    def _normalized_steps(self) -> Steps | None:
        return self.with_params(kernel=self.kernel.normalized())._steps()

    def _values(self, pairs: Pairs) -> Floats:
        return self.kernel._values(pairs.after(self._transform))

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        return self.kernel._slopes(pairs.after(self._transform), weights)


@dataclass(frozen=True, kw_only=True, repr=False)
class Power(Unary):
    """The kernel kernel(x, z) ** exponent, which the operator `**` returns.

    Parameters
    ----------
    kernel : Kernel
        The base.
    exponent : float
        The power, which is at least 0. Only a whole one is sure to keep a kernel positive definite.
        Below 0.04 it is inexact where the base has rounded to 0, so scale an RBF's gamma instead.
    """

    exponent: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_real("exponent", self.exponent, at_least=0)

    def __repr__(self) -> str:
        return f"{self._operand()} ** {self.exponent!r}"

    def _is_definite_on(self, width: int | None) -> bool:
        return self.kernel._is_definite_on(width) and float(self.exponent).is_integer()

    def _steps(self) -> Steps | None:
        steps = self.kernel._steps()
        return None if steps is None else [*steps, float(self.exponent)]

    def _values(self, pairs: Pairs) -> Floats:
        base = self.kernel._values(pairs)
        with np.errstate(all="ignore"):  # the caller reports what is not finite
            return base**self.exponent

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        if self.exponent != 1:
            base = self.kernel._values(pairs)
            weights = weights * self.exponent * ratio(base**self.exponent, base)
        return self.kernel._slopes(pairs, weights)

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        draws = (sampler.draw(self.kernel, count, width) for _ in range(int(self.exponent)))
        return sum(draws, np.zeros((count, width)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Normalized(Unary):
    """The kernel kernel(x, z) / √(kernel(x, x) · kernel(z, z)), which `Kernel.normalized` returns.

    It is 0 where that divides by zero.

    Parameters
    ----------
    kernel : Kernel
        The kernel to normalise. Its k(x, x) must not be negative.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        steps = self.kernel._steps()
        if steps and (diagonal := constant_diagonal(steps)) is not None and diagonal <= 0:
            raise ValueError(
                f"{self.kernel!r} cannot be normalised: its diagonal is {diagonal + 0:g}."
            )

    def __repr__(self) -> str:
        return f"{self._operand()}.normalized()"

    def _steps(self) -> Steps | None:
        return self.kernel._normalized_steps()

    _normalized_steps = _steps

    def _values(self, pairs: Pairs) -> Floats:
        if self._steps() is not None:
            return pairs.leaf(self)
        a, b = pairs.ends(self.kernel)
        if min(a.min(), b.min()) < 0:
            raise ValueError("A kernel with a negative k(x, x) cannot be normalised.")
        return ratio(self.kernel._values(pairs), np.sqrt(a) * np.sqrt(b))

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        # The program holds the inner one three times, or once if that needs no normalising.
        copies = len(leaves_of(self._steps())) // len(leaves_of(self.kernel._steps()))
        return np.asarray(sum(self.kernel._chain(leaves) for _ in range(copies)))

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        if self._steps() is not None:
            return super()._slopes(pairs, weights)
        a, b = pairs.ends(self.kernel)
        by_value = ratio(weights, np.sqrt(a) * np.sqrt(b))
        by_logarithms = -0.5 * by_value * self.kernel._values(pairs)  # of a, and of b
        by_ends = pairs.end_slopes(self.kernel, ratio(by_logarithms, a), ratio(by_logarithms, b))
        return self.kernel._slopes(pairs, by_value) + by_ends

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        return sampler.draw(self.kernel, count, width)
