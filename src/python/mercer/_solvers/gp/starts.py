"""Where a Gaussian process starts to learn: kernels that suit the robust scales of the data.

From a kernel that is far too smooth, too rough or too weak, the likelihood has no slope to follow.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._engine.scales import outlying_rows, quantile, robust_deviation, typical
from mercer._support.arrays import Floats, Indices, as_dense, batches, is_float_table, take_rows
from mercer.kernels import (
    RBF,
    Chi2,
    Constant,
    Kernel,
    Laplacian,
    Matern,
    OnColumns,
    Polynomial,
    Product,
    RationalQuadratic,
    Sigmoid,
    Sum,
)
from mercer.kernels._derivatives import limits_of, parameters
from mercer.kernels._gamma import Sample, median_distance

# Each scale that is learnt by itself costs a pass over the matrix at every step.
MAX_OWN_SCALES = 64

_SAMPLE_ROWS = 10_000
_SAMPLE_ENTRIES = 2**19
_SHRINKINGS = (1, 4, 16, 64)
# Columns whose spreads differ by more than this factor call for different starts.
_UNLIKE = 10


class Survey(NamedTuple):
    """What is known of the training rows. Only a dense or narrow table has its columns measured."""

    sample: Sample
    spreads: Floats | None = None  # 0 for a constant column
    centres: Floats | None = None
    is_stored: bool = False  # whether X is the kernel matrix

    @classmethod
    def of(cls, sample: Sample, *, is_stored: bool) -> "Survey":
        X = sample.X
        is_wide = sparse.issparse(X) and X.shape[1] > MAX_OWN_SCALES
        if is_stored or is_wide or not is_float_table(X):
            return cls(sample, is_stored=is_stored)
        rows, _, weights = sample.some(min(_SAMPLE_ROWS, _SAMPLE_ENTRIES // X.shape[1] + 16))
        table = as_dense(rows).astype(np.float64)
        return cls(sample, robust_deviation(table, weights), quantile(table, weights, 0.5))

    def levels(self) -> list[float]:
        """The columns' root mean square spread, and any typical or least one that is far below."""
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
        """k(x, x) of a row whose values are all of that size, or else that of a typical row."""
        X, rows, _ = self.sample
        if isinstance(kernel, Polynomial) and kernel.degree == 1:  # an intercept may be far larger
            kernel = kernel.with_params(coef0=0)
        if level is None or self.spreads is None or kernel._steps() is None:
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


def suited(kernel: Kernel, survey: Survey, size: float) -> list[list[Kernel]]:
    """For each level of the columns' spreads, this kernel from smooth to rough.

    Each has k(x, x) near `size` if it has an amplitude. Fixed parameters stay as they are.
    """
    own = None if survey.spreads is None else survey.own_scales()
    width = 1 if own is None else len(own)
    ladders, levels = [], survey.levels()
    for level in levels:
        ladder = []
        for by in _SHRINKINGS:
            scaled = _scaled(kernel, level / by, width, None if own is None else own / by)
            ladder.append(_amplified(scaled, size, survey, level / by))
        ladders.append(ladder)
    # A kernel that suits the widest columns is nearly linear in the others, but very weak in them.
    for level in levels[1:]:
        if (gain := levels[0] / level) < 1e50:
            ladders.append([_amplified(ladders[0][0], size * gain**2, survey, levels[0])])
    return ladders


def _scaled(kernel: Kernel, level: float, width: int, own: Floats | None) -> Kernel:
    """One scale suits `width` columns of spread `level`, and a vector suits the `own` spreads."""
    if isinstance(kernel, OnColumns) and own is not None:
        own = own[list(kernel.columns)]
        level, width = float(np.clip(level, own.min(), own.max())), len(own)
    if parts := kernel._parts():
        changes = {name: _scaled(part, level, width, own) for name, part in parts.items()}
        return kernel.with_params(**changes)
    kinds = RBF | Matern | RationalQuadratic | Laplacian | Chi2 | Polynomial | Sigmoid
    name = "gamma" if "gamma" in kernel.get_params() else "length_scale"
    if not isinstance(kernel, kinds) or limits_of(kernel).get(name, ()) is None:
        return kernel
    is_vector = np.ndim(getattr(kernel, name)) == 1
    if is_vector and own is None:
        return kernel
    spreads = own if is_vector and own is not None else np.array(level)
    lengths = length_scales(spreads) if is_vector else spreads * math.sqrt(width / 2)
    with np.errstate(over="ignore", under="ignore"):
        if isinstance(kernel, Laplacian | Chi2):
            values = 1 / (width * spreads)
        else:
            values = 0.5 / lengths / lengths if name == "gamma" else lengths
    is_usable = ((values > 1e-150) & (values < 1e150)).all()
    return kernel.with_params(**{name: values.tolist()}) if is_usable else kernel


def _amplified(kernel: Kernel, size: float, survey: Survey, level: float) -> Kernel:
    if isinstance(kernel, Constant):
        return kernel.with_params(value=size) if parameters(kernel) else kernel
    parts = kernel._parts()
    if isinstance(kernel, Sum):
        halves = {name: _amplified(part, size / 2, survey, level) for name, part in parts.items()}
        return kernel.with_params(**halves)
    for name, other in (("k1", "k2"), ("k2", "k1")) if isinstance(kernel, Product) else ():
        share = size / survey.usual_diagonal(parts[other], level)
        if (part := _amplified(parts[name], share, survey, level)) is not parts[name]:
            return kernel.with_params(**{name: part})
    return kernel


def draw_inducing(
    survey: Survey, weights: Floats, count: int, random: np.random.RandomState
) -> Indices:
    """Draw rows in proportion to their weights, after any that lie far from all the others.

    The bound charges for each row's unexplained variance over its noise, so one heavy or far row
    that is left out would push the noise up and the amplitude down.
    """
    size, X = len(weights), survey.sample.X
    waits = np.empty(size)
    waits[random.permutation(size)] = -np.log1p(-(np.arange(size) + 0.5) / size)
    waits /= weights
    if is_float_table(X):
        distances = X.diagonal() if survey.is_stored else _distances(survey)
        far = np.flatnonzero(outlying_rows(distances))
        waits[far[np.argsort(-distances[far])[: count // 4]]] = 0
    return np.sort(np.argsort(waits)[:count])


def _distances(survey: Survey) -> Floats:
    """Return the square of each row's largest standardised value."""
    X = survey.sample.X
    if survey.centres is None:
        largest = as_dense(abs(X).max(axis=1)).ravel()
    else:
        scales, largest = survey.own_scales(), np.empty(X.shape[0])
        for span, batch in batches(X, 64 * X.shape[1]):
            largest[span] = (np.abs(as_dense(batch) - survey.centres) / scales).max(axis=1)
    return np.square(np.minimum(largest, 1e150, dtype=np.float64))
