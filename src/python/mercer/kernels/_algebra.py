"""What every kernel can do, and the kernels that its operators make."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer._arrays import MatrixLike, Rows, Values, check_rows
from mercer._native import core
from mercer._parameters import check_real
from mercer._sources import FunctionSource, Leaf, ProgramSource, Source, Steps, evaluate_block
from mercer._threads import thread_count


@dataclass(frozen=True)
class Kernel(ABC):
    """A function k(x, z) of two rows. `a + b`, `a * b` and `2.0 * a` are kernels too."""

    # Makes `np.float64(2) * kernel` come to `__rmul__`.
    __array_ufunc__ = None

    def __call__(self, X: MatrixLike, Y: MatrixLike | None = None) -> Any:
        """The array of k(x, y) for each row of X and of Y (or X); for two 1-D rows, one number."""
        if Y is not None and np.ndim(X) == np.ndim(Y) == 1:
            return float(self(np.reshape(X, (1, -1)), np.reshape(Y, (1, -1)))[0, 0])
        gram, dtype = lazy_matrix(self, X, Y)
        values = core.to_array(gram, single=dtype == np.float32, threads=thread_count(None))
        return narrowed(values, dtype)

    @property
    @abstractmethod
    def is_positive_definite(self) -> bool:
        """Whether every Gram matrix is known, by construction, to have no negative eigenvalue."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, those of the parts too, such as `k1__gamma`."""
        params = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def with_params(self, **changes: Any) -> Self:
        """A new kernel with some of the parameters that `get_params` names changed."""
        params = self.get_params(deep=False)
        nested: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            name, _, rest = key.partition("__")
            if name not in params or (rest and not isinstance(params[name], Kernel)):
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {list(params)}.")
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                params[name] = value
        for name, part_changes in nested.items():
            params[name] = params[name].with_params(**part_changes)
        return type(self)(**params)

    def __sklearn_clone__(self) -> Self:
        return self

    def __add__(self, other: Kernel | float) -> Sum:
        return Sum(k1=self, k2=_as_kernel(other))

    def __radd__(self, other: float) -> Sum:
        return Sum(k1=_as_kernel(other), k2=self)

    def __mul__(self, other: Kernel | float) -> Product:
        return Product(k1=self, k2=_as_kernel(other))

    def __rmul__(self, other: float) -> Product:
        return Product(k1=_as_kernel(other), k2=self)

    def _steps(self) -> Steps | None:
        """The native program, if the whole expression has one."""
        return None

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        """The values for a Python function that has this kernel as a part."""
        return core.to_array(self._source().between(A, B), single=False, threads=1)

    def _source(self) -> Source:
        steps = self._steps()
        return FunctionSource(self._block) if steps is None else ProgramSource(steps)


def lazy_matrix(
    kernel: Kernel, X: MatrixLike, Y: MatrixLike | None
) -> tuple[core.Gram, np.dtype[Any]]:
    """k(X, Y) of unchecked input, and its dtype: float32 only if both sides are."""
    other = None if Y is None or Y is X else check_rows(Y, "Y")
    X = check_rows(X, "X")
    dtype = X.dtype if other is None else np.result_type(X.dtype, other.dtype)
    return kernel._source().between(X, other), dtype


def narrowed(values: Values, dtype: np.dtype[Any]) -> Values:
    """Values that may have been computed in float64, in the dtype of the input."""
    if values.dtype == dtype:
        return values
    try:
        with np.errstate(over="raise", under="ignore"):
            return values.astype(dtype)
    except FloatingPointError:
        raise ValueError(
            "The kernel overflows float32 on this data. Pass float64, or scale the features."
        ) from None


@dataclass(frozen=True, kw_only=True)
class Constant(Kernel):
    """k(x, z) = value."""

    value: float = 1.0

    def __post_init__(self) -> None:
        check_real("value", self.value)

    @property
    def is_positive_definite(self) -> bool:
        return self.value >= 0

    def _steps(self) -> Steps:
        return [Leaf("none", "power", gamma=0, coef0=self.value)]


def _as_kernel(operand: object) -> Kernel:
    if isinstance(operand, Real):
        return Constant(value=float(operand))
    if not isinstance(operand, Kernel):
        raise TypeError(
            f"A kernel combines with a kernel or a number, not {operand!r}. "
            "Wrap a function in mercer.kernels.Custom."
        )
    return operand


@dataclass(frozen=True, kw_only=True, repr=False)
class _Combination(Kernel):
    k1: Kernel
    k2: Kernel

    _symbol: ClassVar[str]

    def __post_init__(self) -> None:
        if not (isinstance(self.k1, Kernel) and isinstance(self.k2, Kernel)):
            raise ValueError(f"k1 and k2 must be kernels; got {self.k1!r} and {self.k2!r}.")

    def __repr__(self) -> str:
        def show(part: Kernel) -> str:
            binds_less = isinstance(part, Sum) and isinstance(self, Product)
            return f"({part!r})" if binds_less else repr(part)

        return f"{show(self.k1)} {self._symbol} {show(self.k2)}"

    @property
    def is_positive_definite(self) -> bool:
        return self.k1.is_positive_definite and self.k2.is_positive_definite

    def _steps(self) -> Steps | None:
        first, second = self.k1._steps(), self.k2._steps()
        return None if first is None or second is None else [*first, *second, self._symbol]

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        combine = {"+": operator.add, "*": operator.mul}[self._symbol]
        block: ArrayLike = combine(*(evaluate_block(k._block, A, B) for k in (self.k1, self.k2)))
        return block


class Sum(_Combination):
    """k1(x, z) + k2(x, z)."""

    _symbol = "+"


class Product(_Combination):
    """k1(x, z) · k2(x, z)."""

    _symbol = "*"
