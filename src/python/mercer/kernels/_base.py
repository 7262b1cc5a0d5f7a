"""What every kernel can do, and the kernels that its operators make."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.compiled import LinearFeatures, Program, constant_diagonal
from mercer._engine.gram import Against, Gram
from mercer._engine.program import Leaf, Steps, normalized, on_columns
from mercer._engine.runtimes import blas_limit
from mercer._engine.threads import thread_count
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    Values,
    check_rows,
    is_float_table,
    is_single,
    take_rows,
)
from mercer._support.objects import holds_objects, is_vector, object_rows
from mercer._support.parameters import check_real
from mercer.kernels._blocks import Diagonal, Pairs, Side, block_gram, ratio, values_of
from mercer.kernels._limits import Limit, check_limit, require_learnable

# Python's recursion limit has to leave room for printing, copying and saving an expression.
_MAX_DEPTH = 64
_MAX_PARTS = 10_000


@dataclass(frozen=True)
class Kernel:
    """A function k(x, z) of two rows. Sums, products and powers of kernels are kernels too."""

    # Makes `np.float64(2) * kernel` come to `__rmul__`.
    __array_ufunc__ = None

    # The parameters that are fixed (None) or bounded. They change no value of the kernel.
    _limits: tuple[tuple[str, Limit], ...] = field(default=(), init=False, repr=False)

    # Of the expression's tree.
    _depth = 1
    _part_count = 1

    # If not, each row holds kernel values against the training rows.
    _rows_are_features = True

    # The distance that `gamma` multiplies, if the kernel has such a parameter.
    _gamma_metric: ClassVar[str | None] = None

    def __call__(self, X: MatrixLike, Y: MatrixLike | None = None) -> Any:
        """The array of k(x, y) for each row of X and of Y (or X); for two 1-D rows, one number."""
        if Y is not None and is_vector(X) and is_vector(Y):
            return float(self(np.reshape(X, (1, -1)), np.reshape(Y, (1, -1)))[0, 0])
        gram, dtype = lazy_matrix(self, X, Y, thread_count(None))
        values = gram.to_array(single=dtype == np.float32)
        return narrowed(values, dtype)

    @property
    def is_positive_definite(self) -> bool:
        """Whether every Gram matrix is known, by construction, to have no negative eigenvalue."""
        return self._is_definite_on(None)

    def on(self, columns: ArrayLike | slice) -> OnColumns:
        """This kernel on some columns only: their numbers, a mask, or a slice that has an end."""
        return OnColumns(kernel=self, columns=_column_numbers(columns))

    def normalized(self) -> Normalized:
        """k(x, z) / √(k(x, x) · k(z, z)), or 0 where that divides by zero."""
        return Normalized(kernel=self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, those of the parts too, such as `k1__gamma`."""
        params = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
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
        return type(self)(**params)._with_limits(self._limits)

    def fixed(self, *names: str) -> Self:
        """This kernel, with parameters that a Gaussian process leaves alone; by default, all."""
        everything = (
            name for name, value in self.get_params().items() if not isinstance(value, Kernel)
        )
        return self._limited(dict.fromkeys(names or everything))

    def bounded(self, **bounds: ArrayLike) -> Self:
        """This kernel, with the (low, high) within which a Gaussian process learns a parameter.

        A vector of scales takes one pair, or a pair for each feature.
        """
        for name, limit in bounds.items():
            require_learnable(name, limit)
        return self._limited(bounds)

    def _limited(self, limits: dict[str, Any]) -> Self:
        kernel = self
        for key, limit in limits.items():
            name, _, rest = key.partition("__")
            part = kernel.get_params(deep=False).get(name)
            if rest and isinstance(part, Kernel):
                kernel = kernel.with_params(**{name: part._limited({rest: limit})})
            elif (
                rest or isinstance(part, Kernel) or name.startswith("_") or name not in vars(kernel)
            ):
                raise ValueError(
                    f"{self!r} has no number {key!r}; it has {list(self.get_params())}."
                )
            else:
                others = (each for each in kernel._limits if each[0] != name)
                kernel = kernel._with_limits(
                    (*others, (name, check_limit(key, limit, kernel.get_params())))
                )
        return kernel

    def _with_limits(self, limits: tuple[tuple[str, Limit], ...]) -> Self:
        kernel = object.__new__(type(self))
        vars(kernel).update(vars(self), _limits=limits)
        return kernel

    def __sklearn_clone__(self) -> Self:
        return self

    def __add__(self, other: Kernel | float) -> Sum:
        return Sum._of(self, _as_kernel(other))

    def __radd__(self, other: float) -> Sum:
        return Sum._of(_as_kernel(other), self)

    def __mul__(self, other: Kernel | float) -> Product:
        return Product._of(self, _as_kernel(other))

    def __rmul__(self, other: float) -> Product:
        return Product._of(_as_kernel(other), self)

    def __pow__(self, exponent: float) -> Power:
        return Power(kernel=self, exponent=exponent)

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
        """For rows of this many features, or of any number."""
        return False

    def _steps(self) -> Steps | None:
        """The native program, if the whole expression has one."""
        return None

    def _normalized_steps(self) -> Steps | None:
        steps = self._steps()
        return None if steps is None else normalized(steps)

    def _takes_objects(self) -> bool:
        return any(part._takes_objects() for part in self._parts().values())

    def _parts(self) -> dict[str, Kernel]:
        params = self.get_params(deep=False)
        return {name: part for name, part in params.items() if isinstance(part, Kernel)}

    def _check_rows(self, X: MatrixLike, name: str, *, as_objects: bool = False) -> Rows:
        objects = object_rows(X, name, as_objects=as_objects) if self._takes_objects() else None
        return check_rows(X, name) if objects is None else objects

    def _values(self, pairs: Pairs) -> Floats:
        """The values within an expression that is not native. A leaf leaves them to `pairs`."""
        return pairs.leaf(self)

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        """A leaf's k(a, b) for all rows of A and of B."""
        return self._leaf_gram(A, B).to_array()

    def _diagonal(self, X: Rows) -> ArrayLike:
        """A leaf's k(x, x)."""
        return self._leaf_gram(X).diagonal()

    def _with_noise(self, X: Rows, diagonal: Floats) -> Floats:
        """A leaf's k(x, x) with the white noise that some of scikit-learn's kernels add to it."""
        return diagonal

    def _leaf_gram(self, *sides: Rows) -> Gram:
        if self._steps() is None:
            raise TypeError(f"{self!r} has no values. Wrap a function in mercer.kernels.Custom.")
        X, Y, *_ = *(X if is_float_table(X) else check_rows(X, "X") for X in sides), None
        return self._between(X, Y, 1)

    def _program(self) -> Program | None:
        steps = self._steps()
        return None if steps is None else Program(steps)

    def _gram(self, X: Rows, threads: int, rows: Indices | None = None) -> Gram:
        """Return the square matrix of the training rows X, or of those at `rows`."""
        if program := self._program():
            return program.gram(X, threads, rows)
        side = Side.of(X)
        return block_gram(self, side, side, threads).subset(rows, rows)

    def _between(self, X: Rows, Y: Rows | None, threads: int) -> Gram:
        """Return the matrix k(X, Y), or k(X, X) if Y is None."""
        if Y is None:
            return self._gram(X, threads)
        if program := self._program():
            return program.between(X, Y, threads)
        return block_gram(self, Side.of(X), Side.of(Y), threads)

    def _centres(self, X: Rows, rows: Indices) -> Rows:
        """Return what a model has to keep of these training rows."""
        return take_rows(X, rows)

    def _against(self, centres: Rows, indices: Indices | None) -> Against:
        """Prepare to compare new rows with `centres`, which are the training rows at `indices`."""
        if program := self._program():
            return program.against(centres)
        across = Side.of(centres)
        return lambda X, threads: block_gram(self, Side.of(X), across, threads).T

    def _self_values(self, X: Rows, threads: int) -> Floats:
        """Return k(x, x) for each training row."""
        if self._steps() is not None:
            return self._gram(X, threads).diagonal()
        with blas_limit(threads, is_needed=False):
            return values_of(self, Diagonal(Side.of(X)))

    def _new_self_values(self, X: Rows, given: ArrayLike | None, threads: int) -> Floats:
        """Return k(x, x) for each new row. `given` is the caller's `diagonal` argument."""
        if given is not None:
            raise ValueError('diagonal is only for kernel="precomputed".')
        return self._self_values(X, threads)

    def _is_linear(self) -> bool:
        """Return whether the kernel has `_linear_features`."""
        program = self._program()
        return program is not None and program.is_linear

    def _linear_features(self, centres: Rows) -> LinearFeatures:
        program = self._program()
        assert program is not None
        return program.linear_features(centres)


