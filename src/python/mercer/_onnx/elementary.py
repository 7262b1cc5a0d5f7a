"""Functions that ONNX lacks, or that ONNX Runtime has only in float32."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from mercer._onnx.graph import Tensor, hstack
from mercer._support.arrays import Floats, Indices

TINY = float(np.finfo(np.float64).tiny)
LARGEST = float(np.finfo(np.float64).max)

# This degree gives log(erfc) to about 1e-14.
_TAIL_DEGREE = 24


def ratio(above: Tensor, below: Tensor) -> Tensor:
    """Return the quotient, or 0 where that divides by zero."""
    return above / below.equals(0).choose(np.inf, below)


def log1p(u: Tensor) -> Tensor:
    """The second term makes up for the rounding of 1 + u."""
    total = (u + 1).at_most(LARGEST)
    return total.log() + (u.at_most(LARGEST) - (total - 1)) / total


def cosine(angle: Tensor) -> Tensor:
    """Only recent releases of ONNX Runtime have Cos in float64."""
    return (angle + math.pi / 2).op("Sin")


def arcsin(sine: Tensor) -> Tensor:
    """Return an angle of up to π / 4. One Newton step doubles the digits of float32."""
    rough = sine.astype(np.float32).op("Asin").astype(np.float64)
    return rough + (sine - rough.op("Sin")) / (1 - sine * sine).sqrt()


def log_ndtr(score: Tensor) -> Tensor:
    """Return log Φ. With t = 2 / (2 + x), log(erfcx(x) / t) is smooth on all of 0 < t ≤ 1."""

    def smooth(u: Floats) -> Floats:  # u = 2t − 1
        return np.asarray(np.log(erfcx(4 / (u + 1) - 2) * 2 / (u + 1)))

    *lower, top = Chebyshev.interpolate(smooth, _TAIL_DEGREE).convert(kind=Polynomial).coef
    x = abs(score) * math.sqrt(0.5)
    t = 2 / (x + 2)
    total = score.like(top)
    for coefficient in reversed(lower):
        total = total * (2 * t - 1) + coefficient
    log_tail = total + (t * 0.5).log() - x * x
    return (score < 0).choose(log_tail, (1 - log_tail.exp()).log())


def softmax(scores: Tensor) -> Tensor:
    powers = (scores - scores.max()).exp()
    return powers / powers.sum()


def last_at_most(x: Tensor, knots: Sequence[Floats]) -> Tensor:
    """Find the last knot that is at most x, or else the first, by bisection.

    Column c of x has the increasing `knots[c]`. The result holds places among all the knots.
    """
    counts = np.array([len(each) for each in knots])
    starts, joined = np.cumsum(counts) - counts, x.like(np.concatenate(knots))
    places: Tensor = x.graph.constant(starts)
    while True:
        halves: Indices = counts // 2
        places += (~(joined.take(places + halves) > x)).astype(np.int64) * halves
        if (counts := counts - halves).max() == 1:
            return places


def interpolate(x: Tensor, knots: Sequence[Floats], values: Sequence[Floats]) -> Tensor:
    """Return a piecewise linear function of each column, which is constant beyond its ends."""
    x = x.at_least([each[0] for each in knots]).at_most([each[-1] for each in knots])
    places = last_at_most(x, knots)
    gaps, rises = ([np.diff(each, append=each[-1]) for each in side] for side in (knots, values))
    left, gap, low, rise = (
        x.like(np.concatenate(each)).take(places) for each in (knots, gaps, values, rises)
    )
    return low + (x - left) / gap.at_least(TINY) * rise


def sum_in_order(terms: Tensor) -> Tensor:
    """Do as `terms.sum()` does, but add from first to last, as the engine does."""
    return terms.op("CumSum", 1).op("Slice", [-1], [terms.shape[1] or 0], [1])


def squared_lengths(X: Tensor) -> Tensor:
    """Return x·x as one column. A matrix product rounds it as the engine does."""
    return X.unsqueeze(1).op("MatMul", X.unsqueeze(2)).take(0, 2)


def unit_rows(X: Tensor) -> Tensor:
    """Scale each row to length 1. Dividing by its largest value first keeps the squares finite."""
    X = ratio(X, abs(X).max())
    return X * ratio(X.like(1), sum_in_order(X * X).sqrt())


def with_column(X: Tensor, value: float) -> Tensor:
    return hstack([X, X.for_each_row(float(value))])


def grouped_sums(
    terms: Tensor, groups: Indices, count: int, total: Callable[[Tensor], Tensor] = Tensor.sum
) -> Tensor:
    """Return `count` columns. Column g is the sum of the columns of `terms` whose group is g."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count)
    ranks = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    table = np.full((max(sizes.max(), 1), count), len(groups))
    table[ranks, groups[order]] = order
    return total(with_column(terms, 0).take(table, 1)).op("Squeeze", [1])
