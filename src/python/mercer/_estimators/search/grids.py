"""The values that a search tries, and the statistics of the data that set their ranges."""

import copy
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._engine.compiled import constant_diagonal
from mercer._engine.gram import Gram
from mercer._engine.program import leaves_of
from mercer._engine.scales import feature_variance, outlying_rows, typical, without_huge_weights
from mercer._engine.transforms import Chain, TransformedRows
from mercer._estimators.base import KernelEstimator
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._support.arrays import Floats, is_frame, is_sparse
from mercer._support.memory import require_room
from mercer._support.parameters import check_integer, check_positive
from mercer._support.warnings import warn
from mercer.kernels import GlobalAlignment, Kernel, OnColumns, Polynomial, Transformed
from mercer.kernels._gamma import Sample, measures_sigma, median_distance, robust_moments
from mercer.kernels._named import gamma_for, has_gamma

# The values of each parameter. Points are in the order of scikit-learn's `ParameterGrid`.
Grid: TypeAlias = Mapping[str, Sequence[float]]

USUAL_COUNT = 7

# An automatic axis may be extended past its ends by up to this factor.
_MAX_EXTENSION = 1e6
# Scales that are within this factor of each other are served by one range.
SAME_SCALE = 100
# Columns whose variances are this far apart have different units.
_COLUMN_GAP = 1e4
_MAX_VARIANCE_RATIO = 1e24
# A bounded kernel is nearly linear if the rows' variance is below this fraction of k(x, x).
_NEARLY_LINEAR = 0.02
_SAMPLE_ROWS = 1000
_BYTES_PER_VALUE = 1000


