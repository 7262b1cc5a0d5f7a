"""The starting values and bounds from which a Gaussian process learns its kernel and noise."""

import math
import operator
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mercer._engine.scales import quantile, robust_deviation
from mercer._solvers.gp.evidence import LOG_TAU
from mercer._solvers.gp.learning import Learnt, Starts
from mercer._solvers.gp.periods import find_cycles
from mercer._solvers.gp.starts import (
    RowStatistics,
    capped_weights,
    distinct,
    fine_shrinkings,
    length_scales,
    scaled_starts,
)
from mercer._support.arrays import Floats, is_float_table
from mercer._support.parameters import check_bounds
from mercer.kernels import RBF, Constant, Kernel, Linear, Polynomial
from mercer.kernels._gamma import median_distance
from mercer.kernels._parameters import Bounds, usable_bounds
from mercer.kernels._translation import has_noise, split_noise

DEFAULT_NOISE = 0.1

# These are shares of the targets' variance. Below `_LEAST_NOISE`, the likelihood is mostly rounding
# error. A polynomial kernel is solved without its matrix, so its noise can be lower.
_LEAST_NOISE = 1e-8
_LEAST_POLYNOMIAL_NOISE = 1e-20
_MOST_NOISE = 1e3
_HIGH_NOISE = 0.8  # the start for targets that are mostly noise

# If a start differs from what the data suggest by more than these factors, a second start is added.
_FAR_NOISE = 1e3
_FAR_SCALE = 1e2

# Solving in up to `FEW_MONOMIALS` monomials is cheap. Up to `_MANY_MONOMIALS` are used where the
# kernel matrix would lose too many digits.
FEW_MONOMIALS = 60
_MANY_MONOMIALS = 500

# A polynomial with a term for each column computes a separate dot product for each. So it has at
# most this many terms.
_MAX_COLUMN_TERMS = 64

# More length scales than this can fit the noise, so the default kernel also tries a shared one.
_MANY_SCALES = 64


