"""Where a Gaussian process starts to learn: kernels that suit the robust scales of the data.

From a kernel that is far too smooth, too rough or too weak, the likelihood has no slope to follow.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mercer._engine.scales import outlying_rows, quantile, robust_deviation, typical
from mercer._engine.transforms import Chain
from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    as_dense,
    batches,
    is_float_table,
    is_sparse,
    take_rows,
)
from mercer._support.readings import numbers_only
from mercer.kernels import Constant, Kernel, OnColumns, Polynomial, Product, Sum, Transformed
from mercer.kernels._gamma import Sample, median_distance
from mercer.kernels._leaves import LeafKernel

# Measuring the columns makes some rows dense, so a wider sparse matrix is not measured.
_MAX_SPARSE_COLUMNS = 1024

_SAMPLE_ROWS = 10_000
_SAMPLE_ENTRIES = 2**19
# Each start is tried with its length scales divided by these.
_SHRINKINGS = (1, 4, 16, 64)
# Columns whose spreads differ by more than this factor call for different starts.
_UNLIKE = 10
# In statistics of the data, a weight counts as at most this many times the median one.
_MAX_WEIGHT_RATIO = 10


def capped_weights(weights: Floats) -> Floats:
    """Return capped weights, so that a few very precise rows do not decide the statistics."""
    if weights.max() / _MAX_WEIGHT_RATIO <= weights.min():  # this spares the median
        return weights.copy()
    return np.minimum(weights, _MAX_WEIGHT_RATIO * np.median(weights))


class RowStatistics(NamedTuple):
    """The training rows, with the spread and the median of each column if those are measured."""

    sample: Sample  # its weights are capped
    weights: Floats  # as they were given
    spreads: Floats | None = None  # 0 for a constant column
    centres: Floats | None = None
    is_stored: bool = False  # whether X is the kernel matrix

    @classmethod
    def of(cls, X: Rows, weights: Floats, *, is_stored: bool) -> "RowStatistics":
        sample = Sample(X, np.arange(len(weights)), capped_weights(weights))
        is_wide = is_sparse(X) and X.shape[1] > _MAX_SPARSE_COLUMNS
        if is_stored or is_wide or not is_float_table(X := numbers_only(X)):
            return cls(sample, weights, is_stored=is_stored)
        count = min(_SAMPLE_ROWS, _SAMPLE_ENTRIES // X.shape[1] + 16)
        rows, _, shares = sample._replace(X=X).some(count)
        table = as_dense(rows).astype(np.float64)
        return cls(sample, weights, robust_deviation(table, shares), quantile(table, shares, 0.5))

    def levels(self) -> list[float]:
        """Return the distinct sizes of the columns' spreads.

        The first is their root mean square. The typical spread and the least one follow if they are
        far lower.
        """
        if self.spreads is None:
            is_table = is_float_table(self.sample.X)
            return [math.sqrt(median_distance(self.sample) / 2) or 1.0] if is_table else [1.0]
        if not len(varying := self.spreads[self.spreads > 0]):
            return [1.0]
        overall = math.hypot(*varying) / math.sqrt(len(self.spreads))
        return distinct([overall, typical(varying), varying.min()], _UNLIKE)

    def own_scales(self) -> Floats:
        assert self.spreads is not None
        return np.where(self.spreads > 0, self.spreads, 1)

    def usual_diagonal(self, kernel: Kernel, level: float | None) -> float:
        """Return k(x, x) of a row whose values all equal `level`, or else of a typical row."""
        X, rows, _ = self.sample
        if isinstance(kernel, Polynomial) and kernel.degree == 1:  # an intercept may be far larger
            kernel = kernel.with_params(coef0=0)
        program = kernel._program()
        is_plain = program and program.only_selects and not kernel._reads_sequences()
        if level is None or self.spreads is None or not is_plain:
            row = take_rows(X, rows[:: len(rows) // 100 + 1])
        else:
            row = np.full((1, len(self.spreads)), level)
        return typical(kernel._self_values(row, 1)) or 1.0


def distinct(values: list[float], factor: float) -> list[float]:
    """Leave out each value that is within this factor of an earlier one."""
    kept: list[float] = []
    for value in values:
        if all(not 1 / factor <= value / other <= factor for other in kept):
            kept.append(float(value))
    return kept


def length_scales(spreads: Floats) -> Floats:
    return spreads * len(spreads) / (1 + math.sqrt(len(spreads))) / 2


def fine_shrinkings(rows: int) -> list[int]:
    """Return the further shrinkings that this many rows could resolve, as a long series does."""
    return [by for power in range(1, 12) if (by := _SHRINKINGS[-1] * 4**power) <= rows / 20]


def scaled_starts(
    kernel: Kernel, data: RowStatistics, size: float, shrinkings: Sequence[int] = _SHRINKINGS
) -> list[list[Kernel]]:
    """Return, for each level of the columns' spreads, versions of the kernel from smooth to rough.

    Each has k(x, x) near `size` if it has an amplitude. Fixed parameters stay as they are.
    """
    own = None if data.spreads is None else data.own_scales()
    width = 1 if own is None else len(own)

    @functools.cache
    def seen(chain: Chain) -> RowStatistics:
        sample = data.sample._replace(X=numbers_only(data.sample.X))
        is_table = is_float_table(sample.X)
        X, _, weights = functools.reduce(Sample.after, chain, sample) if is_table else sample
        return RowStatistics.of(X, weights, is_stored=False)

    def start(level: float, by: int) -> Kernel:
        scaled = _scaled(kernel, level / by, width, None if own is None else own / by, seen, by)
        return _amplified(scaled, size, data, level / by)

    levels = data.levels()
    series = [[start(level, by) for by in shrinkings] for level in levels]
    # A kernel that suits the widest columns is nearly linear in the others, but very weak in them.
    for level in levels[1:]:
        if (gain := levels[0] / level) < 1e50:
            series.append([_amplified(series[0][0], size * gain**2, data, levels[0])])
    return series


def _scaled(
    kernel: Kernel,
    level: float,
    width: int,
    own: Floats | None,
    seen: Callable[[Chain], RowStatistics],
    by: int,
    chain: Chain = (),
) -> Kernel:
    """Return the kernel with scales that suit `width` columns of spread `level`.

    A vector of scales suits the columns' `own` spreads instead. The kernel gets the rows after
    `chain`. Past a matrix or a warp, the spreads are those that `seen` measures, divided by `by`.
    """
    if isinstance(kernel, OnColumns | Transformed):
        chain = (*chain, kernel._transform)
    if isinstance(kernel, Transformed):
        data = seen(chain)
        level, own = data.levels()[0] / by, None if data.spreads is None else data.own_scales() / by
        width = 1 if own is None else len(own)
    if isinstance(kernel, OnColumns) and own is not None:
        own = own[kernel._transform.columns]
        level, width = float(np.clip(level, own.min(), own.max())), len(own)
    if parts := kernel._parts():
        state = level, width, own, seen, by, chain
        return kernel.with_params(**{name: _scaled(part, *state) for name, part in parts.items()})
    if not isinstance(kernel, LeafKernel):
        return kernel
    spreads = own if (is_vector := kernel._leaf().space.scales) else np.array(level)
    if spreads is None:
        return kernel
    lengths = length_scales(spreads) if is_vector else spreads * math.sqrt(width / 2)
    return kernel._scaled_to(lengths, width * spreads)


def _amplified(kernel: Kernel, size: float, data: RowStatistics, level: float) -> Kernel:
    """Return the kernel with its free amplitudes set so that k(x, x) is near `size`."""
    if isinstance(kernel, Constant):
        return kernel.with_params(value=size) if kernel._parameters() else kernel
    parts = kernel._parts()
    if isinstance(kernel, Sum):
        halves = {name: _amplified(part, size / 2, data, level) for name, part in parts.items()}
        return kernel.with_params(**halves)
    for name, other in (("k1", "k2"), ("k2", "k1")) if isinstance(kernel, Product) else ():
        share = size / data.usual_diagonal(parts[other], level)
        if (part := _amplified(parts[name], share, data, level)) is not parts[name]:
            return kernel.with_params(**{name: part})
    return kernel


def times(kernel: Kernel, factor: float) -> Kernel | None:
    """Return the kernel times the factor, or None if its free amplitudes cannot make that."""
    if isinstance(kernel, Constant):
        for _, value, bounds in kernel._parameters():
            if bounds is None or bounds[0] <= value * factor <= bounds[1]:
                return kernel.with_params(value=value * factor)
    if not isinstance(kernel, Sum | Product | OnColumns | Transformed):
        return None
    parts = {name: times(part, factor) for name, part in kernel._parts().items()}
    changed = [(name, part) for name, part in parts.items() if part is not None]
    if not changed or (isinstance(kernel, Sum) and len(changed) < len(parts)):
        return None
    return kernel.with_params(**dict(changed if isinstance(kernel, Sum) else changed[:1]))


def draw_inducing(data: RowStatistics, count: int, random: np.random.RandomState) -> Indices:
    """Draw rows in proportion to their weights, after any that lie far from all the others.

    The variational bound falls by each row's unexplained variance divided by its noise. So leaving
    out one heavy or distant row would push the noise up and the amplitude down.
    """
    size, X = data.sample.size, data.sample.X
    waits = np.empty(size)
    waits[random.permutation(size)] = -np.log1p(-(np.arange(size) + 0.5) / size)
    waits /= data.weights
    if is_float_table(X):
        distances = X.diagonal() if data.is_stored else _distances(data)
        far = np.flatnonzero(outlying_rows(distances))
        waits[far[np.argsort(-distances[far])[: count // 4]]] = 0
    return np.sort(np.argsort(waits)[:count])


def _distances(data: RowStatistics) -> Floats:
    """Return the square of each row's largest standardised value."""
    X = data.sample.X
    if data.centres is None:
        largest = as_dense(abs(X).max(axis=1)).ravel()
    else:
        scales, largest = data.own_scales(), np.empty(X.shape[0])
        for span, batch in batches(X, 64 * X.shape[1]):
            largest[span] = (np.abs(as_dense(batch) - data.centres) / scales).max(axis=1)
    return np.square(np.minimum(largest, 1e150, dtype=np.float64))
