"""Conversion of a kernel's name and scikit-learn's arguments to a kernel object."""

from typing import Any

from mercer import kernels
from mercer._support.parameters import check_choice, check_real
from mercer.kernels._base import Kernel
from mercer.kernels._custom import Precomputed
from mercer.kernels._gamma import Sample, choose_gamma

# Exporting a class from `mercer.kernels` is all that it takes to make it known.
KERNEL_CLASSES: list[Any] = [
    kind
    for kind in (getattr(kernels, name) for name in kernels.__all__)
    if issubclass(kind, Kernel) and kind is not Kernel
]

NAMED_KERNELS: dict[str, Kernel] = {
    name: kind() for kind in (*KERNEL_CLASSES, Precomputed) for name in kind._names
}


def has_gamma(kernel: object) -> bool:
    """Return whether this is the name of a kernel that has a gamma."""
    return isinstance(kernel, str) and hasattr(NAMED_KERNELS.get(kernel), "gamma")


def rows_are_features(kernel: object) -> bool:
    """Return whether a `kernel` argument reads features, before its gamma is chosen."""
    named = NAMED_KERNELS.get(kernel) if isinstance(kernel, str) else kernel
    return getattr(named, "_rows_are_features", True)


def gamma_for(kernel: Kernel, gamma: object, sample: Sample) -> float:
    """Return gamma if it is a number, or else the value of its rule for this kind of kernel."""
    metric = kernel._gamma_metric
    return choose_gamma(gamma, sample, of_distances=bool(metric), metric=metric or "squared_l2")


def named_kernel(
    name: object,
    sample: Sample,
    *,
    gamma: float | str | None,
    degree: float | None,
    coef0: float | None,
) -> Kernel:
    """Return the named kernel, with those of the arguments that it takes.

    An argument that is `None` gets its default in `sklearn.metrics`.
    """
    kernel = NAMED_KERNELS[check_choice("kernel", name, NAMED_KERNELS)]
    used = kernel.get_params()
    arguments = {"degree": 3 if degree is None else degree, "coef0": 1 if coef0 is None else coef0}
    check_real("degree", arguments["degree"], at_least=0)
    check_real("coef0", arguments["coef0"])
    gamma = kernel._default_gamma if gamma is None else gamma
    # A rule costs a pass over the data; anything else is checked even if it is not used.
    if "gamma" in used or not (isinstance(gamma, str) and gamma in ("scale", "median")):
        arguments["gamma"] = gamma_for(kernel, gamma, sample)
    return kernel.with_params(**{key: arguments[key] for key in used})
