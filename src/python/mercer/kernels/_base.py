"""The base class of all kernels, with their public methods, their parameters and their rows.

`_evaluation.py` has the methods that compute values and gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer import kernels  # the operators return its classes, which are defined after this one
from mercer._engine.compiled import constant_diagonal
from mercer._engine.gram import Gram
from mercer._engine.program import Steps, normalized
from mercer._engine.threads import thread_count
from mercer._support.arrays import (
    FINGERPRINT_FORMAT,
    ROW_FORMAT,
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_rows,
)
from mercer._support.objects import is_vector
from mercer._support.parameters import check_bounds
from mercer._support.pickling import Versioned
from mercer._support.readings import Reading, RowKind
from mercer.kernels._blocks import as_numbers
from mercer.kernels._evaluation import Evaluator
from mercer.kernels._inputs import lazy_matrix, narrowed, special_rows
from mercer.kernels._parameters import Limit, check_limit

# An entry between sequences costs thousands of times more to compute than to read.
_MAX_STORED_BYTES = 200e6


class Sampler(Protocol):
    """The random numbers from which a kernel draws its frequencies, one frequency to a row."""

    @property
    def random(self) -> np.random.RandomState: ...
    def normal(self, count: int, width: int) -> Floats: ...
    def uniform(self, count: int, width: int) -> Floats: ...
    def draw(self, kernel: Kernel, count: int, width: int) -> Floats: ...


@dataclass(frozen=True)
class Kernel(Versioned, Evaluator):
    """A function k(x, z) of two rows. Sums, products and powers of kernels are kernels too."""

    # This makes `np.float64(2) * kernel` call `__rmul__`.
    __array_ufunc__ = None

    # These are the parameters that are fixed (None) or bounded. They affect only learning, and not
    # the kernel's values.
    _limits: tuple[tuple[str, Limit], ...] = field(default=(), init=False, repr=False)

    # The size of the expression's tree.
    _depth = 1
    _part_count = 1

    # If this is False, each row holds kernel values against the training rows.
    _rows_are_features = True

    # What a leaf reads in each row.
    _row_kind: ClassVar[RowKind] = "vectors"

    # The names of this kernel in scikit-learn, which an estimator's `kernel` argument accepts.
    _names: ClassVar[tuple[str, ...]] = ()

    # The distance that `gamma` multiplies, and the meaning of `gamma=None` if it is not "auto".
    _gamma_metric: ClassVar[str | None] = None
    _default_gamma: ClassVar[float | None] = None

    def __call__(self, X: MatrixLike, Y: MatrixLike | None = None) -> Any:
        """Return the kernel's value for each row of X with each row of Y.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows.
        Y : array-like or sparse matrix of shape (m, d), default=None
            The other rows. By default they are X.

        Returns
        -------
        ndarray of shape (n, m) or float
            The matrix, which is float32 if X and Y are. Two 1-D rows, or two strings, give one
            number.
        """
        if isinstance(X, str | bytes) and isinstance(Y, str | bytes):
            return float(self([X], [Y])[0, 0])
        if Y is not None and is_vector(X) and is_vector(Y):
            return float(self(np.reshape(X, (1, -1)), np.reshape(Y, (1, -1)))[0, 0])
        gram, dtype = lazy_matrix(self, X, Y, thread_count(None))
        return narrowed(gram.to_array(single=dtype == np.float32), dtype)

    @property
    def is_positive_definite(self) -> bool:
        """Whether every Gram matrix is known, by construction, to have no negative eigenvalue."""
        return self._is_definite_on(None)

    def on(self, columns: ArrayLike | slice) -> kernels.OnColumns:
        """Return this kernel on some columns only.

        Parameters
        ----------
        columns : int, str, sequence of int or str, mask or slice
            The columns. A slice must have an end. Names need rows that are a data frame.
        """
        return kernels.OnColumns(kernel=self, columns=columns)  # type: ignore[arg-type]

    def after(self, transform: ArrayLike | kernels.Warp) -> kernels.Transformed:
        """Return the kernel k(f(x), f(z)). The function f runs once for each row.

        Parameters
        ----------
        transform : array-like of shape (n_features, k) or Warp
            The function f. A matrix stands for f(x) = x @ matrix.
        """
        return kernels.Transformed(kernel=self, transform=transform)  # type: ignore[arg-type]

    def normalized(self) -> kernels.Normalized:
        """Return the kernel k(x, z) / √(k(x, x) · k(z, z)), which is 0 where that divides by 0."""
        return kernels.Normalized(kernel=self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the parameters of the kernel's parts, with names such as `k1__gamma`.
        """
        params = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def with_params(self, **changes: Any) -> Self:
        """Return a new kernel in which some parameters are changed.

        Parameters
        ----------
        **changes : dict
            The new values, under the names that `get_params` gives.
        """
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
        """Return this kernel with parameters that a Gaussian process does not learn.

        Parameters
        ----------
        *names : str
            The names that `get_params` gives. With no name, every parameter is fixed.
        """
        everything = (
            name for name, value in self.get_params().items() if not isinstance(value, Kernel)
        )
        return self._limited(dict.fromkeys(names or everything))

    def bounded(self, **bounds: ArrayLike) -> Self:
        """Return this kernel with bounds within which a Gaussian process learns its parameters.

        Parameters
        ----------
        **bounds : dict
            A pair (low, high) under each name. A vector of scales takes one pair, or a pair for
            each feature.
        """
        params = self.get_params()
        for key, limit in bounds.items():
            path, _, name = key.rpartition("__")
            owner = params.get(path, self)
            is_value = key in params and not isinstance(params[key], Kernel)
            if is_value and isinstance(owner, Kernel) and not owner._is_learnable(name):
                raise ValueError(
                    f"{key} takes no bounds, because a Gaussian process never learns {name}. "
                    "Compare some values of it with GridSearchCV."
                )
            if limit is None:  # `_limited` would take that for "fixed"
                check_bounds(key, limit)
        return self._limited(bounds)

    def __sklearn_clone__(self) -> Self:
        return self

    def __add__(self, other: Kernel | float) -> kernels.Sum:
        return kernels.Sum._of(self, other)

    def __radd__(self, other: float) -> kernels.Sum:
        return kernels.Sum._of(other, self)

    def __mul__(self, other: Kernel | float) -> kernels.Product:
        return kernels.Product._of(self, other)

    def __rmul__(self, other: float) -> kernels.Product:
        return kernels.Product._of(other, self)

    def __pow__(self, exponent: float) -> kernels.Power:
        return kernels.Power(kernel=self, exponent=exponent)

    # These methods handle the parameters, and how they are saved.

    def _limited(self, limits: dict[str, Any]) -> Self:
        kernel = self
        for key, limit in limits.items():
            name, _, rest = key.partition("__")
            part = kernel.get_params(deep=False).get(name)
            if rest and isinstance(part, Kernel):
                kernel = kernel.with_params(**{name: part._limited({rest: limit})})
            elif rest or isinstance(part, Kernel) or name[:1] == "_" or name not in vars(kernel):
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

    def _state(self) -> dict[str, Any]:
        """Return what a model file holds of this kernel. The keys are the file format."""
        return {"params": self.get_params(deep=False), "limits": dict(self._limits)}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state["params"])._limited(state["limits"])

    def _parts(self) -> dict[str, Kernel]:
        params = self.get_params(deep=False)
        return {name: part for name, part in params.items() if isinstance(part, Kernel)}

    def _walk(self) -> Iterator[Kernel]:
        """Yield this kernel and all the kernels within it."""
        yield self
        for part in self._parts().values():
            yield from part._walk()

    def _map_parts(self, change: Callable[[Kernel], Kernel]) -> Self:
        """Return this kernel with each part changed. It is the same object if no part changes."""
        parts = self._parts()
        found = {name: change(part) for name, part in parts.items()}
        return self if all(found[key] is parts[key] for key in parts) else self.with_params(**found)

    def _by_position(self, names: Sequence[Any] | None) -> Self:
        """Return this kernel with numbers in place of the names of columns, which are `names`."""
        return self._map_parts(lambda part: part._by_position(self._inner_names(names)))

    def _inner_names(self, names: Sequence[Any] | None) -> Sequence[Any] | None:
        """Return the names of the columns that its parts see."""
        return names

    def _is_learnable(self, name: str) -> bool:
        return False

    def _theta(self) -> Floats:
        return np.array([each.value for each in self._parameters()])

    def _with_theta(self, theta: Iterable[float]) -> Self:
        """Return this kernel with new values of theta. It reads only as many as it has."""
        return self

    # These methods describe the formula.

    def _is_definite_on(self, width: int | None) -> bool:
        """Say whether it is positive definite on rows of this many features, or of any number."""
        return False

    def _normalized_steps(self) -> Steps | None:
        steps = self._steps()
        return None if steps is None else normalized(steps)

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        """Draw frequencies ω with k(x, z) = k(x, x) · E[cos(ω·(x − z))], if the kernel has them."""
        raise NotImplementedError

    def _variance(self) -> float:
        """Return k(x, x) of a kernel that has frequencies."""
        return constant_diagonal(self._steps() or []) or 0.0

    # These methods describe the rows that it reads.

    def _takes_objects(self) -> bool:
        """Return whether some leaf can read rows that are not numbers."""
        parts = self._parts().values()
        return self._row_kind != "vectors" or any(part._takes_objects() for part in parts)

    def _readings(self) -> list[Reading]:
        """Return what its leaves expect in the rows. Its columns must be given by position."""
        if parts := self._parts().values():
            return [reading for part in parts for reading in part._readings()]
        return [Reading(self._row_kind)]

    def _reads_sequences(self) -> bool:
        """Return whether some native leaf reads strings or series."""
        return any(each._row_kind in ("strings", "series") for each in self._walk())

    def _query_format(self) -> Mapping[str, object]:
        """Return the format for rows that are only compared with others, and are not fitted."""
        program = self._program()
        return FINGERPRINT_FORMAT if program and program.reads_fingerprints else ROW_FORMAT

    def _check_rows(
        self,
        X: MatrixLike,
        name: str,
        form: Mapping[str, object] = ROW_FORMAT,
        *,
        as_objects: bool = False,
    ) -> Rows:
        rows = special_rows([self], X, None, name, as_objects=as_objects)
        return check_rows(X, name, form) if rows is None else rows

    def _native_rows(self, X: Rows) -> Rows:
        return self._check_rows(X, "X") if self._reads_sequences() else as_numbers(X)

    def _reused_gram(self, X: Rows, threads: int, rows: Indices, memory: float = np.inf) -> Gram:
        """Return `_gram` for a solver that makes many passes. It may store up to `memory` bytes."""
        gram = self._gram(X, threads, rows)
        is_stored = self._is_worth_storing(len(rows), memory)
        return Gram.of_array(gram.to_array(), threads) if is_stored else gram

    def _is_worth_storing(self, rows: int, memory: float = np.inf) -> bool:
        return self._reads_sequences() and 8 * rows**2 <= min(memory, _MAX_STORED_BYTES)