def lazy_matrix(
    kernel: Kernel, X: MatrixLike, Y: MatrixLike | None, threads: int
) -> tuple[Gram, np.dtype[Any]]:
    """k(X, Y) of unchecked input, and its dtype: float32 only if both sides are."""
    given = [(X, "X")] if Y is None or Y is X else [(X, "X"), (Y, "Y")]
    sides = [kernel._check_rows(*side) for side in given]
    if any(map(holds_objects, sides)):
        sides = [kernel._check_rows(*side, as_objects=True) for side in given]
    X, other, *_ = *sides, None
    single = is_single(X) and (other is None or is_single(other))
    return kernel._between(X, other, threads), np.dtype(np.float32 if single else np.float64)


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


@dataclass(frozen=True, eq=False)
class ProgramKernel(Kernel):
    """A kernel for internal use that is given by its program, such as a plain distance.

    Its centred dot products are taken around `origin`, if that row is given.
    """

    steps: Steps
    origin: Rows | None = None

    def _steps(self) -> Steps:
        return self.steps

    def _program(self) -> Program:
        return Program(self.steps, self.origin)


@dataclass(frozen=True, kw_only=True)
class Constant(Kernel):
    """k(x, z) = value."""

    value: float = 1.0

    def __post_init__(self) -> None:
        check_real("value", self.value)

    def _is_definite_on(self, width: int | None) -> bool:
        return self.value >= 0

    def _steps(self) -> Steps:
        return [Leaf("none", "power", gamma=0, coef0=self.value)]

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        return np.full((A.shape[0], B.shape[0]), self.value)

    def _diagonal(self, X: Rows) -> ArrayLike:
        return np.full(X.shape[0], self.value)


