"""The permutation test of ⟨K̃, L̃⟩, of which the MMD and HSIC are multiples.

K̃ is the kernel matrix K after U-centring: its diagonal is zero, and terms uᵢ + uⱼ are subtracted
until each row sums to zero. Over all permutations of L's n rows, ⟨K̃, L̃⟩ has the mean 0 and the
variance 2·‖K̃‖²·‖L̃‖² / (n·(n − 3)). A *score* is the product in units of that deviation.

A *round* puts the rows of K and of L in random orders, and takes consecutive cyclic shifts of L.
The first round's orders are such that one shift, at a random place, is the observed pairing. Under
the null hypothesis no round and no place differs from another, so the test is exact.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from mercer._engine.gram import Gram
from mercer._engine.shifts import POWER_STEP, OffDiagonalSums, OffsetPowers, shifted_products
from mercer._support.arrays import Floats
from mercer._support.progress import Progress, part_of

# A round's memory grows with its shifts, so more than this many take several rounds.
_MAX_SHIFTS = 4095
# Up to this order, a matrix whose entries are expensive is stored, because rounds read it again.
_MAX_STORED_ROWS = 2048
_OFFSET_COLUMNS = 15

_EPSILON = float(np.finfo(np.float64).eps)
# This covers the rounding of an entry, and that of a transform.
_ROUNDING = 64 * _EPSILON
# Scores that are this close always count as tied. It covers the rounding of the rows themselves.
_LEAST_TOLERANCE = 1e-9
# Equal rows give equal entries, however coarse. So the entries' rounding may tie scores only within
# this share. Otherwise one kernel of few digits would tie all the draws, and hide the others.
_MAX_ENTRY_ERROR = 1e-3


class Powers(NamedTuple):
    """The first `terms` of the matrices K, K⁴, K¹⁶ and so on, where powers are taken by entry."""

    gram: Gram
    terms: int = 1


class Permuted(NamedTuple):
    """The arrays have an axis for the matrices K, one for the matrices L, and one for the draws.

    The first draw is the observed pairing.
    """

    scores: Floats
    tolerances: Floats  # a bound on the rounding error of each observed score
    deviations: Floats  # a score times this is the product ⟨K̃, L̃⟩
    right_squares: Floats  # ‖L̃‖²

    def combined(self) -> Floats:
        """Return each draw's largest score."""
        return np.asarray(self.scores.max(axis=(0, 1)))

    def pvalue(self) -> float:
        """Return the share of the draws that, but for rounding, may reach the observed maximum."""
        least = (self.scores[..., 0] - self.tolerances).max()
        reaches = self.scores >= (least - self.tolerances)[..., None]
        return float(reaches.any(axis=(0, 1)).mean())


class _Norms(NamedTuple):
    """The norm of each centred matrix, and the two ratios by which centring magnifies errors."""

    centred: Floats
    entry_ratio: Floats  # for the rounding of the kernel's values
    sum_ratio: Floats  # for the rounding of the sums

    @classmethod
    def of(cls, side: Sequence[OffsetPowers], sums: OffDiagonalSums) -> "_Norms":
        offsets = np.concatenate([each.offsets for each in side])
        exponents = np.concatenate([_exponents(len(each.offsets)) for each in side])
        squares = _centred(sums.squares, np.square(sums.rows).sum(axis=1), sums, sums).diagonal()
        read, centred = np.sqrt(sums.squares), np.sqrt(np.maximum(squares, 0))
        whole = exponents * (read + 2 * np.sqrt(offsets.shape[1] * np.square(offsets).sum(axis=1)))
        if not np.isfinite(whole + centred).all():
            raise ValueError("The kernel's values are too large for this test. Scale the features.")
        # What is left of a matrix that holds nothing but terms uᵢ + uⱼ is only rounding.
        is_real = (centred > 4 * _EPSILON * whole) & (squares > 64 * _ROUNDING * sums.squares)
        centred = np.where(is_real, centred, 0)
        return cls(centred, whole * _inverse(centred), read * _inverse(centred))


