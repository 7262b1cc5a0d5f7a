"""From scikit-learn's Gaussian-process kernels to ours, with their bounds."""

import math
import warnings
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from mercer.kernels._base import Constant, Kernel, Power, Sum
from mercer.kernels._foreign import Foreign
from mercer.kernels._leaves import (
    RBF,
    AdditiveChi2,
    Chi2,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
)
from mercer.kernels._limits import usable_bounds

# With the defaults of `sklearn.metrics.pairwise`.
_METRICS: dict[str, Kernel] = {
    **dict.fromkeys(["poly", "polynomial"], Polynomial()),
    "sigmoid": Sigmoid(coef0=1),
    "linear": Linear(),
    "rbf": RBF(),
    "laplacian": Laplacian(),
    "cosine": Cosine(),
    "chi2": Chi2(),
    "additive_chi2": AdditiveChi2(),
}

_ZERO = Constant(value=0).fixed()


def translated(kernel: Any) -> Any:
    """Our kernel for one of scikit-learn's. Anything else is returned as it is."""
    if not isinstance(kernel, theirs.Kernel):
        return kernel
    if type(kernel) is theirs.CompoundKernel:
        raise ValueError("A CompoundKernel is a list of kernels, not one. Add them up instead.")
    return _native(kernel) or Foreign(deepcopy(kernel))


def _native(kernel: Any) -> Kernel | None:
    """None for a subclass too, because it may have another formula."""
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
            return _taking(Constant(), kernel, value="constant_value")
        case theirs.DotProduct:
            return _taking(Constant(), kernel, 2, value="sigma_0") + Linear()
        case theirs.RBF | theirs.Matern if getattr(kernel, "nu", math.inf) == math.inf:
            return _taking(RBF(), kernel, length_scale="length_scale")
        case theirs.Matern if kernel.nu in (0.5, 1.5, 2.5):
            return _taking(Matern(nu=kernel.nu), kernel, length_scale="length_scale")
        case theirs.RationalQuadratic:
            return _taking(RationalQuadratic(), kernel, length_scale="length_scale", alpha="alpha")
        case theirs.ExpSineSquared:
            return _taking(
                Periodic(), kernel, length_scale="length_scale", periodicity="periodicity"
            )
        case theirs.PairwiseKernel if isinstance(kernel.metric, str) and kernel.metric in _METRICS:
            ours = _METRICS[kernel.metric].with_params(**kernel.pairwise_kernels_kwargs or {})
            return _taking(ours.fixed(), kernel, gamma="gamma") if hasattr(ours, "gamma") else ours
    return None


def _operand(kernel: Any) -> Kernel:
    if not isinstance(ours := translated(kernel), Kernel):
        raise ValueError(f"The parts of a kernel must be kernels; got {kernel!r}.")
    return ours


def _taking(ours: Kernel, kernel: Any, power: int = 1, **names: str) -> Kernel:
    """Our kernel with a power of each of their parameters, and of its bounds."""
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


def _leaves(kernel: Kernel) -> Iterator[Kernel]:
    if not (parts := kernel._parts()):
        yield kernel
    for part in parts.values():
        yield from _leaves(part)


def _is_white(kernel: Kernel) -> bool:
    return isinstance(kernel, Foreign) and kernel.is_white


def has_noise(kernel: Kernel) -> bool:
    return any(map(_is_white, _leaves(kernel)))


def may_have_noise(kernel: Kernel) -> bool:
    """Any kernel of scikit-learn's may add noise to its diagonal."""
    return any(isinstance(leaf, Foreign) for leaf in _leaves(kernel))


def split_noise(kernel: Kernel) -> tuple[Kernel, list[Any]]:
    """The kernel without the WhiteKernels that are terms of its sum, and those."""
    if isinstance(kernel, Foreign) and kernel.is_white:
        return _ZERO, [kernel.kernel]
    if not (isinstance(kernel, Sum) and has_noise(kernel)):
        return kernel, []
    (first, some), (second, others) = split_noise(kernel.k1), split_noise(kernel.k2)
    return _sum(first, second), some + others


def without_noise(kernel: Kernel) -> Kernel:
    """Between two sets of rows a WhiteKernel is 0, and scikit-learn's estimators ask only that."""
    if has_noise(kernel):
        warnings.warn(
            f"WhiteKernel has no effect on the values of {kernel!r}, except in GPRegressor. "
            "Leave it out; in ridge regression, alpha plays its part.",
            stacklevel=2,
        )
    return _silenced(kernel)


def _silenced(kernel: Kernel) -> Kernel:
    if not has_noise(kernel):
        return kernel
    if _is_white(kernel):
        return _ZERO
    parts = {name: _silenced(part) for name, part in kernel._parts().items()}
    return _sum(*parts.values()) if isinstance(kernel, Sum) else kernel.with_params(**parts)


def _sum(first: Kernel, second: Kernel) -> Kernel:
    return first if second is _ZERO else second if first is _ZERO else first + second
