"""Prediction intervals whose width follows the noise.

A second model predicts the size of the first one's errors. The quantiles of the leave-one-out
errors, each divided by its predicted size, then give any level (locally weighted conformal
prediction: Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, 2018).
"""

import math
from typing import NamedTuple

import numpy as np

from mercer._solvers.learnt.ensemble import Ensemble, Plan, fit_ensemble
from mercer._solvers.learnt.family import Recipe
from mercer._solvers.learnt.problem import Problem
from mercer._support.arrays import Floats, Values
from mercer._support.progress import Progress

# Errors are noisy targets, so the kernel is learnt briefly and with strong priors.
_PLAN = Plan("of errors", Recipe(ramps=8, neighbours=0, steps=40, caution=6))

# This many errors fix the coverage to about half a percent.
_MAX_ROWS = 4000

# The second model predicts √|error|, which has no long tail. It is raised to at least this share of
# its mean, since a size near zero would make one ratio huge.
_LEAST_ROOT = 0.3

# The second model sees a prediction only as one of up to this many bins. Each is at least as wide
# as this share of its rows' mean error.
_BINS, _LEAST_WIDTH = 64, 0.5


class Ratios(NamedTuple):
    """The distribution of an error over its predicted size."""

    ordered: Floats
    levels: Floats  # the chance that a new ratio is below each
    least_root: float
    edges: Floats  # of the bins of the predictions

    def sizes(self, roots: Floats) -> Floats:
        return _sizes(roots, self.least_root)

    def ends(self, level: float) -> Floats:
        """Return the ends of the central interval of this level.

        Beyond the levels that the rows can show, the tails are taken as exponential.
        """
        tail, known = (1 - level) / 2, np.array([self.levels[0], 1 - self.levels[-1]])
        beyond = np.log(np.maximum(known / tail, 1)) * np.abs(self.ordered).mean()
        return np.asarray(np.interp([tail, 1 - tail], self.levels, self.ordered) + beyond * [-1, 1])


def _sizes(roots: Floats, least_root: float) -> Floats:
    return np.maximum(roots, least_root) ** 2


def with_predictions(X: Values, predictions: Floats, edges: Floats) -> Values:
    """Return the rows that the second model sees. Noise often grows with the prediction."""
    return np.hstack([X, np.searchsorted(edges, predictions).astype(X.dtype)])


def _bin_edges(predictions: Floats, errors: Floats) -> Floats:
    """Return edges that are too far apart to reveal the errors.

    Among equal rows, a leave-one-out prediction falls as the row's own target rises. Its last
    digits would tell the second model each training error, but nothing about a new row's.
    """
    order = np.argsort(predictions)
    ordered, sizes, starts = predictions[order], np.abs(errors[order]), [0]
    for end in np.unique(np.arange(1, _BINS) * len(order) // _BINS):
        first = starts[-1]
        if end > first and ordered[end] - ordered[first] > _LEAST_WIDTH * sizes[first:end].mean():
            starts.append(end)
    ends = np.array(starts[1:], np.int64)
    return np.asarray((ordered[ends - 1] + ordered[ends]) / 2)


def fit_intervals(
    problem: Problem, mean: Ensemble, seed: int, deadline: float, progress: Progress, threads: int
) -> tuple[Values, Ensemble, Ratios]:
    """Return the second model with its training rows, and the ratios."""
    predictions = mean.left_out[:_MAX_ROWS]
    problem = problem.take(slice(len(predictions)))
    errors = (problem.y - predictions[:, 0]) * math.sqrt(mean.optimism)
    edges = _bin_edges(predictions[:, 0], errors)
    roots, X = np.sqrt(np.abs(errors)), with_predictions(problem.X, predictions, edges)
    second = Problem.of(X, roots, 0, problem.weights, np.append(problem.sources, -1))
    sizes = fit_ensemble([_PLAN], second, seed, deadline, progress, threads)

    count, least_root = len(sizes.left_out), _LEAST_ROOT * float(roots.mean()) + 1e-100
    ratios = errors[:count] / _sizes(sizes.left_out[:, 0], least_root)
    order = np.argsort(ratios)
    weights = problem.weights[order]
    # A new row is one more, drawn by weight. Equal weights give the levels i / (n + 1).
    new = np.average(weights, weights=weights)
    levels = (np.cumsum(weights) - (weights - new) / 2) / (weights.sum() + new)
    return X, sizes, Ratios(ratios[order], levels, least_root, edges)