def permuted_scores(
    left: Sequence[Powers],
    right: Sequence[Powers],
    permutations: int,
    random: np.random.Generator | np.random.RandomState,
    progress: Progress,
) -> Permuted:
    """Return the scores of each left matrix with each right one, as observed and as permuted."""
    size = left[0].gram.shape[0]
    rounds = math.ceil((permutations + 1) / min(size, _MAX_SHIFTS))
    shifts = math.ceil((permutations + 1) / rounds)
    observed, parts = int(random.choice(shifts)), []
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        sides = [[_with_offsets(each) for each in side] for side in (left, right)]
        for done in range(rounds):
            order = random.permutation(size)
            orders = order, random.permutation(size) if done else np.roll(order, observed)
            first, second = (
                [each.in_order(order) for each in side]
                for side, order in zip(sides, orders, strict=True)
            )
            report = part_of(progress, done / rounds, (done + 1) / rounds)
            products, *sums = shifted_products(first, second, shifts, report)
            if not done:
                norms = [_Norms.of(*each) for each in zip(sides, sums, strict=True)]
            spectra = fft.rfft(sums[0].rows).conj()[:, None] * fft.rfft(sums[1].rows)
            parts.append(_centred(products.T, fft.irfft(spectra, size)[..., :shifts].T, *sums).T)
    others = random.permutation(np.delete(np.arange(rounds * shifts), observed))[:permutations]
    return _in_deviations(np.concatenate(parts, axis=-1)[..., [observed, *others]], size, *norms)


def _in_deviations(products: Floats, size: int, left: _Norms, right: _Norms) -> Permuted:
    deviations = np.outer(left.centred, right.centred) * math.sqrt(2 / (size * (size - 3)))
    scores = products * _inverse(deviations)[..., None]
    # The entries' errors are permuted along with them, so they change a score only in proportion.
    share = np.minimum(
        _ROUNDING * np.add.outer(left.entry_ratio, right.entry_ratio), _MAX_ENTRY_ERROR
    )
    by_sums = _ROUNDING * size * np.outer(left.sum_ratio, right.sum_ratio)
    tolerances = _LEAST_TOLERANCE + share * (1 + np.abs(scores[..., 0])) + by_sums
    return Permuted(scores, tolerances, deviations, np.square(right.centred))


def _centred(
    products: Floats, row_products: Floats, left: OffDiagonalSums, right: OffDiagonalSums
) -> Floats:
    """Return ⟨K̃, L̃⟩, given ⟨K, L⟩ and the product of their row sums. K is on the last axis."""
    size = left.rows.shape[1]
    totals = np.outer(right.rows.sum(axis=1), left.rows.sum(axis=1))
    centred: Floats = products - 2 * row_products / (size - 2) + totals / ((size - 1) * (size - 2))
    return centred


def _with_offsets(powers: Powers) -> OffsetPowers:
    """Choose terms uᵢ + uⱼ that roughly centre each matrix, so that its sums lose no digits."""
    gram, size = powers.gram, powers.gram.shape[0]
    if size <= _MAX_STORED_ROWS and gram.is_worth_caching():
        gram = Gram.of_array(gram.to_array(), gram.threads)
    columns = np.arange(0, size, math.ceil(size / _OFFSET_COLUMNS))
    middles = _middles(gram.subset(None, columns).to_array()).T ** _exponents(powers.terms)[:, None]
    return OffsetPowers(gram, middles - _middles(middles) / 2)


def _middles(rows: Floats) -> Floats:
    """Return a column of the rows' upper medians. `np.median` would be slow in a small test."""
    return np.sort(rows)[:, rows.shape[1] // 2, None]


def _exponents(count: int) -> Floats:
    return POWER_STEP ** np.arange(count, dtype=np.float64)


def _inverse(values: Floats) -> Floats:
    """Return 1 / values, or 0 where they are 0."""
    inverse: Floats = np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
    return inverse
