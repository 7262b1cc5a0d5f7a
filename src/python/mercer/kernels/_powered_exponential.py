"""The powered exponential kernel. Its profile is src/cpp/kernel/profiles/powered_exponential.h."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from mercer._engine.program import Leaf
from mercer._support.arrays import Floats
from mercer._support.parameters import Scales, check_positive, check_scales
from mercer.kernels._base import Sampler
from mercer.kernels._leaves import Correlation, with_scales
from mercer.kernels._parameters import Limit, confined

# Below this exponent the kernel is nearly a constant plus noise, so learning stops there.
_LEAST_LEARNT_EXPONENT = 0.1

# A small exponent gives frequencies so large that their phase is lost in rounding. So they are
# capped near 1e6 · gamma, where the phase is already random for all but the nearest rows.
_MAX_LOG_VARIANCE = 27


@dataclass(frozen=True, kw_only=True)
class PoweredExponential(Correlation):
    """The powered exponential kernel, k(x, z) = exp(−(gamma · ‖x − z‖) ** exponent).

    With exponent 1 it is the Matérn kernel of nu = 0.5, and with exponent 2 it is an RBF kernel.

    Parameters
    ----------
    gamma : float or sequence of float, default=1.0
        The factor on the Euclidean distance, or one factor for each feature.
    exponent : float, default=1.0
        The power, which is above 0 and at most 2. A smaller one gives rougher functions. Unless it
        is fixed or bounded, a Gaussian process learns it between 0.1 and 2.
    """

    gamma: Scales = 1.0
    exponent: float = 1.0

    _learnt: ClassVar = {"gamma": {"gamma": 2}, "exponent": {"degree": 1}}

    def __post_init__(self) -> None:
        vars(self).update(gamma=check_scales("gamma", self.gamma, allow_zero=True))
        if check_positive("exponent", self.exponent) > 2:
            raise ValueError(
                f"exponent must be at most 2, or the kernel is indefinite; got {self.exponent!r}."
            )

    def _leaf(self) -> Leaf:
        leaf = Leaf("squared_l2", "powered_exponential", degree=self.exponent / 2)
        return with_scales(leaf, self.gamma, "gamma²")

    def _limits_by_name(self) -> dict[str, Limit]:
        usual = min(self.exponent, _LEAST_LEARNT_EXPONENT), 2.0
        return confined(super()._limits_by_name(), "exponent", usual, (0.0, 2.0))

    def _frequencies(self, sampler: Sampler, count: int, width: int) -> Floats:
        # The frequencies are normal, with a variance from a positive stable distribution. Kanter's
        # (1975) formula draws that variance.
        index, angles = self.exponent / 2, np.pi * (1 - sampler.random.random_sample((count, 1)))
        rest = np.sin((1 - index) * angles) / sampler.random.exponential(size=(count, 1))
        logs = (
            np.log(np.sin(index * angles))
            + (xlogy(1 - index, rest) - np.log(np.sin(angles))) / index
        )
        spread = np.sqrt(2 * np.exp(np.minimum(logs, _MAX_LOG_VARIANCE)))
        return np.asarray(sampler.normal(count, width) * spread * self.gamma)