def _translated(operand: object) -> Any:
    from mercer.kernels._translation import translated  # it builds on this module

    return operand if isinstance(operand, Kernel) else translated(operand)


def _as_kernel(operand: object) -> Kernel:
    if isinstance(operand, Real):
        return Constant(value=float(operand))
    if not isinstance(operand := _translated(operand), Kernel):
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
        vars(self).update(k1=_translated(self.k1), k2=_translated(self.k2))
        if not (isinstance(self.k1, Kernel) and isinstance(self.k2, Kernel)):
            raise ValueError(f"k1 and k2 must be kernels; got {self.k1!r} and {self.k2!r}.")
        self._measure(self.k1, self.k2)

    @classmethod
    def _of(cls, first: Kernel, second: Kernel) -> Self:
        """A long chain is regrouped in halves, so that any number of terms stays shallow."""
        joined = cls(k1=first, k2=second)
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

    def _is_definite_on(self, width: int | None) -> bool:
        return self.k1._is_definite_on(width) and self.k2._is_definite_on(width)

    def _steps(self) -> Steps | None:
        first, second = self.k1._steps(), self.k2._steps()
        return None if first is None or second is None else [*first, *second, self._symbol]

    def _values(self, pairs: Pairs) -> Floats:
        combine = {"+": operator.add, "*": operator.mul}[self._symbol]
        values: Floats = combine(self.k1._values(pairs), self.k2._values(pairs))
        return values


class Sum(_Combination):
    """k1(x, z) + k2(x, z)."""

    _symbol = "+"


class Product(_Combination):
    """k1(x, z) · k2(x, z)."""

    _symbol = "*"


@dataclass(frozen=True, kw_only=True, repr=False)
class _Wrapper(Kernel):
    kernel: Kernel

    def __post_init__(self) -> None:
        vars(self).update(kernel=_translated(self.kernel))
        if not isinstance(self.kernel, Kernel):
            raise ValueError(f"kernel must be a kernel; got {self.kernel!r}.")
        self._measure(self.kernel)

    def _operand(self) -> str:
        needs_brackets = isinstance(self.kernel, _Combination | Power)
        return f"({self.kernel!r})" if needs_brackets else repr(self.kernel)


@dataclass(frozen=True, kw_only=True, repr=False)
class Power(_Wrapper):
    """kernel(x, z) ** exponent."""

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


@dataclass(frozen=True, kw_only=True, repr=False)
class OnColumns(_Wrapper):
    """kernel(x[columns], z[columns])."""

    columns: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "columns", _column_numbers(self.columns))

    def __repr__(self) -> str:
        return f"{self._operand()}.on({list(self.columns)})"

    def _is_definite_on(self, width: int | None) -> bool:
        return self.kernel._is_definite_on(len(self.columns))

    def _steps(self) -> Steps | None:
        steps = self.kernel._steps()
        return None if steps is None else on_columns(steps, self.columns)

    def _normalized_steps(self) -> Steps | None:
        return self.kernel.normalized().on(self.columns)._steps()

    def _values(self, pairs: Pairs) -> Floats:
        return self.kernel._values(pairs.on(self.columns))


def _column_numbers(columns: Any) -> tuple[int, ...]:
    if isinstance(columns, slice) and min(columns.start or 0, columns.stop or -1) >= 0:
        columns = range(columns.stop)[columns]
    numbers = np.atleast_1d(columns)
    if numbers.ndim == 1 and numbers.dtype == bool:
        numbers = np.flatnonzero(numbers)
    if numbers.ndim != 1 or numbers.size == 0 or numbers.dtype.kind not in "iu":
        raise ValueError(
            f"columns must be column numbers, a mask or a slice with an end; got {columns!r}."
        )
    return tuple(numbers.tolist())


@dataclass(frozen=True, kw_only=True, repr=False)
class Normalized(_Wrapper):
    """kernel(x, z) / √(kernel(x, x) · kernel(z, z)), or 0 where that divides by zero."""

    def __post_init__(self) -> None:
        super().__post_init__()
        steps = self.kernel._steps()
        if steps and (diagonal := constant_diagonal(steps)) is not None and diagonal <= 0:
            raise ValueError(
                f"{self.kernel!r} cannot be normalised: its diagonal is {diagonal + 0:g}."
            )

    def __repr__(self) -> str:
        return f"{self._operand()}.normalized()"

    def _is_definite_on(self, width: int | None) -> bool:
        return self.kernel._is_definite_on(width)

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
