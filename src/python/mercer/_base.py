"""What every estimator shares: kernel arguments, input checks, and an all-or-nothing fit."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from mercer._arrays import (
    ROW_FORMAT,
    MatrixLike,
    Rows,
    canonical_if_sparse,
    check_rows,
    is_clean,
    is_clean_target,
    require_known_targets,
)
from mercer._memory import out_of_memory
from mercer._objects import holds_objects, object_rows
from mercer.kernels import Custom, Kernel
from mercer.kernels._custom import RowByRow
from mercer.kernels._gamma import Sample
from mercer.kernels._named import named_kernel

KernelLike: TypeAlias = str | Kernel | Callable[..., Any]
RandomStateLike: TypeAlias = int | np.random.RandomState | None
Form: TypeAlias = Mapping[str, object]

Arguments = ParamSpec("Arguments")
Estimator = TypeVar("Estimator", bound="RowEstimator")
Value = TypeVar("Value")


def all_or_nothing(
    fit: Callable[Concatenate[Estimator, Arguments], Estimator],
) -> Callable[Concatenate[Estimator, Arguments], Estimator]:
    """A fit that fails or is interrupted leaves the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Estimator, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Estimator:
        before = dict(self.__dict__)
        try:
            return fit(self, *args, **kwargs)
        except BaseException as error:
            self.__dict__ = before
            if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
                raise error.__cause__ from None  # a kernel's own, which a generator has wrapped
            if type(error) is MemoryError and str(error) in ("", "std::bad_alloc"):
                shape = getattr(args[0] if args else kwargs.get("X"), "shape", ())
                raise out_of_memory(type(self).__name__, shape, error) from None
            raise

    return guarded


class Derived(Generic[Value]):
    """Keeps a value made from fitted attributes until one is replaced. A copy starts empty."""

    def __init__(self) -> None:
        self._entry: tuple[tuple[object, ...], Value] | None = None

    def get(self, inputs: tuple[object, ...], make: Callable[[], Value]) -> Value:
        if (value := self.known(inputs)) is None:
            value = make()
            self._entry = inputs, value
        return value

    def known(self, inputs: tuple[object, ...]) -> Value | None:
        entry = self._entry
        if entry is None or any(old is not new for old, new in zip(entry[0], inputs, strict=True)):
            return None
        return entry[1]

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


class RowEstimator(BaseEstimator):
    n_features_in_: int

    _has_object_rows = False

    def __copy__(self) -> Self:
        """Shares the attributes, without the detour through the saved state."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def _takes_objects(self) -> bool:
        """Whether the kernel can read rows that are not a table of floats."""
        raise NotImplementedError

    def _object_rows(self, X: MatrixLike) -> Rows | None:
        return object_rows(X, as_objects=self._has_object_rows) if self._takes_objects() else None

    def _check_training(
        self,
        X: MatrixLike,
        y: Any = "no_validation",
        *,
        form: Form = ROW_FORMAT,
        multi_output: bool = False,
    ) -> Any:
        """The checked X, and y too if it is given."""
        rows = object_rows(X) if self._takes_objects() else None
        self._has_object_rows = rows is not None and holds_objects(rows)
        has_targets = not (isinstance(y, str) and y == "no_validation")
        if is_clean(X) and (not has_targets or is_clean_target(y, len(X))):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return (X, y) if has_targets else X
        options = {"multi_output": True} if multi_output else {}
        if has_targets:
            y = canonical_if_sparse(y)
            require_known_targets(y)
        if rows is None:
            return validate_data(self, canonical_if_sparse(X), y, **form, **options)
        if has_targets:
            y = validate_data(self, y=y, **options)
            check_consistent_length(rows, y)
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, X if rows.ndim == 2 else rows, skip_check_array=True)
        return (rows, y) if has_targets else rows

    def _with_input_of(self, other: "RowEstimator") -> Self:
        """As if this estimator had checked the training rows that the other has."""
        learnt = vars(other).keys() & {"n_features_in_", "feature_names_in_", "_has_object_rows"}
        self.__dict__.update({name: vars(other)[name] for name in learnt})
        return self

    def _check_queries(self, X: MatrixLike, form: Form = ROW_FORMAT) -> Rows:
        width = self.__dict__.get("n_features_in_")
        if is_clean(X) and X.shape[1] == width and "feature_names_in_" not in self.__dict__:
            return X
        check_is_fitted(self)
        rows = self._object_rows(X)
        if rows is None:
            return validate_data(self, canonical_if_sparse(X), reset=False, **form)
        validate_data(self, X if rows.ndim == 2 else rows, reset=False, skip_check_array=True)
        return rows

    def _as_rows(self, X: MatrixLike) -> Rows:
        """Converts some rows of an input that was checked in `LAZY_FORMAT`."""
        rows = self._object_rows(X)
        return check_rows(X, "X") if rows is None else rows


class KernelEstimator(RowEstimator):
    kernel: KernelLike

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of a kernel object, such as `kernel__gamma`, replace the kernel."""
        prefix = "kernel__"
        if not isinstance(params.get("kernel", self.kernel), Kernel):
            nested = [key for key in params if key.startswith(prefix)]
            if nested and not hasattr(params.get("kernel", self.kernel), "set_params"):
                raise ValueError(f"{nested[0]} needs a kernel object from mercer.kernels.")
        else:
            keys = [key for key in params if key.startswith(prefix)]
            if changes := {key.removeprefix(prefix): params.pop(key) for key in keys}:
                params["kernel"] = params.get("kernel", self.kernel).with_params(**changes)
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._has_kernel("precomputed")
        return tags

    def _has_kernel(self, name: str) -> bool:
        return isinstance(self.kernel, str) and self.kernel == name

    def _takes_objects(self) -> bool:
        if isinstance(self.kernel, Kernel):
            return self.kernel._takes_objects()
        return callable(self.kernel) and not hasattr(self, "kernel_params")

    def _resolve_kernel(self, sample: Sample) -> Kernel:
        """The kernel object that the arguments describe for these training rows."""
        arguments = {name: getattr(self, name, None) for name in ("gamma", "degree", "coef0")}
        if isinstance(self.kernel, Kernel):
            signature = inspect.signature(type(self).__init__).parameters
            for name, value in arguments.items():
                if name in signature and value != signature[name].default:
                    raise ValueError(
                        f"{name}={value!r} has no effect on the kernel object {self.kernel!r}. "
                        "Set it on the kernel instead."
                    )
            return self.kernel
        if not callable(self.kernel):
            return named_kernel(self.kernel, sample, **arguments)
        # scikit-learn's classes with `kernel_params` pass single rows, and the others blocks.
        if hasattr(self, "kernel_params"):
            return Custom(RowByRow(self.kernel, dict(self.kernel_params or {})))
        return Custom(self.kernel)
