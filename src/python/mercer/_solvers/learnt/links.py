"""Curves that turn ridge's predictions into logits, or back into the units of a skewed target."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mercer._solvers.learnt.blending import fit_blend, log_loss
from mercer._solvers.learnt.problem import Coding, Problem
from mercer._support.arrays import Floats

_TARGET_KNOTS, _CURVE_KNOTS, _RESIDUALS = 33, 257, 100


class Curve(NamedTuple):
    """A piecewise linear function that is constant beyond its ends."""

    knots: Floats
    values: Floats

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.interp(x, self.knots, self.values))

    def slopes(self, x: Floats) -> Floats:
        rises, runs = np.diff(self.values), np.diff(self.knots)
        pieces = np.pad(rises / np.where(runs > 0, runs, np.inf), 1)
        return pieces[np.searchsorted(self.knots, x, "right")]


def logit_curve(shares: Floats, problem: Problem) -> tuple[Curve, Floats]:
    """Fit logits, curve(shares) + bias, to the leave-one-out predictions of one-hot targets.

    Ridge estimates probabilities, so their logarithm would do if it made no errors. The curve is a
    positive mix of two logarithms that tolerate errors of different sizes, a line and a sigmoid.
    """
    knots = 0.5 + np.linspace(-1.5, 1.5, _CURVE_KNOTS)
    shapes = [np.arcsinh(knots / 0.03), np.arcsinh(knots / 0.15), knots, np.tanh(3 * knots - 1.5)]
    scores = np.array([Curve(knots, each)(shares) for each in shapes])
    blend = fit_blend(scores, log_loss(problem), shares=problem.coding.mean)
    return Curve(knots, np.einsum("j,jk->k", blend.weights, shapes)), blend.bias


def unskewed(problem: Problem) -> tuple[Problem, Curve]:
    """Return the problem with targets halfway to being normal, and the curve that leads back.

    Normal targets stay as they are. Log-normal ones become their square roots.
    """
    ordered, count = np.sort(problem.y), len(problem.y)
    levels = ndtr(np.linspace(1, -1, _TARGET_KNOTS) * ndtri(0.5 / count))
    knots = np.unique(ordered[np.minimum((levels * count).astype(np.int64), count - 1)])
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    rises = np.sqrt(np.diff(knots) * np.diff(ndtri(ranks / 2 / count)))
    values = np.append(0, np.cumsum(rises))
    y = Curve(knots, values)(problem.y)
    return problem._replace(y=y, coding=Coding.of(y, 0, problem.weights)), Curve(values, knots)


def smeared(inverse: Curve, predictions: Floats, problem: Problem) -> Curve:
    """Return the mean of inverse(prediction + residual), by Duan's (1983) smearing estimate.

    The inverse of a mean alone would be too low for a target with a long upper tail.
    """
    levels = (np.arange(_RESIDUALS) + 0.5) / _RESIDUALS
    residuals = np.quantile(
        problem.y - predictions[:, 0], levels, weights=problem.weights, method="inverted_cdf"
    )
    low, high = inverse.knots[[0, -1]]
    knots = np.linspace(low - residuals[-1], high - residuals[0], _CURVE_KNOTS)
    return Curve(knots, inverse(knots[:, None] + residuals).mean(axis=1))
