"""The kernels on strings and time series. Their formulas are in src/cpp/kernel/sequences/."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mercer._engine.gram import LeafSlopes
from mercer._engine.program import Comparison, Leaf, Space
from mercer._support.arrays import Floats
from mercer._support.parameters import check_choice, check_fraction, check_integer, check_positive
from mercer._support.sequences import MAX_LENGTH
from mercer.kernels._leaves import Correlation, LeafKernel
from mercer.kernels._parameters import Limit, confined

# The counts of longer subsequences could overflow.
_MAX_SUBSEQUENCE_LENGTH = 32
_MAX_DEGREE = 100

# At this decay a gap already counts for almost nothing, so learning stops there.
_LEAST_LEARNT_DECAY = 1e-3

# A smaller factor or width would lose digits.
_TINY = 1e-300


@dataclass(frozen=True, kw_only=True)
class Subsequence(LeafKernel):
    """The subsequence kernel on strings, which counts shared patterns that may have gaps.

    Each way to pick the same `length` letters, in order, from both strings adds decay ** span. The
    span is the number of letters that the pattern covers in the two strings together, gaps
    included. Longer strings have larger values, so it is usual to call `normalized()`.

    Parameters
    ----------
    length : int, default=3
        The number of letters in a pattern, from 1 to 32.
    decay : float, default=0.5
        The factor for each letter that a pattern covers, above 0 and at most 1. A smaller one
        punishes gaps more. A Gaussian process learns it.
    """

    length: int = 3
    decay: float = 0.5

    _row_kind = "strings"
    _learnt: ClassVar = {"decay": {}}

    def __post_init__(self) -> None:
        check_integer("length", self.length, at_least=1, at_most=_MAX_SUBSEQUENCE_LENGTH)
        if check_fraction("decay", self.decay) ** (2 * self.length) < _TINY:
            raise ValueError(
                f"decay={self.decay!r} is too small for length={self.length}: every value would "
                "round to zero."
            )

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _leaf(self) -> Leaf:
        # The comparison counts only the gaps, and gamma adds the pattern's own letters.
        length, decay = int(self.length), float(self.decay)
        space = Space(comparison=Comparison("subsequence", length, decay))
        return Leaf("sequence_dot", "power", gamma=decay ** (2 * length), space=space)

    def _limits_by_name(self) -> dict[str, Limit]:
        usual = min(self.decay, _LEAST_LEARNT_DECAY), 1.0
        valid = (2 * _TINY) ** (0.5 / self.length), 1.0
        return confined(super()._limits_by_name(), "decay", usual, valid)

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        slopes = next(leaves)
        by_decay = slopes.features[0] + 2 * self.length * self._leaf().gamma * slopes.gamma
        return np.full(len(self._parameters()), by_decay)


@dataclass(frozen=True, kw_only=True)
class WeightedDegree(LeafKernel):
    """The weighted-degree kernel on aligned strings, such as DNA around a splice site.

    It counts the substrings that are equal at the same position in both strings. One of k letters
    has the weight 2 · (degree − k + 1) / (degree · (degree + 1)). Strings of different lengths are
    aligned at their starts.

    Parameters
    ----------
    degree : int, default=8
        The length of the longest substrings that count, from 1 to 100.
    """

    degree: int = 8

    _row_kind = "strings"

    def __post_init__(self) -> None:
        check_integer("degree", self.degree, at_least=1, at_most=_MAX_DEGREE)

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _leaf(self) -> Leaf:
        comparison = Comparison("weighted_degree", int(self.degree))
        return Leaf("sequence_dot", "power", space=Space(comparison=comparison))


@dataclass(frozen=True, kw_only=True)
class GlobalAlignment(Correlation):
    """The global alignment kernel on time series, which may differ in length and in speed.

    It sums over all the ways to align two series. An alignment weighs the product of κ / (2 − κ)
    over its pairs of points, where κ = exp(−‖xᵢ − zⱼ‖² / (2 · sigma²)). The sum is normalised, so
    that k(x, x) = 1.

    The rows are a list of arrays of shape (time,) or (time, channels), a 2-D array with a series
    in each row, or a 3-D array of shape (rows, time, channels).

    Parameters
    ----------
    sigma : float or "scale", default="scale"
        The width, in the unit of the series' values. "scale" is the points' standard deviation
        times the square root of the median length. An estimator measures those on its training
        rows, and `kernel(X)` on X. To compare two sets of series yourself, give a number. `SVCCV`
        tunes the width, and a Gaussian process learns it.
    band : int, default=None
        If given, only points that are at most this many steps apart are matched. Unlike in a
        Sakoe-Chiba band, nearer ones weigh far more, which keeps the kernel positive definite. So
        it forgives much smaller shifts than its width. Series of different lengths are compared by
        the share of their time that has passed. A band that is as long as the series has no effect.
    """

    sigma: float | Literal["scale"] = "scale"
    band: int | None = None

    _row_kind = "series"
    _learnt: ClassVar = {"sigma": {}}

    def __post_init__(self) -> None:
        if isinstance(self.sigma, str):
            check_choice("sigma", self.sigma, ["scale"])
        elif check_positive("sigma", self.sigma) < _TINY:
            raise ValueError(f"sigma must be at least {_TINY}; got {self.sigma!r}.")
        if self.band is not None:
            check_integer("band", self.band, at_least=0)

    def _leaf(self) -> Leaf:
        band = -1 if self.band is None else min(int(self.band), MAX_LENGTH)
        sigma = None if isinstance(self.sigma, str) else float(self.sigma)
        return Leaf(
            "alignment", "decay", space=Space(comparison=Comparison("alignment", band, sigma))
        )

    def _limits_by_name(self) -> dict[str, Limit]:
        return {"sigma": None} if self.sigma == "scale" else super()._limits_by_name()

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        return np.full(len(self._parameters()), next(leaves).features[0])
