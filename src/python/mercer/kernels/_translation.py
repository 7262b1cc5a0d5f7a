"""Conversion of scikit-learn's Gaussian-process kernels, with their bounds, to ours."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from mercer._support.warnings import warn
from mercer.kernels import Constant, Kernel, Linear, Power, Sum
from mercer.kernels._foreign import Foreign
from mercer.kernels._leaves import LeafKernel
from mercer.kernels._named import KERNEL_CLASSES, NAMED_KERNELS
from mercer.kernels._parameters import usable_bounds

_ZERO = Constant(value=0).fixed()


def translated(kernel: Any) -> Any:
    """Return our kernel for one of scikit-learn's. Anything else is returned as it is."""
    if not isinstance(kernel, theirs.Kernel):
        return kernel
    if type(kernel) is theirs.CompoundKernel:
        raise ValueError("A CompoundKernel is a list of kernels, not one. Add them up instead.")
    return _native(kernel) or Foreign(deepcopy(kernel))


def _native(kernel: Any) -> Kernel | None:
    """Return the native form, if there is one. A subclass has none: its formula may differ."""
    match type(kernel):
        case theirs.Sum:
            return _operand(kernel.k1) + _operand(kernel.k2)
        case theirs.Product:
            return _operand(kernel.k1) * _operand(kernel.k2)
        case theirs.Exponentiation if kernel.exponent >= 0:
            return Power(kernel=_operand(kernel.kernel), exponent=kernel.exponent)
        case theirs.ConstantKernel if isinstance(kernel.constant_value, Kernel):
            return kernel.constant_value  # their operators take one of ours for a number
        case theirs.ConstantKernel:
            return _with_parameters_of(Constant(), kernel, value="constant_value")
        case theirs.DotProduct:
            return _with_parameters_of(Constant(), kernel, 2, value="sigma_0") + Linear()
        case theirs.PairwiseKernel if isinstance(kernel.metric, str):
            if isinstance(ours := NAMED_KERNELS.get(kernel.metric), LeafKernel):
                defaults = {"coef0": 1} if hasattr(ours, "coef0") else {}  # as in sklearn.metrics
                ours = ours.with_params(**defaults | (kernel.pairwise_kernels_kwargs or {}))
                return (
                    _with_parameters_of(ours.fixed(), kernel, gamma="gamma")
                    if hasattr(ours, "gamma")
                    else ours
                )
    for kind in KERNEL_CLASSES:
        if issubclass(kind, LeafKernel) and (ours := kind._like_sklearn(kernel)):
            names = {name: name for name in ours.get_params() if ours._is_learnable(name)}
            return _with_parameters_of(ours, kernel, 1, **names)
    return None


def _operand(kernel: Any) -> Kernel:
    if not isinstance(ours := translated(kernel), Kernel):
        raise ValueError(f"The parts of a kernel must be kernels; got {kernel!r}.")
    return ours


def _with_parameters_of(ours: Kernel, kernel: Any, power: int = 1, **names: str) -> Kernel:
    """Copy their parameters and bounds to our kernel, each raised to `power`."""
    for name, their_name in names.items():
        value = np.squeeze(getattr(kernel, their_name)) ** power
        ours = ours.with_params(**{name: value.tolist()})
        hyperparameter = getattr(kernel, f"hyperparameter_{their_name}")
        if hyperparameter.fixed or value.min() < 0:
            ours = ours.fixed(name)
            continue
        bounds = np.maximum(hyperparameter.bounds, 0.0) ** power
        pairs = [usable_bounds(*each) for each in zip(bounds, value.ravel(), strict=True)]
        ours = ours._limited({name: pairs if len(set(pairs)) > 1 else pairs[0]})
    return ours


def _is_white(kernel: Kernel) -> bool:
    return isinstance(kernel, Foreign) and kernel.is_white


def has_noise(kernel: Kernel) -> bool:
    return any(map(_is_white, kernel._walk()))


def may_have_noise(kernel: Kernel) -> bool:
    """Say whether a part is scikit-learn's, since any of those may add noise to its diagonal."""
    return any(isinstance(each, Foreign) for each in kernel._walk())


def split_noise(kernel: Kernel) -> tuple[Kernel, list[Any]]:
    """Return the kernel without the WhiteKernels that are terms of its sum, and a list of them."""
    if isinstance(kernel, Foreign) and kernel.is_white:
        return _ZERO, [kernel.kernel]
    if not (isinstance(kernel, Sum) and has_noise(kernel)):
        return kernel, []
    (first, some), (second, others) = split_noise(kernel.k1), split_noise(kernel.k2)
    return _sum(first, second), some + others


def without_noise(kernel: Kernel) -> Kernel:
    """Drop each WhiteKernel. Estimators only compare two sets of rows, where it is 0."""
    if has_noise(kernel):
        warn(
            f"WhiteKernel has no effect on the values of {kernel!r}, except in GPRegressor. "
            "Leave it out; in ridge regression, alpha plays its part."
        )
    return without_white(kernel)


def without_white(kernel: Kernel) -> Kernel:
    if not has_noise(kernel):
        return kernel
    if _is_white(kernel):
        return _ZERO
    if isinstance(kernel, Sum):
        return _sum(without_white(kernel.k1), without_white(kernel.k2))
    return kernel._map_parts(without_white)


def _sum(first: Kernel, second: Kernel) -> Kernel:
    return first if second is _ZERO else second if first is _ZERO else first + second
