"""Guesses for the periods of a kernel, from the targets' spectrum.

The likelihood has a narrow peak at each period, and no slope that leads there.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mercer._engine.transforms import Chain
from mercer._solvers.gp.spectrum import Wave, clearest_waves, detrended, span_of
from mercer._support.arrays import Floats, Rows, as_dense, batches, is_float_table
from mercer._support.readings import numbers_only
from mercer.kernels import Kernel, OnColumns, Periodic, Transformed
from mercer.kernels._parameters import Bounds

_MAX_TARGETS, _MAX_OTHER_COLUMNS = 4, 32

# A wave may be a harmonic of the period, so these multiples of its length are guesses too.
_MULTIPLES = (2, 3)
_HARMONICS = np.arange(1, 7)

# Frequencies that differ by less than this many cycles over the whole span count as the same.
_WINDOW = 0.5


class Cycle(NamedTuple):
    """A period that is learnt, and the values that the spectrum suggests for it."""

    place: int  # in theta
    detail: int | None  # the place of its kernel's length scale, if that is learnt
    guesses: list[tuple[float, float]]  # a wave's length and a multiple of it, the best first
    span: float  # of the rows
    bounds: Bounds

    def first(self, kernel: Kernel) -> Kernel:
        """Return the kernel with the best guess."""
        return next(self._versions(kernel, self.guesses), kernel)

    def others(self, kernel: Kernel) -> Iterator[Kernel]:
        """Yield the kernel with each guess, and with the multiples and fractions of its period."""
        own = kernel._theta()[self.place]
        changes = [(own, 1 / k) for k in _MULTIPLES]
        changes += [(own, k) for k in _MULTIPLES if 2 * k * own <= self.span]
        changes += [
            (length, multiple)
            for length, multiple in self.guesses
            if abs(self.span / (length * multiple) - self.span / own) > _WINDOW
        ]
        return self._versions(kernel, changes)

    def window(self, kernel: Kernel) -> float:
        """Return the change of log(period) within which the likelihood has only one peak."""
        return float(min(_WINDOW * kernel._theta()[self.place] / self.span, _WINDOW))

    def _versions(self, kernel: Kernel, changes: Iterable[tuple[float, float]]) -> Iterator[Kernel]:
        for period, multiple in changes:
            if self.bounds[0] <= period * multiple <= self.bounds[1]:
                theta = kernel._theta()
                theta[self.place] = period * multiple
                if self.detail is not None and multiple != 1:
                    # The same detail is a smaller share of a longer period. Above 1, a length scale
                    # allows almost no harmonics.
                    scale = theta[self.detail]
                    theta[self.detail] = (min(scale, 2) if multiple > 1 else scale) / multiple
                yield kernel._with_theta(theta)


def find_cycles(kernel: Kernel, X: Rows, targets: Floats, weights: Floats) -> list[Cycle]:
    """Return the kernel's periods that are learnt, and for which the spectrum has guesses."""
    parts = dict(_periodic_parts(kernel))
    if not parts or not is_float_table(X := numbers_only(X)):
        return []

    @functools.cache
    def waves(chain: Chain, bounds: Bounds) -> tuple[list[Wave], float]:
        if (times := _only_column(X, chain)) is None:
            return [], 0
        versions, count = [targets[:, :_MAX_TARGETS]], 2 + 2 * len(parts)
        if 1 < X.shape[1] <= _MAX_OTHER_COLUMNS:
            # Other columns may hide the cycle, but they may also share it, so both are searched.
            columns = (as_dense(X[:, [j]])[:, 0] for j in range(X.shape[1]))
            detrend = functools.partial(detrended, weights=weights)
            versions.append(functools.reduce(detrend, columns, versions[0]))
        found = [
            wave for y in versions for wave in clearest_waves(times, y, weights, bounds, count)
        ]
        return sorted(found, reverse=True), span_of(times)

    cycles, parameters = [], kernel._parameters()
    places = {each.name: place for place, each in enumerate(parameters)}
    # The periods that are fixed, and then the best guess for each other one.
    params, taken = kernel.get_params(), defaultdict(list)
    for path, chain in sorted(parts.items(), key=lambda part: f"{part[0]}periodicity" in places):
        if (place := places.get(f"{path}periodicity")) is None:
            taken[chain].append(params[f"{path}periodicity"])
            continue
        low, high = parameters[place].bounds or (0, math.inf)
        found, span = waves(chain, (low / max(_MULTIPLES), high))
        if guesses := _guesses(found, taken[chain], span, (low, high)):
            taken[chain].append(math.prod(guesses[0]))
            cycles.append(
                Cycle(place, places.get(f"{path}length_scale"), guesses, span, (low, high))
            )
    return cycles


def _guesses(
    waves: list[Wave], taken: list[float], span: float, bounds: Bounds
) -> list[tuple[float, float]]:
    """Return lengths and their multiples. The first explain the clearest waves not yet taken."""

    def harmonics(period: float) -> set[Wave]:
        cycles = _HARMONICS * span / period
        return {wave for wave in waves if abs(span / wave.length - cycles).min() < _WINDOW / 2}

    guesses: list[tuple[float, float]] = []
    explained = set().union(*map(harmonics, taken))
    clear = {wave for wave in waves if wave.clarity > 1}
    for wave in waves:
        longest = min(bounds[1], max(span / 2, wave.length))
        multiples = [k for k in (1, *_MULTIPLES) if bounds[0] <= k * wave.length <= longest]
        if multiples and wave not in explained:
            _, best = min(
                (-len(harmonics(k * wave.length) & clear - explained), k) for k in multiples
            )
            guesses.append((wave.length, best))
            explained |= harmonics(best * wave.length)
    plain = ((wave.length, 1) for wave in waves if bounds[0] <= wave.length <= bounds[1])
    return list(dict.fromkeys([*guesses, *plain]))


def _periodic_parts(
    kernel: Kernel, path: str = "", chain: Chain = ()
) -> Iterator[tuple[str, Chain]]:
    """Yield the prefix of each periodic part's parameters, and the transforms before that part."""
    if isinstance(kernel, Periodic):
        yield path, chain
    if isinstance(kernel, OnColumns | Transformed):
        chain = (*chain, kernel._transform)
    for name, part in kernel._parts().items():
        yield from _periodic_parts(part, f"{path}{name}__", chain)


def _only_column(X: Rows, chain: Chain) -> Floats | None:
    """Return the rows after the transforms, if they are then a single column."""
    parts = []
    for _, batch in batches(X, 1):
        seen = functools.reduce(lambda rows, transform: transform._apply(rows, 1), chain, batch)
        if seen.shape[1] != 1:
            return None
        parts.append(as_dense(seen)[:, 0])
    return np.concatenate(parts, dtype=np.float64)
