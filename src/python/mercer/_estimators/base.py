"""What every estimator shares: kernel arguments, input checks, and an all-or-nothing fit."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from mercer._engine.threads import limit_blas
from mercer._estimators.fields import Fields, Sizes, State, attribute_names
from mercer._estimators.summary import Summarised
from mercer._support.arrays import (
    ROW_FORMAT,
    Floats,
    MatrixLike,
    Rows,
    canonical_if_sparse,
    check_rows,
    check_targets,
    column_names,
    is_clean,
    is_clean_target,
    require_known_targets,
    without_padding,
)
from mercer._support.memory import out_of_memory
from mercer._support.objects import holds_objects
from mercer._support.pickling import Versioned, pickles
from mercer._support.raw_columns import naming_raw_columns
from mercer._support.readings import has_text
from mercer._support.warnings import warn
from mercer.kernels import Custom, Kernel, Linear
from mercer.kernels._custom import RowByRow, as_kernel
from mercer.kernels._gamma import Sample, with_data_scales
from mercer.kernels._inputs import special_rows
from mercer.kernels._named import named_kernel, rows_are_features
from mercer.kernels._translation import translated

KernelLike: TypeAlias = str | Kernel | Callable[..., Any]
RandomStateLike: TypeAlias = int | np.random.RandomState | None
Form: TypeAlias = Mapping[str, object]

_ARGUMENTS = ("gamma", "degree", "coef0")

Arguments = ParamSpec("Arguments")
Estimator = TypeVar("Estimator", bound="RowEstimator")


def all_or_nothing(
    fit: Callable[Concatenate[Estimator, Arguments], Estimator],
) -> Callable[Concatenate[Estimator, Arguments], Estimator]:
    """Wrap `fit`, so that a failure or an interrupt leaves the estimator as it was.

    The wrapper also holds BLAS to `n_jobs`, for any of the user's code that the fit runs.
    """

    @functools.wraps(fit)
    def guarded(self: Estimator, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Estimator:
        before = dict(self.__dict__)
        try:
            # Nothing of an earlier fit may stay, unless this one continues from it.
            if fit.__name__ == "fit" and not before.get("warm_start"):
                for name in attribute_names(self._saved).values():
                    self.__dict__.pop(name, None)
            with limit_blas(getattr(self, "n_jobs", None)):
                return fit(self, *args, **kwargs)
        except BaseException as error:
            self.__dict__ = before
            if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
                raise error.__cause__ from None  # a generator has wrapped the kernel's error
            if type(error) is MemoryError and str(error) in ("", "std::bad_alloc"):
                shape = getattr(args[0] if args else kwargs.get("X"), "shape", ())
                raise out_of_memory(type(self).__name__, shape, error) from None
            raise

    return guarded


class RowEstimator(Versioned, Summarised):
    """The base of every estimator. It checks the rows for fitting and for prediction."""

    n_features_in_: int

    # What a model file holds of a fit. `fields.py` explains the keys, which are the file format.
    _saved: ClassVar[Fields]

    _has_object_rows = False

    def __copy__(self) -> Self:
        """Return a copy that shares the attributes. Python's default would save and load them."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __setstate__(self, state: State) -> None:
        pickles().set_attributes(self, state)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        """Raise a ValueError unless the saved fields, each already checked, agree."""

    def _readers(self) -> list[Kernel]:
        """Return the kernels that read the rows, or none if those must be a table of numbers."""
        return []

    def _takes_objects(self) -> bool:
        """Return whether the kernel can read rows that are not a table of floats."""
        return any(each._takes_objects() for each in self._readers())

    def _object_rows(self, X: MatrixLike) -> Rows | None:
        names = getattr(self, "feature_names_in_", None)
        return special_rows(self._readers(), X, names, as_objects=self._has_object_rows)

    def _check_training(
        self,
        X: MatrixLike,
        y: Any = "no_validation",
        *,
        form: Form = ROW_FORMAT,
        multi_output: bool = False,
    ) -> Any:
        """Return the checked X, and y too if it is given. Record the features of X."""
        rows = special_rows(self._readers(), X, column_names(X))
        self._has_object_rows = rows is not None and holds_objects(rows)
        has_targets = not (isinstance(y, str) and y == "no_validation")
        if rows is None and is_clean(X) and (not has_targets or is_clean_target(y, len(X))):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return (X, y) if has_targets else X
        options = {"multi_output": True} if multi_output else {}
        if has_targets:
            y = without_padding(canonical_if_sparse(y))
            require_known_targets(y)
        if rows is None:
            with naming_raw_columns(X):
                return validate_data(self, canonical_if_sparse(X), y, **form, **options)
        if has_targets:
            y = validate_data(self, y=y, **options)
            check_consistent_length(rows, y)
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, X if len(rows.shape) == 2 else rows, skip_check_array=True)
        return (rows, y) if has_targets else rows

    def _with_input_of(self, other: "RowEstimator") -> Self:
        """Record the features of the rows that the other estimator was fitted on."""
        learnt = vars(other).keys() & {"n_features_in_", "feature_names_in_", "_has_object_rows"}
        self.__dict__.update({name: vars(other)[name] for name in learnt})
        return self

    def _query_format(self) -> Form:
        """Return the format in which the fitted kernel takes new rows."""
        kernel = vars(self).get("_kernel", vars(self).get("kernel_"))
        return kernel._query_format() if isinstance(kernel, Kernel) else ROW_FORMAT

    def _check_queries(self, X: MatrixLike, form: Form | None = None) -> Rows:
        width = self.__dict__.get("n_features_in_")
        if is_clean(X) and X.shape[1] == width and "feature_names_in_" not in self.__dict__:
            return X
        check_is_fitted(self)
        # The columns are read by position, so a frame's names are checked first.
        if "feature_names_in_" in self.__dict__ and column_names(X) is not None and has_text(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        rows = self._object_rows(X)
        if rows is None:
            form = form or self._query_format()
            with naming_raw_columns(X):
                return validate_data(self, canonical_if_sparse(X), reset=False, **form)
        validate_data(self, X if len(rows.shape) == 2 else rows, reset=False, skip_check_array=True)
        return rows

    def _function_rows(self, X: MatrixLike) -> Rows:
        """Return the rows of an unchecked input, as the fitted function reads them."""
        return self._check_queries(X)

    def _by_position(self, kernel: Kernel) -> Kernel:
        """Return the kernel with the training columns' numbers in place of their names."""
        return kernel._by_position(getattr(self, "feature_names_in_", None))

    def _as_rows(self, X: MatrixLike, form: Form = ROW_FORMAT) -> Rows:
        """Convert a batch of an input that was checked in `LAZY_FORMAT`, and return it."""
        rows = self._object_rows(X)
        return check_rows(X, "X", form) if rows is None else rows

    def _require_same_columns(self, name: str, points: MatrixLike) -> None:
        """Refuse a parameter that is a frame with other columns than the training rows."""
        names = list(getattr(self, "feature_names_in_", ()))
        if names and column_names(points) not in (None, names):
            raise ValueError(f"{name} must have the columns of X, in their order: {names}.")


class KernelEstimator(RowEstimator):
    """An estimator with a `kernel` argument, which may be a name, an object or a function."""

    kernel: KernelLike

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of a kernel object, such as `kernel__gamma`, replace the kernel."""
        prefix = "kernel__"
        if not isinstance(params.get("kernel", self.kernel), Kernel):
            nested = [key for key in params if key.startswith(prefix)]
            if nested and not hasattr(params.get("kernel", self.kernel), "set_params"):
                raise ValueError(
                    f"{nested[0]} needs a kernel object, such as mercer.kernels.RBF()."
                )
        else:
            keys = [key for key in params if key.startswith(prefix)]
            if changes := {key.removeprefix(prefix): params.pop(key) for key in keys}:
                params["kernel"] = params.get("kernel", self.kernel).with_params(**changes)
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = not rows_are_features(self.kernel)
        return tags

    def _has_kernel(self, name: str) -> bool:
        return isinstance(self.kernel, str) and self.kernel == name

    def _require_linear_kernel(self) -> None:
        """Raise an AttributeError unless the fitted model has a `coef_`."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")

    def _readers(self) -> list[Kernel]:
        if isinstance(kernel := translated(self.kernel), Kernel):
            return [kernel]
        return [Custom(kernel)] if callable(kernel) and not hasattr(self, "kernel_params") else []

    def _resolve_kernel(self, sample: Sample) -> Kernel:
        """Return the kernel object that the arguments describe for these training rows."""
        if not callable(self.kernel):
            return self._named_kernel(sample)
        return with_data_scales(as_kernel(self._given_kernel()), sample)

    def _given_kernel(self) -> Kernel:
        """Return the kernel for an object or a function. Any white noise is still in it."""
        kernel, unused = translated(self.kernel), self._kernel_arguments()
        name = next((name for name in _ARGUMENTS if name in unused), None)
        if name and isinstance(self.kernel, Kernel):
            raise ValueError(
                f"{name}={unused[name]!r} has no effect on the kernel object {kernel!r}. "
                "Set it on the kernel instead."
            )
        if isinstance(kernel, Kernel):
            _warn_of(unused, f"the kernel object {self.kernel!r}. Set it on the kernel instead.")
            return self._by_position(kernel)
        params = unused.pop("kernel_params", {})
        _warn_of(unused, "a kernel function.")
        # scikit-learn's classes with `kernel_params` pass single rows, and the others blocks.
        return Custom(RowByRow(kernel, dict(params)) if hasattr(self, "kernel_params") else kernel)

    def _named_kernel(self, sample: Sample) -> Kernel:
        arguments = {name: getattr(self, name, None) for name in _ARGUMENTS}
        given, defaults = self._kernel_arguments(), _defaults(type(self).__init__)
        params, unused_params = given.pop("kernel_params", {}), {}
        # As in scikit-learn, `kernel_params` can supply gamma, degree and coef0 only in a class
        # where all three default to None.
        fills_in = all(defaults.get(name) is None for name in _ARGUMENTS)
        for name, value in params.items():
            if fills_in and name in arguments and arguments[name] is None:
                arguments[name] = given[name] = value
            elif name not in arguments or arguments[name] != value:
                unused_params[name] = value
        kernel = named_kernel(self.kernel, sample, **arguments)
        unused = {name: value for name, value in given.items() if not hasattr(kernel, name)}
        forgot_kernel = "gamma" in unused and self.kernel == "linear" == defaults.get("kernel")
        hint = ', which is the default. Did you mean kernel="rbf"?' if forgot_kernel else "."
        _warn_of(unused, f"the {self.kernel} kernel{hint}")
        _warn_of(
            {"kernel_params": unused_params} if unused_params else {},
            f"the {self.kernel} kernel, which follows the arguments gamma, degree and coef0.",
        )
        return kernel

    def _kernel_arguments(self) -> dict[str, Any]:
        """Return the kernel arguments that the caller has set. None and "scale" do not count."""
        defaults, given = _defaults(type(self).__init__), {}
        for name in _ARGUMENTS:
            value = getattr(self, name) if name in defaults else None
            is_usual = value is None or (np.isscalar(value) and value == defaults[name])
            if not (is_usual or str(value) == "scale"):
                given[name] = value
        params = getattr(self, "kernel_params", None)
        if not (params is None or isinstance(params, Mapping)):
            raise ValueError(f"kernel_params must be a dictionary or None; got {params!r}.")
        return given | ({"kernel_params": params} if params else {})


def check_further_targets(y: ArrayLike, rows: int, outputs: int) -> Floats:
    """Return the targets that `partial_fit` adds to a model, with a column for each output."""
    y = check_targets(y)
    if y.shape != (rows, outputs) and (y.shape, outputs) != ((rows,), 1):
        raise ValueError(
            f"y has shape {y.shape}, but X has {rows} rows and the model {outputs} targets."
        )
    return y.reshape(rows, outputs)


@functools.cache
def _defaults(init: Callable[..., None]) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(init).parameters.items()}


def _warn_of(unused: Mapping[str, Any], kernel: str) -> None:
    """Warn, and do not raise, because a grid over kernels passes every argument to each."""
    for name, value in unused.items():
        warn(f"{name}={value!r} has no effect on {kernel}")