class TargetSizes(NamedTuple):
    """Statistics of the targets and weights, from which the amplitude and the noise start."""

    variance: float  # robust
    square: float  # the robust mean square
    plain_square: float
    weights: list[float]  # a middling one, a low one, a high one and the highest
    pure_noise: float  # the likelihood of a model that explains nothing

    @classmethod
    def of(cls, targets: Floats, weights: Floats) -> "TargetSizes":
        (count, outputs), shares = targets.shape, capped_weights(weights)
        squares = np.einsum("ij,ij->i", targets, targets) / outputs
        plain = float(np.average(squares, weights=shares)) or 1.0
        some = slice(None, None, count // 2000 + 1)
        sample = targets[some, :: outputs // 100 + 1]
        variance = float(np.square(robust_deviation(sample, shares[some])).mean())
        square = variance + float(np.square(quantile(sample, shares[some], 0.5)).mean())
        noise = float((squares * weights).mean()) or 1.0
        pure = -outputs * float((LOG_TAU + 1 + np.log(noise / weights)).sum()) / 2
        return cls(
            variance or plain,
            plain if plain < 4 * square or not square else square,
            plain,
            np.quantile(weights, [0.5, 0.1, 0.9, 1], method="nearest").tolist(),
            pure,
        )

    def noise_bounds(self, start: float, *, in_monomials: bool) -> Bounds:
        least = _LEAST_POLYNOMIAL_NOISE if in_monomials else _LEAST_NOISE
        most = _MOST_NOISE * self.plain_square * max(self.weights)
        return least * self.variance * min(self.weights), max(most, start)

    def noises(self, given: float | None) -> list[float]:
        """Return the noise to start from, and others if it is far from what the targets suggest."""
        usual = [0.1 * self.variance * weight for weight in self.weights[:3]]
        usual.append(0.1 * self.plain_square * self.weights[0])
        if given is None:
            return distinct(usual, _FAR_NOISE)
        return [given, *(n for n in distinct(usual, _FAR_NOISE) if not n / 100 <= given <= 10 * n)]


def white_noise(whites: list[Any]) -> tuple[float, Bounds]:
    """Return the summed level of scikit-learn's WhiteKernels, and the bounds of that sum."""
    level, bounds = 0.0, np.zeros(2)
    for white in whites:
        own, limits = float(white.noise_level), white.hyperparameter_noise_level
        if not 0 <= own < math.inf:
            raise ValueError(f"noise_level must be a finite number of at least 0; got {own!r}.")
        level += own
        bounds += (own, own) if limits.fixed else usable_bounds(limits.bounds[0], own)
    return level, (float(bounds[0]), float(bounds[1]))


class NoiseArguments(NamedTuple):
    """What the caller says of the noise that all rows share.

    It is the sum of `noise`, `alpha` and the kernel's WhiteKernels. Beside either of the last two,
    `noise` counts only if it or its bounds are set, and is learnt only if the bounds are.
    """

    noise: float
    limits: Bounds | str | None
    alpha: float | None = None

    def start(self, whole: Kernel) -> float:
        return self.beside_white(whole) + white_noise(split_noise(whole)[1])[0]

    def beside_white(self, whole: Kernel) -> float:
        return self._own(whole)[0] + (self.alpha or 0)

    def bounds(self, whole: Kernel, sizes: TargetSizes, *, in_monomials: bool) -> Bounds:
        noise, limits = self._own(whole)
        if limits is None:
            least, most = sizes.noise_bounds(noise, in_monomials=in_monomials)
        elif isinstance(limits, str) and limits == "fixed":
            least, most = noise, noise
        else:
            least, most = check_bounds("noise (noise_bounds)", limits)
        low, high = white_noise(split_noise(whole)[1])[1]
        return least + (self.alpha or 0) + low, most + (self.alpha or 0) + high

    def _own(self, whole: Kernel) -> tuple[float, Bounds | str | None]:
        if self.limits is None and (self.alpha is not None or has_noise(whole)):
            return 0.0 if self.noise == DEFAULT_NOISE else self.noise, "fixed"
        return self.noise, self.limits


def monomial_limit(data: RowStatistics, order: int, *, learns: bool) -> int:
    """Return the most monomials to solve in. `order` of them cost as much as the matrix."""
    X = data.sample.X
    # Learning avoids the kernels whose matrix is spoilt by rounding, so it allows a wider range of
    # values.
    is_wide = max(X.max(), -X.min()) > (1e3 if learns else 30) * data.levels()[-1]
    return max(2 * order, _MANY_MONOMIALS) if is_wide else max(order, FEW_MONOMIALS)


def default_rbf(data: RowStatistics, *, shared: bool = False) -> RBF:
    """Return the default kernel. It has a length scale for each column that was measured."""
    if shared or data.spreads is None:
        return RBF(length_scale=math.sqrt(median_distance(data.sample) or 1) / 2)
    return RBF(length_scale=length_scales(data.own_scales()))


def plain_metric(kernel: Kernel, data: RowStatistics) -> Kernel:
    """Return a kernel that says which rows are near. Before learning, `kernel` may not know."""
    return default_rbf(data) if is_float_table(data.sample.X) else kernel


def with_amplitude(kernel: Kernel, data: RowStatistics, size: float, *, is_centred: bool) -> Kernel:
    """Return the form in which a named kernel is learnt."""
    if isinstance(kernel, Linear) and is_centred:
        # Once the targets lose their mean, a line through the origin no longer fits them.
        offset = float(kernel._self_values(data.sample.X, 1).mean())
        kernel = Polynomial(degree=1, coef0=offset).fixed("gamma")
    return Constant(value=size / data.usual_diagonal(kernel, None)) * kernel


def choose_starts(
    kernel: Kernel,
    noises: list[float],
    data: RowStatistics,
    sizes: TargetSizes,
    *,
    is_automatic: bool,
    is_cheap: bool,
) -> Starts:
    """Return the kernels and noises to learn from.

    `is_automatic` says that the caller chose no scale, and `is_cheap` that each run is quick.
    """
    if not kernel._parameters():
        return Starts([[kernel]], noises, [], sizes.pure_noise)
    series = scaled_starts(kernel, data, sizes.square)
    if is_automatic and data.spreads is not None:
        series += _with_own_scales(kernel, data, sizes.square)
    pool = list(chain(*series))
    starts, simplest = Starts([[kernel]], noises, [], sizes.pure_noise), kernel
    if is_automatic and (width := len(kernel._parameters()) - 1) > _MANY_SCALES:
        simplest = kernel.with_params(k2=default_rbf(data, shared=True))
        shared = [simplest, *chain(*scaled_starts(simplest, data, sizes.square))]
        # The penalty is Akaike's criterion, but it counts at most as many parameters as there are
        # rows.
        penalty = min(1, data.sample.size / width)
        starts = starts._replace(groups=[[kernel, *pool], shared], penalty=penalty)
    elif is_cheap:
        return starts._replace(groups=[[kernel], *series])
    elif is_automatic:
        starts = starts._replace(groups=[[kernel, *pool]])
    elif _is_far(kernel, pool[0]):
        starts = starts._replace(groups=[[kernel], pool])
    else:
        starts = starts._replace(fallbacks=pool)
    if fine := fine_shrinkings(data.sample.size):
        rough = scaled_starts(simplest, data, sizes.square, fine)[0]
        starts = starts._replace(fallbacks=starts.fallbacks + rough)
    if not is_automatic:
        return starts
    weak = scaled_starts(simplest, data, (1 - _HIGH_NOISE) * sizes.square, (1, 4))[0]
    noise = _HIGH_NOISE * sizes.variance * sizes.weights[0]
    return starts._replace(noisy=[Learnt(each, noise) for each in weak])


def with_periods(starts: Starts, data: RowStatistics, targets: Floats) -> Starts:
    """Add the periods that the targets' spectrum suggests, if the kernel has any to learn."""
    X, _, weights = data.sample
    return starts._replace(cycles=find_cycles(starts.groups[0][0], X, targets, weights))


def _with_own_scales(named: Any, data: RowStatistics, size: float) -> list[list[Kernel]]:
    """Return starts for the named kernel on standardised columns, if it has such a form."""
    leaf, spreads = named.k2, data.own_scales()
    if leaf._gamma_metric in ("squared_l2", "l1"):  # these take a vector of scales
        if len(data.levels()) == 1:
            return []
        [name] = leaf.get_params()
        return scaled_starts(named.with_params(**{f"k2__{name}": spreads}), data, size)[:1]
    is_curved = isinstance(leaf, Polynomial) and leaf.degree > 1 and leaf.coef0 >= 0
    # A polynomial sees a column's offset too, and the powers of a timestamp dwarf all other terms.
    spreads = np.hypot(spreads, 0 if data.centres is None else data.centres)
    # A term for each column is slow, so it is kept for columns that one gamma cannot serve.
    if (
        not is_curved
        or len(spreads) > _MAX_COLUMN_TERMS
        or spreads.max() < _FAR_SCALE * spreads.min()
    ):
        return []
    terms = [(1 / s / s * Linear().on(j)).fixed() for j, s in enumerate(spreads.tolist())]
    base = 1 / len(terms) * reduce(operator.add, terms) + leaf.coef0
    return [[size / (1 + leaf.coef0) ** leaf.degree * base**leaf.degree]]


def _is_far(given: Kernel, usual: Kernel) -> bool:
    return any(
        not 1 / _FAR_SCALE < first.value / second.value < _FAR_SCALE
        for first, second in zip(given._parameters(), usual._parameters(), strict=False)
        if first.name == second.name and not first.name.endswith("value")
    )