@dataclass(frozen=True)
class Axis:
    """The values of one parameter. An automatic axis has a range that comes from the data."""

    values: list[float]  # the search begins with these
    candidates: list[float]  # it may go on to any of these, which are sorted
    is_automatic: bool = False

    @classmethod
    def listed(cls, values: Sequence[float]) -> "Axis":
        return cls(list(values), sorted(set(values)))

    @property
    def middle(self) -> float:
        return sorted(self.values)[len(self.values) // 2]

    def neighbour(self, value: float, direction: int) -> float | None:
        """Return the next candidate, upwards or downwards, if there is one."""
        values = self.candidates
        at = bisect_right(values, value) if direction > 0 else bisect_left(values, value) - 1
        return values[at] if 0 <= at < len(values) else None

    def nearest_index(self, value: float) -> int:
        """Return the index of the candidate that is nearest to the value, by ratio."""
        at = min(bisect_left(self.candidates, value), len(self.candidates) - 1)
        if at > 0 and value < math.sqrt(self.candidates[at - 1]) * math.sqrt(self.candidates[at]):
            return at - 1
        return at

    def nearest(self, value: float) -> float:
        return self.candidates[self.nearest_index(value)]

    def in_order(self, tried: Iterable[float]) -> list[float]:
        """Return the values that were tried: rising, or as they were listed."""
        return sorted(tried) if self.is_automatic else self.values

    def covering(self, low: float, high: float) -> "Axis":
        """Return the axis that begins with its candidates from `low` to `high` instead."""
        return Axis(
            self.candidates[self.nearest_index(low) : self.nearest_index(high) + 1],
            self.candidates,
            True,
        )


def axis(
    name: str,
    given: Any,
    usual_range: Callable[[], Sequence[float]],
    check: Callable[[Any], float],
) -> Axis:
    """Return the given values; or, given a count, that many spread geometrically over a range.

    `usual_range` gives the ends of that range, and then any other values that must be in reach.
    """
    if isinstance(given, Integral):
        count = check_integer(name, given, at_least=1)
        require_room((count,), _BYTES_PER_VALUE, f"The results for {name}", "Try fewer values.")
        low, high, *others = usual_range()
        if not 1e-300 < low <= high < 1e300:
            raise ValueError(f"The data are too large or small to choose {name}. Scale them.")
        values = np.geomspace(low, high, count) if count > 1 else [math.sqrt(low * high)]
        if count < 3 or low == high:  # no inside, and so no edge
            return Axis(rounded(values), sorted(set(rounded(values))), True)
        step = math.log(high / low) / (count - 1)
        bottom = max(min(low, *others, high) / _MAX_EXTENSION, 1e-300)
        top = min(max(low, *others, high) * _MAX_EXTENSION, 1e300)
        below = np.arange(math.log(low) - step, math.log(bottom), -step)
        above = np.arange(math.log(high) + step, math.log(top), step)
        candidates = rounded([*np.exp(below), *values, *np.exp(above)])
        return Axis(rounded(values), sorted(set(candidates)), True)
    try:
        listed = np.atleast_1d(np.asarray(given, dtype=object))
        if listed.ndim != 1 or len(listed) == 0:
            raise ValueError(f"got {given!r}.")
        return Axis.listed([check(value) for value in listed])
    except ValueError as error:
        raise ValueError(f"{name} must be a count or a list of values: {error}") from None


def rounded(values: Any) -> list[float]:
    """Round to three digits, which are easy to read and hide the statistics' rounding errors."""
    return [float(f"{value:.3g}") for value in values]


class GammaPlace(NamedTuple):
    """Where a kernel keeps its gamma, which may be within `on` and `after`.

    `GlobalAlignment` keeps it as sigma, where gamma = 1 / (2 · sigma²).
    """

    key: str  # as `get_params` names it
    owner: Kernel
    transforms: Chain

    @classmethod
    def of(cls, kernel: Kernel) -> "GammaPlace":
        if not isinstance(kernel, OnColumns | Transformed):
            return cls("sigma" if isinstance(kernel, GlobalAlignment) else "gamma", kernel, ())
        key, owner, transforms = cls.of(kernel.kernel)
        return cls(f"kernel__{key}", owner, (kernel._transform, *transforms))

    @property
    def is_sigma(self) -> bool:
        return self.key.endswith("sigma")

    def value(self, gamma: float) -> float:
        """Return the parameter's value at this gamma."""
        return (2 * gamma) ** -0.5 if self.is_sigma else gamma

    def argument(self, estimator: KernelEstimator) -> str:
        """Return its name in the estimator's `set_params`."""
        return "gamma" if isinstance(estimator.kernel, str) else f"kernel__{self.key}"


def with_gamma(kernel: Kernel, gamma: float) -> Kernel:
    place = GammaPlace.of(kernel)
    return kernel.with_params(**{place.key: place.value(gamma)})


def seen_by(kernel: object, sample: Sample) -> Sample:
    """Return some rows as a native kernel sees them, with all of its spaces side by side."""
    if not (isinstance(kernel, Kernel) and (program := kernel._program())) or program.only_selects:
        return sample
    if kernel._reads_sequences():  # they have no columns to measure
        return sample
    X, rows, weights = sample.scattered(_SAMPLE_ROWS)
    leaves = [leaf for leaf in leaves_of(kernel._steps()) if leaf.metric not in ("none", "angle")]
    chains = dict.fromkeys(leaf.space.transforms for leaf in leaves)
    parts = list(map(TransformedRows(X, 1).after, chains)) or [X]
    if any(map(is_sparse, parts)):
        return Sample(sparse.hstack(list(map(sparse.csr_array, parts)), "csr"), rows, weights)
    return Sample(np.hstack(parts), rows, weights)


def gamma_axis(
    estimator: KernelEstimator, given: Any, sample: Sample, default: int | None = USUAL_COUNT
) -> tuple[Kernel, Axis | None]:
    """Return the kernel, and the gammas to try in it, unless it has none or keeps its own."""
    is_named, is_count = isinstance(estimator.kernel, str), isinstance(given, Integral)
    # With a number for gamma, a named kernel skips its rule, which would cost a pass over the data.
    fixed = {"gamma": 1.0} if has_gamma(estimator.kernel) else {}
    kernel = copy.copy(estimator).set_params(**fixed)._resolve_kernel(sample)
    _, owner, transforms = place = GammaPlace.of(kernel)
    written = estimator.kernel
    is_measured = isinstance(written, Kernel) and any(map(measures_sigma, written._walk()))
    if isinstance(owner, GlobalAlignment) and (is_measured or not is_count):
        return kernel, _alignment_gammas(given, float(owner.sigma))
    is_tuned = hasattr(owner, "gamma") and (is_named or not is_count)
    if not (is_tuned or is_named or is_count):
        raise ValueError(f"gammas has no effect on {estimator.kernel!r}, which has no gamma.")
    sample = reduce(Sample.after, transforms, sample) if is_tuned else sample
    check = partial(gamma_for, owner, sample=sample)
    gammas = axis(
        "gammas", given, lambda: _gamma_range(owner, sample) if is_tuned else (1, 1), check
    )
    if is_tuned:
        return kernel, gammas
    if not (is_count and given == default):
        has_own = place.is_sigma or hasattr(owner, "gamma")
        reason = "keeps its own unless gammas lists values" if has_own else "has none"
        warn(f"gammas={given!r} has no effect on the kernel {estimator.kernel!r}, which {reason}.")
    return kernel, None


def _alignment_gammas(given: Any, sigma: float) -> Axis:
    """Return the listed gammas, or a count of them from an eighth to eight times this sigma."""
    centre = 0.5 / sigma / sigma
    check = partial(check_positive, "gamma")
    return axis("gammas", given, lambda: (centre / 64, centre * 64), check)


def _gamma_range(kernel: Kernel, sample: Sample) -> tuple[float, float]:
    if metric := kernel._gamma_metric:
        centre = 1 / (median_distance(sample, metric) or 1)
        return centre / 27, centre * 27
    # In a dot product a larger gamma mostly acts like a far larger C, which is slow.
    scale = gamma_for(kernel, "scale", sample)
    return scale / 16, scale * 2


def centred_gram(kernel: Kernel, sample: Sample, threads: int) -> Gram:
    """Return the rows' matrix. A linear kernel is centred on one of them."""
    origin = choose_origin(kernel, sample.X, sample.rows)
    return kernel_around(kernel, origin)._gram(sample.X, threads, sample.rows)


def kernel_variance(kernel: Kernel, sample: Sample) -> float:
    """Return the rows' variance in the kernel's feature space: the unit of alpha, and of 1 / C."""
    weights = sample.without_huge_weights(SAME_SCALE).weights
    return feature_variance(centred_gram(kernel, sample, 1), weights) or 1.0


def power_of_ten(unit: float) -> float:
    """Round the unit to a power of ten, towards 1. So 500 gives 100, and 0.05 gives 0.1."""
    return float(10.0 ** math.trunc(math.log10(unit)))


def far_rows(kernel: Kernel, sample: Sample, threads: int) -> NDArray[np.bool_]:
    """Return a mask of the rows that lie far from all others in the kernel's feature space.

    Any model can only extrapolate to them, so their errors would swamp a score.
    """
    return outlying_rows(centred_gram(kernel, sample, threads).diagonal())


def is_bounded(kernel: object) -> bool:
    """Return whether this is a native kernel of distances alone, in which no row is far out."""
    steps = kernel._steps() if isinstance(kernel, Kernel) else None
    return steps is not None and constant_diagonal(steps) is not None


def is_nearly_linear(kernel: Kernel, sample: Sample) -> bool:
    """Return whether a bounded kernel is far wider than the rows' spread."""
    height = constant_diagonal(kernel._steps() or []) or 0
    return kernel_variance(kernel, sample) < _NEARLY_LINEAR * height


def scoring_weights(weights: Floats) -> Floats:
    """Return the weights of a score, in which no row outweighs all the others together."""
    return without_huge_weights(weights, max(len(weights), SAME_SCALE))


def weight_levels(weights: Floats) -> tuple[float, float]:
    """Return the usual weight of a row, and that of the rows that hold most of the weight."""
    return typical(weights), typical(weights, weights)


def variance_ratios(sample: Sample, *, about_zero: bool = False) -> list[float]:
    """Return how many times the rows' variance exceeds what the narrower columns would give.

    A narrow column is one of small variance. It hardly changes the kernel's values, so a model can
    use it only with a penalty that is weaker by this ratio. `about_zero` counts the columns'
    offsets as part of the rows' variance.
    """
    X = sample.X
    if len(X.shape) != 2 or is_frame(X) or X.dtype.kind not in "biuf":
        return []
    _, means, variances = robust_moments(
        sample.scattered(_SAMPLE_ROWS).without_huge_weights(SAME_SCALE)
    )
    variances = np.sort(variances[np.sqrt(variances) > 1e-14 * np.abs(means)])
    if len(variances) < 2 or not np.isfinite(variances[-1]):
        return []
    sums = np.cumsum(variances)
    total = sums[-1] + (np.square(means).sum() if about_zero else 0)
    gaps = np.flatnonzero(variances[1:] / _COLUMN_GAP > variances[:-1])
    narrow = [len(variances) * variances[(len(variances) - 1) // 2], *sums[gaps]]
    return sorted(float(total / each) for each in narrow if total / _MAX_VARIANCE_RATIO < each)


def weakest_share(kernel: object, sample: Sample) -> float:
    """Return the share of the kernel's variance that the narrowest columns have."""
    # A polynomial raises the columns' offsets and variance ratio to its degree.
    inner = GammaPlace.of(kernel).owner if isinstance(kernel, Kernel) else kernel
    degree = inner.degree if isinstance(inner, Polynomial) else 1
    ratio = max(variance_ratios(seen_by(kernel, sample), about_zero=degree > 1), default=1)
    if ratio <= SAME_SCALE:
        return 1.0
    return max(math.exp(-degree * math.log(ratio)), _MAX_VARIANCE_RATIO**-2)


def alpha_axis(given: Any, weights: Floats, unit: Callable[[], float], share: float) -> Axis:
    """Return the alphas for rows of these weights, whose weakest features have this share."""
    check = partial(check_positive, "alpha")
    if not isinstance(given, Integral):
        return axis("alphas", given, list, check)
    (usual, heavy), size = weight_levels(weights), unit()
    low, high = 1e-6 * size, 100 * size
    lowest = min(low, size * share / SAME_SCALE)
    highest = max(high, size * heavy / usual)
    alphas = axis("alphas", given, lambda: (low, high, lowest, highest), check)
    return alphas if (lowest, highest) == (low, high) else alphas.covering(lowest, highest)
