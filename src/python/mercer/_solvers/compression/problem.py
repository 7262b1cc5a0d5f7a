"""What compression works on: examples of a function, the errors that matter, and some centres."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax

from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Indices, Rows, take_rows
from mercer.kernels import Kernel

# The weight of a row that is far from every boundary. It keeps the values there roughly right.
_FAR_WEIGHT, _FAR_RANKED_WEIGHT = 0.02, 0.2
# A ranking depends only on the first few scores. This weight holds the others in place.
_ANCHOR = 2e-4


class Examples(NamedTuple):
    """Rows, the function's values on them, and how much each row's errors count."""

    X: Rows
    values: Floats
    weights: Floats

    def take(self, rows: Indices) -> Self:
        return type(self)(take_rows(self.X, rows), self.values[rows], self.weights[rows])

    def sample(self, size: float, random: np.random.Generator) -> Self:
        """Draw about `size` rows, heavy ones first. Their new weights are unbiased and sum to 1."""
        count, ordered = len(self.weights), np.sort(self.weights)
        # The heaviest rows are certain. The rest share what is left, in proportion to weight.
        left = np.maximum(size - np.arange(count)[::-1], 0)
        chances = np.minimum(self.weights * (left / ordered.cumsum()).max(), 1)
        rows = np.flatnonzero(random.random(count) < chances)
        weights = self.weights[rows] / chances[rows]
        return self.take(rows)._replace(weights=weights / weights.sum())


class Focus(NamedTuple):
    """Which errors matter: mostly those within `width` of a decision boundary.

    The boundaries are where an output is zero. If the outputs are ranked, they are where the
    highest two are equal instead.
    """

    width: float = math.inf
    is_ranked: bool = False
    are_logits: bool = False

    def gaps(self, values: Floats) -> Floats:
        """Return how far each row's values are from the nearest boundary."""
        if not self.is_ranked:
            return np.asarray(np.abs(values).min(axis=1))
        ordered = np.partition(values, -2, axis=1)
        return np.asarray(ordered[:, -1] - ordered[:, -2])

    def nearness(self, values: Floats) -> Floats:
        return _bell(self.gaps(values) / self.width)

    def weights(self, values: Floats) -> Floats:
        return self.nearness(values) + (_FAR_RANKED_WEIGHT if self.is_ranked else _FAR_WEIGHT)

    def ranking_slopes(self, found: Floats, wanted: Floats) -> Floats:
        """Return the slopes, by the scores that were found, of a loss on their ranking.

        For logits it is the cross-entropy, which keeps probabilities calibrated. Otherwise it is
        the squared error in the winner's lead over each rival, which fades as both leads grow.
        """
        anchor = _ANCHOR * (found - wanted)
        if self.are_logits:
            return np.asarray(softmax(found, axis=1) - softmax(wanted, axis=1) + anchor)
        winners = np.arange(len(wanted)), wanted.argmax(axis=1)
        lead, wanted_lead = (each[winners][:, None] - each for each in (found, wanted))
        slopes = (wanted_lead - lead) * _bell(np.clip(lead, 0, wanted_lead) / (self.width / 2))
        slopes[winners] = -slopes.sum(axis=1)
        return np.asarray(slopes + anchor)

    def ranking_error(self, found: Floats, examples: Examples) -> float:
        """Return how much the rankings differ, as the cross-entropy of their softmaxes."""
        sharpness = 1 if self.are_logits else 8 / self.width
        wanted = softmax(sharpness * examples.values, axis=1)
        terms = wanted * log_softmax(sharpness * found, axis=1)
        return -float(np.average(terms.sum(axis=1), weights=examples.weights))


def _bell(x: Floats) -> Floats:
    return np.asarray(1 / (1 + np.minimum(x, 1e30) ** 2) ** 2)


class Centres(NamedTuple):
    """The functions k(row, ·). A precomputed kernel knows its centres only by their `indices`."""

    kernel: Kernel
    rows: Rows
    indices: Indices

    def take(self, chosen: Indices) -> Self:
        return type(self)(
            self.kernel, self.kernel._centres(self.rows, chosen), self.indices[chosen]
        )

    def gram(self, X: Rows, threads: int) -> Gram:
        """Return the matrix with a column for each centre."""
        return self.kernel._against(self.rows, self.indices)(X, threads).T


class Fit(NamedTuple):
    centres: Centres
    coef: Floats
    intercept: Floats

    def __call__(self, X: Rows, threads: int) -> Floats:
        return np.asarray(self.centres.gram(X, threads).matmul(self.coef) + self.intercept)

    def squared_error(self, examples: Examples, threads: int) -> float:
        return squared_errors([self], examples, threads)[0]


def squared_errors(fits: list[Fit], examples: Examples, threads: int) -> list[float]:
    """Return the error of each fit. They have the same centres, so they share one pass."""
    centres, coefs, intercepts = zip(*fits, strict=True)
    values = Fit(centres[0], np.hstack(coefs), np.concatenate(intercepts))(examples.X, threads)
    squares = (((part - examples.values) ** 2).sum(axis=1) for part in np.hsplit(values, len(fits)))
    return [float(np.average(each, weights=examples.weights)) for each in squares]
