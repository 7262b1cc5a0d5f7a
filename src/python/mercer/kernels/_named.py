"""From scikit-learn's way of naming a kernel to a kernel object."""

from mercer._support.parameters import check_choice, check_real
from mercer.kernels._base import Kernel
from mercer.kernels._custom import Precomputed
from mercer.kernels._gamma import Sample, choose_gamma
from mercer.kernels._leaves import (
    RBF,
    AdditiveChi2,
    Chi2,
    Cosine,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
)

_KERNELS: dict[str, Kernel] = {
    "linear": Linear(),
    "poly": Polynomial(),
    "polynomial": Polynomial(),
    "rbf": RBF(),
    "sigmoid": Sigmoid(),
    "laplacian": Laplacian(),
    "cosine": Cosine(),
    "chi2": Chi2(),
    "additive_chi2": AdditiveChi2(),
    "precomputed": Precomputed(),
}


def has_gamma(kernel: object) -> bool:
    """Return whether this is the name of a kernel that has a gamma."""
    return isinstance(kernel, str) and hasattr(_KERNELS.get(kernel), "gamma")


def gamma_for(kernel: Kernel, gamma: object, sample: Sample) -> float:
    """Return the number, or the value of the rule for this kind of kernel."""
    if metric := kernel._gamma_metric:
        return choose_gamma(gamma, sample, of_distances=True, metric=metric)
    return choose_gamma(gamma, sample, of_distances=False)


def named_kernel(
    name: object,
    sample: Sample,
    *,
    gamma: float | str | None,
    degree: float | None,
    coef0: float | None,
) -> Kernel:
    """Each kernel takes the arguments that it has. `None` is the default of `sklearn.metrics`."""
    kernel = _KERNELS[check_choice("kernel", name, _KERNELS)]
    used = kernel.get_params()
    arguments = {"degree": 3 if degree is None else degree, "coef0": 1 if coef0 is None else coef0}
    check_real("degree", arguments["degree"], at_least=0)
    check_real("coef0", arguments["coef0"])
    if gamma is None and isinstance(kernel, Chi2):
        gamma = 1
    # A rule costs a pass over the data; anything else is checked even if it is not used.
    if "gamma" in used or not (isinstance(gamma, str) and gamma in ("scale", "median")):
        arguments["gamma"] = gamma_for(kernel, gamma, sample)
    return kernel.with_params(**{key: arguments[key] for key in used})
