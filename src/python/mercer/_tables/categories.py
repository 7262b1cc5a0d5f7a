"""Encode a column of categories: one-hot, and with target means if it has very many levels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer._support.arrays import Floats, Indices
from mercer._tables.levels import MISSING, LevelIndex, find_levels
from mercer._tables.raw import Texts
from mercer._tables.target_means import cross_fitted_means, level_means

# A level is rare if it has fewer rows than both this count and this share of all rows.
_RARE_COUNT, _RARE_SHARE = 5, 0.01
# Among more levels than this, one with a single row is rare in any table.
_FEW_LEVELS = 20


@dataclass(eq=False)
class Categories:
    """The outputs for each level.

    The arrays have a row for each level, then one for a gap and one for an unseen level. So the
    codes `MISSING` and `UNSEEN` index them too.
    """

    levels: list[str]
    slots: Indices  # The one-hot output of each code, or -1 for none.
    has_pool: bool  # The rare levels share the output after those of the common ones.
    has_gaps: bool  # The last one-hot output marks a gap.
    nan_is_gap: bool  # Otherwise, NaN is a level such as "NA", as pandas reads it.
    scores: Floats  # The outputs after those: none, or a frequency and any target means.

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels, nan_is_gap=self.nan_is_gap)

    @cached_property
    def hot_width(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def common_width(self) -> int:
        """The number of levels that have an output of their own."""
        return self.hot_width - self.has_pool - self.has_gaps

    def outputs(self) -> list[tuple[str, str]]:
        """Return the role of each output, and the end of its name."""
        common, slots = self.common_width, self.slots[:MISSING].tolist()
        named = [("level", x) for x, at in zip(self.levels, slots, strict=True) if 0 <= at < common]
        named += [("level", "infrequent")] * self.has_pool + [("gap", "missing")] * self.has_gaps
        means = [("target", f"target{at}") for at in range(self.scores.shape[1] - 1)]
        return named + [("frequency", "frequency")] * bool(self.scores.shape[1]) + means


def find_codes(column: Texts) -> tuple[LevelIndex, Indices]:
    """Return the column's levels, and the code of each row."""
    has_gaps = bool(column.codes.min() < 0) or "" in column.texts
    index = LevelIndex(find_levels(column.texts), nan_is_gap=has_gaps)
    return index, index.codes(column)


def fit_categories(
    index: LevelIndex,
    codes: Indices,
    weights: Floats | None,
    max_levels: int,
    targets: Callable[[], Floats] | None,
) -> tuple[Categories, Floats | None]:
    """Return the encoding, and the training rows' own target means if it has any."""
    size = len(index.levels) + 2
    codes = codes % size
    # A weight counts as copies of its row, but a light row is still one example of its level.
    counts = np.bincount(codes, None if weights is None else np.maximum(weights, 1), size)
    total, known = counts.sum(), counts[:MISSING]
    least = min(_RARE_COUNT, _RARE_SHARE * total)
    is_large = len(known) > max_levels
    is_common = known >= (max(least, 2) if len(known) > _FEW_LEVELS else least)
    if is_common.sum() > max_levels:
        is_common = np.argsort(np.argsort(-known, kind="stable")) < max_levels
        if targets is not None:
            is_common &= known >= total / max_levels

    common, has_pool, has_gaps = is_common.sum(), not is_common.all(), bool(counts[MISSING])
    slots = np.full(size, common if has_pool else -1)
    slots[np.flatnonzero(is_common)] = np.arange(common)
    scores, own = np.empty((size, 0)), None
    if is_large:
        # All rare levels get one frequency. Otherwise a training row would count itself, and differ
        # from a new row.
        logs = np.log(np.maximum(counts, _RARE_COUNT) / _RARE_COUNT)
        scores = (logs / max(logs.max(), 1))[:, None]
        if targets is not None:
            shares = np.ones(len(codes)) if weights is None else weights / min(weights.mean(), 1)
            scores = np.hstack([scores, level_means(codes, size, targets(), shares)])
            own = cross_fitted_means(codes, size, targets(), shares)
    if has_gaps:
        slots[MISSING] = common + has_pool
    elif len(known):
        slots[MISSING], scores[MISSING] = slots[known.argmax()], scores[known.argmax()]
    return Categories(index.levels, slots, has_pool, has_gaps, index.nan_is_gap, scores), own
